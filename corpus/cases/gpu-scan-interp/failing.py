# /// script
# requires-python = "==3.12.*"
# dependencies = ["jax==0.10.2", "jaxlib==0.10.2", "numpy==2.4.6", "scipy==1.17.1"]
# ///
"""Draw samples from a small diffusion model, whose noise levels are interpolated from a table."""

import jax
import jax.numpy as jnp
import numpy as np

WIDTH, HIDDEN, LEVELS, STEPS = 8, 32, 33, 12
KNOTS = np.linspace(0, 1, LEVELS, dtype=np.float32)
SIGMAS = np.geomspace(0.02, 10, LEVELS).astype(np.float32)


def init(rng):
    def dense(m, n):
        return rng.normal(0, m**-0.5, (m, n)).astype(np.float32)

    return {
        "in": dense(WIDTH, HIDDEN),
        "time": dense(8, HIDDEN),
        "label": dense(10, HIDDEN),
        "out": dense(HIDDEN, WIDTH),
    }


def denoise(params, x, sigma, labels):
    angles = jnp.log(sigma)[:, None] * 2.0 ** jnp.arange(4)
    time = jnp.concatenate([jnp.sin(angles), jnp.cos(angles)], axis=-1) @ params["time"]
    scale = jax.lax.rsqrt(sigma**2 + 1)[:, None]
    hidden = jax.nn.silu((x * scale) @ params["in"] + time + params["label"][labels])
    return x * scale**2 + (hidden @ params["out"]) * sigma[:, None] * scale


def noise_level(t, batch):
    return jnp.interp(jnp.full(batch, t), KNOTS, SIGMAS)


@jax.jit
def sample(params, noise, labels):
    batch = len(labels)
    times = np.linspace(1, 0, STEPS + 1, dtype=np.float32)

    def euler(x, interval):
        now, then = (noise_level(t, batch) for t in interval)
        guided = denoise(params, x, now, labels)
        free = denoise(params, x, now, jnp.zeros_like(labels))
        slope = (x - (free + 2.0 * (guided - free))) / now[:, None]
        return x + (then - now)[:, None] * slope, jnp.abs(slope).mean()

    x, slopes = jax.lax.scan(euler, noise * SIGMAS[-1], (times[:-1], times[1:]))
    return jnp.tanh(x), slopes


rng = np.random.default_rng(0)
params = init(rng)
for labels in ([1, 2, 3, 4], [7]):
    noise = rng.normal(size=(len(labels), WIDTH)).astype(np.float32)
    images, slopes = sample(params, noise, np.int32(labels))
    print(labels, np.asarray(images).std(), np.asarray(slopes)[-1])
