# /// script
# requires-python = "==3.11.*"
# dependencies = [
#     "jax==0.4.38",
#     "jaxlib==0.4.38",
#     "numpy==2.4.6",
#     "scipy==1.17.1",
#     "equinox==0.11.11",
#     "lineax==0.0.7",
#     "optimistix==0.0.10",
#     "diffrax==0.6.2",
#     "optax==0.2.4",
# ]
# ///
"""A ranking model with position biases: its batched gradient should equal the sum over clicks."""
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree

SLOTS = 6


class ClickModel(eqx.Module):
    items: eqx.nn.Embedding
    tower: eqx.nn.MLP
    position_bias: jax.Array

    def __init__(self, key):
        a, b = jax.random.split(key)
        self.items = eqx.nn.Embedding(20, 4, key=a)
        self.tower = eqx.nn.MLP(7, "scalar", 8, 1, activation=jax.nn.silu, key=b)
        self.position_bias = -0.3 * jnp.arange(SLOTS, dtype=jnp.float32)

    def __call__(self, item, context, position):
        relevance = self.tower(jnp.concatenate([self.items(item), context]))
        # Everything below the fold shares the last bias.
        return relevance + self.position_bias.at[position].get(mode="clip")


def click_loss(model, item, context, position, clicked):
    return optax.sigmoid_binary_cross_entropy(model(item, context, position), clicked)


@eqx.filter_jit
@eqx.filter_grad
def batch_gradient(model, log):
    return jnp.sum(jax.vmap(lambda *row: click_loss(model, *row))(*log))


def click_log(n=16):
    rng = np.random.default_rng(0)
    return (jnp.asarray(rng.integers(20, size=n)), jnp.asarray(rng.normal(size=(n, 3)), jnp.float32),
            jnp.asarray(rng.integers(10, size=n)), jnp.asarray(rng.random(n) < 0.3, jnp.float32))


def main():
    model, log = ClickModel(jax.random.key(0)), click_log()
    one_gradient = eqx.filter_jit(eqx.filter_grad(click_loss))
    looped = sum(ravel_pytree(one_gradient(model, *row))[0] for row in zip(*log))
    batched = ravel_pytree(batch_gradient(model, log))[0]
    np.testing.assert_allclose(batched, looped, rtol=1e-3, atol=1e-4)


if __name__ == "__main__":
    main()
