# /// script
# requires-python = "==3.11.*"
# dependencies = ["jax==0.6.2", "jaxlib==0.6.2", "numpy==2.4.6", "scipy==1.17.1"]
# ///
"""Summarise growth-rate assays: a fitted curve and a multiplicative spread per plate."""
import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_enable_x64", True)

TIMES = np.linspace(0.0, 12.0, 25)


def logistic(theta, t):
    capacity, rate, lag = jnp.exp(theta)
    return capacity / (1.0 + jnp.exp(-rate * (t - lag)))


def remove_blank(density):
    blank = jnp.min(density[..., :3], axis=-1, keepdims=True)
    return jnp.maximum(density - 0.5 * blank, 1e-4)


def smooth(density):
    padded = jnp.concatenate([density[..., :1], density, density[..., -1:]], axis=-1)
    return 0.25 * padded[..., :-2] + 0.5 * padded[..., 1:-1] + 0.25 * padded[..., 2:]


def fit_curve(curve):
    def loss(theta):
        return jnp.mean((logistic(theta, TIMES) - curve) ** 2)

    def update(theta, _):
        return theta - 2.0 * jax.grad(loss)(theta), None

    start = jnp.log(jnp.array([curve.max(), 1.0, 5.0]))
    return jax.lax.scan(update, start, None, length=15)[0]


def geometric_summary(values):
    n = values.shape[0]
    logs = jnp.log(values)
    centre = jnp.mean(logs)
    correction = (n / (n - 1)) ** 0.5 if n > 1 else float("nan")
    spread = jnp.sqrt(jnp.mean((logs - centre) ** 2)) * correction
    return jnp.exp(centre), jnp.exp(spread)


def plate_report(density):
    thetas = jax.vmap(fit_curve)(smooth(remove_blank(density)))
    doubling = jnp.log(2.0) / jnp.exp(thetas[:, 1])
    typical, factor = geometric_summary(doubling)
    plateau = jnp.exp(thetas[:, 0]).mean()
    return jnp.stack([typical, typical * factor, plateau, jnp.tanh(plateau / typical)])


def report(plates):
    return jnp.stack([plate_report(p) for p in plates])


def main():
    rng = np.random.default_rng(8)
    plates = []
    for wells in (6, 1, 4):
        rate = rng.uniform(0.7, 1.3, size=(wells, 1))
        clean = 1.2 / (1 + np.exp(-rate * (TIMES - 5.5)))
        plates.append(jnp.asarray(clean + 0.03 + 0.005 * rng.normal(size=clean.shape)))
    table = jax.jit(report)(plates)
    with jax.disable_jit():
        expected = report(plates)
    print(np.round(expected, 3))
    np.testing.assert_allclose(table, expected, rtol=1e-6)


if __name__ == "__main__":
    main()
