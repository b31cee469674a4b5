import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl


def kernel(x, out):
    out[...] = jnp.cumsum(x[...], 0)


x = jnp.zeros((1, 1))
jax.export.export(jax.jit(pl.pallas_call(kernel, x)), platforms=["tpu"])(x)
