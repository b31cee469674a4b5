# /// script
# requires-python = "==3.11.*"
# dependencies = [
#     "jax==0.7.0",
#     "jaxlib==0.7.0",
#     "numpy==2.4.6",
#     "scipy==1.17.1",
#     "equinox==0.13.0",
#     "lineax==0.0.8",
#     "optimistix==0.0.10",
# ]
# ///
"""Fit binding constants to a titration, and give error bars from the curvature."""
import jax
import jax.numpy as jnp
import numpy as np
import optimistix as optx


def mass_balance(log_free, args):
    constants, totals = args
    host, guest = jnp.exp(log_free)
    single = constants[0] * host * guest
    double = constants[1] * single * guest
    return jnp.stack([host + single + double, guest + single + 2 * double]) / totals - 1.0


def bound_fractions(log_constants, totals):
    constants = jnp.exp(log_constants)
    solver = optx.Newton(rtol=1e-4, atol=1e-4)
    root = optx.root_find(mass_balance, solver, jnp.log(totals / 2), (constants, totals))
    host, guest = jnp.exp(root.value)
    single = constants[0] * host * guest
    return jnp.stack([single, constants[1] * single * guest]) / totals[0]


def chemical_shift(theta, totals):
    return 7.2 + bound_fractions(theta[:2], totals) @ theta[2:]


def negative_log_posterior(theta, totals, shifts):
    predicted = jnp.stack([chemical_shift(theta, row) for row in totals])
    return 0.5 * jnp.sum(((predicted - shifts) / 0.02) ** 2) + 0.05 * jnp.sum(theta ** 2)


def titration():
    guest = np.linspace(0.3, 3.0, 4)
    totals = np.stack([np.ones_like(guest), guest], axis=1)
    shifts = 7.2 + 0.8 * guest / (1.0 + guest)
    return jnp.asarray(totals, jnp.float32), jnp.asarray(shifts, jnp.float32)


def main():
    totals, shifts = titration()
    theta = jnp.array([0.5, -1.0, 0.7, 1.0])
    slope = jax.jit(jax.grad(negative_log_posterior))
    for _ in range(20):
        theta = theta - 5e-5 * slope(theta, totals, shifts)
    curvature = jax.hessian(negative_log_posterior)(theta, totals, shifts)
    print("estimate", theta)
    print("error bars", jnp.sqrt(jnp.abs(jnp.diag(jnp.linalg.inv(curvature)))))


if __name__ == "__main__":
    main()
