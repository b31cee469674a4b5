# /// script
# requires-python = "==3.11.*"
# dependencies = [
#     "jax==0.6.1",
#     "jaxlib==0.6.1",
#     "numpy==2.4.6",
#     "scipy==1.17.1",
# ]
# ///
"""Soft k-means on a point cloud that is split over an explicit device mesh."""
import os

os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=4"

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import AxisType, NamedSharding, PartitionSpec as P

POINTS, DIM, CLUSTERS = 256, 6, 5
mesh = jax.make_mesh((4,), ("points",), axis_types=(AxisType.Explicit,))
jax.sharding.set_mesh(mesh)


def whiten(x):
    centred = x - x.mean(0)
    return centred * lax.rsqrt(jnp.mean(centred**2, 0) + 1e-6)


def distances(x, centres):
    return jnp.sum((x[:, None, :] - centres[None]) ** 2, axis=-1)


def repel(centres, strength):
    d = centres[:, None] - centres[None]
    push = d * jnp.exp(-jnp.sum(d * d, -1, keepdims=True))
    return centres + strength * push.sum(1)


@jax.jit
def em_step(centres, log_mix, raw, temperature):
    x = jnp.tanh(whiten(raw) / 3) * 3
    outlier = jax.nn.sigmoid(jnp.sum(x * x, -1) - 4.0 * DIM)

    def responsibilities(block, centres, temperature):
        logits = log_mix - distances(block, centres) / temperature
        return jax.nn.softmax(logits, axis=-1)

    resp = jax.shard_map(responsibilities, mesh=mesh, in_specs=(P("points"), P(), P()),
                         out_specs=P("points"))(x, centres, temperature)
    resp = resp * (1 - outlier[:, None])
    mass = resp.sum(0) + 1e-6
    moved = jnp.sum(resp[:, :, None] * x[:, None, :], axis=0) / mass[:, None]
    centres = repel(0.5 * (centres + moved), 0.01)
    inertia = jnp.mean(jnp.sum(resp * distances(x, centres), -1))
    entropy = -jnp.mean(jnp.sum(resp * jnp.log(resp + 1e-9), -1))
    return centres, jax.nn.log_softmax(jnp.log(mass)), inertia, entropy


def main():
    rng = np.random.default_rng(0)
    raw = jax.device_put(rng.standard_normal((POINTS, DIM)).astype(np.float32), NamedSharding(mesh, P("points")))
    centres = rng.standard_normal((CLUSTERS, DIM)).astype(np.float32)
    log_mix = jax.device_put(np.zeros(CLUSTERS, np.float32), NamedSharding(mesh, P()))
    for temperature in (2.0, 1.0, 0.5):
        centres, log_mix, inertia, entropy = em_step(centres, log_mix, raw, temperature)
        print(temperature, float(inertia), float(entropy))


if __name__ == "__main__":
    main()
