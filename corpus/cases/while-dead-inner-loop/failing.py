# /// script
# requires-python = "==3.11.*"
# dependencies = ["jax==0.8.0", "jaxlib==0.8.0", "numpy==2.4.6", "scipy==1.17.1"]
# ///
"""Particle filter for a stochastic volatility model, with a wide event counter."""
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

PARTICLES, STEPS, LIMBS, BASE = 256, 40, 3, 1 << 15


def drain(queue):
    """Empty a multi-limb counter, whatever it holds."""

    def body(limbs):
        occupied = lax.fori_loop(0, LIMBS, lambda i, n: n + (limbs[i] != 0), 0)
        return jnp.zeros_like(limbs)

    return lax.while_loop(lambda limbs: jnp.any(limbs != 0), body, queue)


def to_wide(n):
    return jnp.stack([n % BASE, n // BASE, jnp.zeros_like(n)])


def propagate(key, h, theta):
    mu, phi, sigma = theta
    return mu + phi * (h - mu) + sigma * jax.random.normal(key, h.shape)


def log_weight(h, y):
    return -0.5 * (jnp.log(2 * jnp.pi) + h + y**2 * jnp.exp(-h))


def resample(key, logw):
    cdf = jnp.cumsum(jax.nn.softmax(logw))
    u = (jax.random.uniform(key) + jnp.arange(PARTICLES)) / PARTICLES
    return jnp.minimum(jnp.sum(u[:, None] > cdf[None, :], axis=1), PARTICLES - 1)


@jax.jit
def run_filter(key, raw, ys):
    theta = (raw[0], jnp.tanh(raw[1]), jax.nn.softplus(raw[2]))
    key, sub = jax.random.split(key)
    h0 = theta[0] + theta[2] * jax.random.normal(sub, (PARTICLES,))
    earlier_runs = drain(jnp.array([0, 0, 0]))

    def step(carry, y):
        key, h, logz, n = carry
        key, k1, k2 = jax.random.split(key, 3)
        h = propagate(k1, h, theta)
        logw = log_weight(h, y)
        logz = logz + jax.nn.logsumexp(logw) - jnp.log(PARTICLES)
        ess = 1.0 / jnp.sum(jax.nn.softmax(logw) ** 2)
        h = h[resample(k2, logw)]
        return (key, h, logz, n + jnp.sum(logw < -4.0)), (h.mean(), ess)

    (_, _, logz, rare), (means, ess) = lax.scan(step, (key, h0, 0.0, 0), ys)
    counter = earlier_runs + to_wide(rare)
    smooth = jnp.convolve(means, jnp.ones(5) / 5, mode="same")
    return logz, jnp.exp(smooth / 2), ess.min(), counter


def main():
    rng = np.random.default_rng(0)
    ys = (0.7 * rng.standard_normal(STEPS)).astype(np.float32)
    raw = np.array([-0.5, 1.5, -1.0], np.float32)
    logz, vol, ess, counter = run_filter(jax.random.key(0), raw, ys)
    print("log evidence", logz, "last volatility", vol[-1], "min ess", ess, counter)


if __name__ == "__main__":
    main()
