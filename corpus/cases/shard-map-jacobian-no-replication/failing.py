# /// script
# requires-python = "==3.11.*"
# dependencies = [
#     "jax==0.5.0",
#     "jaxlib==0.5.0",
#     "numpy==2.4.6",
#     "scipy==1.17.1",
#     "flax==0.10.2",
#     "optax==0.2.4",
# ]
# ///
"""A physics-informed network for a rotating flow, with its points spread over devices."""
import os

os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax.experimental.shard_map import shard_map
from jax.sharding import PartitionSpec as P


class Velocity(nn.Module):
    width: int = 16

    @nn.compact
    def __call__(self, xy):
        h = xy
        for _ in range(2):
            h = nn.tanh(nn.Dense(self.width)(h))
        return nn.Dense(2)(h)


model = Velocity()
mesh = jax.make_mesh((2,), ("points",))
optimiser = optax.adam(1e-2)


def residuals(params, xy):
    strain = jax.jacrev(lambda p: model.apply(params, p))(xy)
    divergence = strain[0, 0] + strain[1, 1]
    vorticity = strain[1, 0] - strain[0, 1]
    return divergence ** 2 + (vorticity - jnp.exp(-xy @ xy)) ** 2


def local_loss(params, points):
    return jax.lax.pmean(jnp.mean(jax.vmap(residuals, (None, 0))(params, points)), "points")


@jax.jit
def step(params, state, points):
    total = shard_map(local_loss, mesh, in_specs=(P(), P("points")), out_specs=P())
    loss, grads = jax.value_and_grad(total)(params, points)
    updates, state = optimiser.update(grads, state)
    return optax.apply_updates(params, updates), state, loss


def main():
    params = model.init(jax.random.key(0), jnp.zeros(2))
    state = optimiser.init(params)
    for i in range(5):
        points = jax.random.uniform(jax.random.key(i), (32, 2), minval=-1.0)
        params, state, loss = step(params, state, points)
        print(i, float(loss))


if __name__ == "__main__":
    main()
