# /// script
# requires-python = "==3.11.*"
# dependencies = ["jax==0.5.3", "jaxlib==0.5.3", "numpy==2.4.6", "scipy==1.17.1"]
# ///
"""Viscous Burgers flow with a compact finite-difference scheme; fit the viscosity to a target."""
import jax
import jax.numpy as jnp

CELLS, STEPS, DT = 48, 40, 2e-3
DX = 1.0 / CELLS


def circulant(weights):
    eye = jnp.eye(CELLS)
    return sum(w * jnp.roll(eye, shift, axis=1) for shift, w in weights.items())


def operators():
    with jax.ensure_compile_time_eval():
        left = circulant({-1: 0.25, 0: 1.0, 1: 0.25})
        right = circulant({-1: -0.75 / DX, 1: 0.75 / DX})
        first = jnp.linalg.solve(left, right)
        second = circulant({-1: 1.0, 0: -2.0, 1: 1.0}) / DX ** 2
    return first, second


def initial_profile(modes):
    x = (jnp.arange(CELLS) + 0.5) * DX
    k = jnp.arange(1, modes.shape[1] + 1)[:, None]
    u = modes[0] @ jnp.sin(2 * jnp.pi * k * x) + modes[1] @ jnp.cos(2 * jnp.pi * k * x)
    return u / jnp.maximum(1.0, jnp.max(jnp.abs(u)))


def low_pass(u):
    spectrum = jnp.fft.rfft(u)
    k = jnp.arange(spectrum.shape[0]) / spectrum.shape[0]
    return jnp.fft.irfft(spectrum * jnp.exp(-18.0 * k ** 8), CELLS)


def integrate(u0, viscosity):
    d1, d2 = operators()

    def rate(u):
        return viscosity * (d2 @ u) - (u * (d1 @ u) + d1 @ (u * u)) / 3.0

    def rk3(u, _):
        a = u + DT * rate(u)
        b = 0.75 * u + 0.25 * (a + DT * rate(a))
        u = u / 3.0 + 2.0 / 3.0 * (b + DT * rate(b))
        return u, 0.5 * jnp.mean(u * u)

    return jax.lax.scan(rk3, u0, None, length=STEPS)


def objective(log_viscosity, modes, target_decay):
    _, energy = integrate(low_pass(initial_profile(modes)), jnp.exp(log_viscosity))
    return (jnp.log(energy[-1] / energy[0]) - jnp.log(target_decay)) ** 2


def main():
    modes = jax.random.normal(jax.random.key(3), (2, 4)) / jnp.arange(1, 5)
    step = jax.jit(jax.value_and_grad(objective))
    log_viscosity = jnp.log(0.01)
    for _ in range(8):
        value, grad = step(log_viscosity, modes, 0.8)
        log_viscosity -= 2.0 * grad
    print("viscosity", float(jnp.exp(log_viscosity)), "loss", float(value))


if __name__ == "__main__":
    main()
