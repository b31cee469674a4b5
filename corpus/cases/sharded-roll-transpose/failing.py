# /// script
# requires-python = "==3.13.*"
# dependencies = ["jax==0.12.1", "jaxlib==0.12.1", "numpy==2.5.5", "scipy==1.18.1", "optax==0.2.9"]
# ///
"""Learn the regulariser of a tomographic reconstruction with one detector ring per device."""
import os

os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=4"

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh, NamedSharding, PartitionSpec as P

RINGS, BINS, HIDDEN = 4, 48, 32
mesh = Mesh(np.array(jax.devices()), ("ring",))
by_ring = NamedSharding(mesh, P("ring"))
optimiser = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(1e-2))


def crosstalk(u):
    return 0.8 * u + 0.1 * (jnp.roll(u, 1, axis=0) + jnp.roll(u, -1, axis=0))


def measure(u, gain):
    return gain * crosstalk(u)


def denoise(params, u):
    h = jax.nn.gelu(u @ params["w1"] + params["b1"])
    h = (h - h.mean(-1, keepdims=True)) / jnp.sqrt(h.var(-1, keepdims=True) + 1e-5)
    return u + 0.1 * jnp.tanh(h @ params["w2"])


def reconstruct(params, counts, gain):
    u = denoise(params, counts / gain)
    residual = measure(u, gain) - counts
    (back,) = jax.linear_transpose(lambda v: measure(v, gain), u)(residual)
    return jax.nn.softplus(denoise(params, u - jax.nn.sigmoid(params["step"]) * back))


def loss_fn(params, counts, gain, truth):
    u = reconstruct(params, counts, gain)
    variation = jnp.sqrt(jnp.diff(u, axis=1) ** 2 + 1e-6).mean()
    return optax.huber_loss(u, truth).mean() + 1e-2 * variation


@jax.jit
def train_step(params, state, counts, gain, truth):
    loss, grads = jax.value_and_grad(loss_fn)(params, counts, gain, truth)
    updates, state = optimiser.update(grads, state, params)
    return optax.apply_updates(params, updates), state, loss


def main():
    rng = np.random.default_rng(0)

    def normal(*shape):
        return (0.1 * rng.standard_normal(shape)).astype(np.float32)

    params = dict(w1=normal(BINS, HIDDEN), b1=normal(HIDDEN), w2=normal(HIDDEN, BINS), step=np.float32(0))
    state = optimiser.init(params)
    gain = jax.device_put(1 + normal(RINGS, BINS), by_ring)
    for step in range(3):
        truth = np.exp(normal(RINGS, BINS))
        counts, truth = jax.device_put((truth + normal(RINGS, BINS), truth), by_ring)
        params, state, loss = train_step(params, state, counts, gain, truth)
        print(step, float(loss))


if __name__ == "__main__":
    main()
