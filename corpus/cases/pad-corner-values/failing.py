# /// script
# requires-python = "==3.11.*"
# dependencies = [
#     "jax==0.4.38",
#     "jaxlib==0.4.38",
#     "numpy==2.4.6",
#     "scipy==1.17.1",
# ]
# ///
"""Heat flow in a plate with two cold and two hot edges: a JAX port, checked against the NumPy original."""
import jax
import jax.numpy as jnp
import numpy as np

COLD, HOT = 280.0, 350.0
ROWS, COLUMNS, STEPS, RATE = 12, 16, 20, 0.15


def laplacian(xp, plate):
    """The nine-point stencil, which is more nearly isotropic than the five-point one."""
    p = xp.pad(plate, 1, constant_values=(COLD, HOT))
    sides = p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:]
    corners = p[:-2, :-2] + p[:-2, 2:] + p[2:, :-2] + p[2:, 2:]
    return (4 * sides + corners - 20 * plate) / 6


def heater(xp, power):
    y, x = xp.meshgrid(xp.linspace(-1, 1, ROWS), xp.linspace(-1, 1, COLUMNS), indexing="ij")
    return power * xp.exp(-8 * (x**2 + y**2))


def conductivity(xp, plate):
    return 1.0 + 0.1 * xp.tanh((plate - 300.0) / 50.0)


def advance(xp, plate, source):
    return plate + RATE * (conductivity(xp, plate) * laplacian(xp, plate) + source)


def simulate_numpy(plate, power):
    source = heater(np, power)
    for _ in range(STEPS):
        plate = advance(np, plate, source)
    return plate


@jax.jit
def simulate(plate, power):
    source = heater(jnp, power)
    return jax.lax.fori_loop(0, STEPS, lambda _, p: advance(jnp, p, source), plate)


def main():
    start = (300 + np.random.default_rng(0).normal(size=(ROWS, COLUMNS))).astype("float32")
    np.testing.assert_allclose(simulate(start, 5.0), simulate_numpy(start, 5.0), rtol=1e-4)


if __name__ == "__main__":
    main()
