# /// script
# requires-python = "==3.11.*"
# dependencies = ["jax==0.10.2"]
# ///
import jax
import jax.numpy as jnp

print(jax.devices())


@jax.jit
def normalise(rows):
    centred = rows - rows.mean(axis=0)
    return centred / jnp.sqrt((centred**2).mean(axis=0) + 1e-6)


print(normalise(jax.random.normal(jax.random.key(1), (256, 16))))
