# /// script
# requires-python = "==3.11.*"
# dependencies = ["jax==0.10.2"]
# ///
import jax
import jax.numpy as jnp
import numpy as np
from layers import Canonical, Dense, Serial

jax.config.update("jax_enable_x64", True)

SIDE = 8
first, second = jax.random.split(jax.random.key(0))
wavefunction = Serial(Canonical(SIDE), Dense(first, SIDE**2, 128), Dense(second, 128, 1))

spins = np.random.default_rng(0).choice([-1.0, 1.0], size=(64, SIDE**2))
print("mean log amplitude:", jnp.mean(wavefunction(jnp.asarray(spins))))
