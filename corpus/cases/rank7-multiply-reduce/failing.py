# /// script
# requires-python = "==3.11.*"
# dependencies = ["jax==0.10.2", "jaxlib==0.10.2", "numpy==2.4.6", "scipy==1.17.1"]
# ///
"""Explicit time stepping of a small multi-species kinetic model on a periodic box."""
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

# ensemble, species, pitch, energy, x, y, z
SHAPE = (4, 1, 3, 2, 12, 12, 8)
DT = 0.01


def ddx(f, axis):
    return 0.5 * (jnp.roll(f, -1, axis) - jnp.roll(f, 1, axis))


def smooth(f):
    lap = sum(jnp.roll(f, 1, a) + jnp.roll(f, -1, a) - 2 * f for a in (-3, -2, -1))
    return f + 0.05 * lap


def gyro_factor(field, pitch, energy):
    rho = jnp.sqrt(pitch[:, None] * energy[None, :])[None, None, :, :, None, None, None]
    arg = rho / field[:, None, None, None]
    return 1.0 - arg**2 / 4 + arg**4 / 64


def potential(f, gyro, charge):
    per_pitch = jnp.sum(f * gyro, axis=3)
    density = jnp.tanh(per_pitch).mean(axis=2)
    phi = jnp.einsum("es...,s->e...", density, charge)
    return smooth(phi - phi.mean(axis=(1, 2, 3), keepdims=True))


def tendency(f, phi, pitch, energy, nu):
    speed = jnp.sqrt(2 * energy[None, :] * (1 - pitch[:, None]))
    stream = -speed[:, :, None, None, None] * ddx(f, -1)
    p = phi[:, None, None, None]
    drift = ddx(p, -2) * ddx(f, -3) - ddx(p, -3) * ddx(f, -2)
    return stream + drift - nu * f


@jax.jit
def advance(f, field, pitch, energy, charge, nu):
    field = 1.0 + 0.1 * jnp.tanh(smooth(field))
    gyro = gyro_factor(field, pitch, energy)

    def rhs(g):
        return tendency(g, potential(g, gyro, charge), pitch, energy, nu)

    def heun(g, _):
        k1 = rhs(g)
        k2 = rhs(g + DT * k1)
        g = g + 0.5 * DT * (k1 + k2)
        return g, jnp.max(jnp.abs(g))

    f, peaks = lax.scan(heun, f, None, length=5)
    return f, peaks


def main():
    rng = np.random.default_rng(1)
    f = (0.1 * rng.standard_normal(SHAPE)).astype(np.float32)
    field = rng.standard_normal(SHAPE[:1] + SHAPE[4:]).astype(np.float32)
    pitch = np.linspace(0.1, 0.9, SHAPE[2], dtype=np.float32)
    energy = np.linspace(0.2, 2.0, SHAPE[3], dtype=np.float32)
    charge = np.ones(SHAPE[1], np.float32)
    for block in range(3):
        f, peaks = advance(f, field, pitch, energy, charge, 0.02)
        print(block, float(peaks[-1]))


if __name__ == "__main__":
    main()
