# /// script
# requires-python = "==3.11.*"
# dependencies = ["jax==0.5.3", "jaxlib==0.5.3", "numpy==2.4.6", "scipy==1.17.1"]
# ///
"""Calibrate a shaped pulse that moves a qubit from its excited to its ground state."""
import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.ode import odeint

jax.config.update("jax_enable_x64", True)

SX = np.array([[0, 1], [1, 0]], complex)
SY = np.array([[0, -1j], [1j, 0]], complex)
SZ = np.array([[1, 0], [0, -1]], complex)
DURATION, MODES = 4.0, 5


def envelope(coeffs, t):
    k = jnp.arange(1, MODES + 1)
    return jnp.tanh(jnp.sum(coeffs * jnp.sin(jnp.pi * k * t / DURATION)))


def hamiltonian(pulse, detuning, t):
    return 0.5 * (detuning * SZ + envelope(pulse[0], t) * SX + envelope(pulse[1], t) * SY)


def evolve(pulse, detuning, times):
    def schrodinger(psi, t):
        return -1j * hamiltonian(pulse, detuning, t) @ psi

    start = jnp.array([0.0, 1.0], dtype=complex)
    return odeint(schrodinger, start, times, rtol=1e-7, atol=1e-9)


def bloch(states):
    return jnp.stack([jnp.einsum("ti,ij,tj->t", states.conj(), s, states).real for s in (SX, SY, SZ)], -1)


def line_filter(pulse, cutoff):
    return pulse / jnp.sqrt(1.0 + (jnp.arange(1, MODES + 1) / cutoff) ** 4)


@jax.jit
def score(pulse, detuning, cutoff):
    times = jnp.linspace(0.0, DURATION, 21)
    shaped = line_filter(pulse, cutoff)
    path = bloch(evolve(shaped, detuning, times))
    length = jnp.linalg.norm(jnp.diff(path, axis=0), axis=-1).sum()
    power = jnp.mean(jax.vmap(lambda t: envelope(shaped[0], t) ** 2 + envelope(shaped[1], t) ** 2)(times))
    return 0.5 * (1.0 - path[-1, 2]) + 1e-2 * power + 1e-3 * length


def main():
    rng = np.random.default_rng(0)
    best = 0.3 * rng.standard_normal((2, MODES))
    best_score = score(best, 0.1, 3.0)
    for _ in range(30):
        trial = best + 0.2 * rng.standard_normal(best.shape)
        value = score(trial, 0.1, 3.0)
        if value < best_score:
            best, best_score = trial, value
    print("best score", best_score)


if __name__ == "__main__":
    main()
