# /// script
# requires-python = "==3.12.*"
# dependencies = ["jax==0.10.2", "jaxlib==0.10.2", "numpy==2.4.6", "scipy==1.17.1"]
# ///
"""Track the Frechet distance between the features of real and of generated samples."""

import jax
import jax.numpy as jnp
import numpy as np

SAMPLES, LATENT, PIXELS, FEATURES = 256, 6, 48, 10


def mlp(layers, x):
    for w, b in layers[:-1]:
        x = jax.nn.leaky_relu(x @ w + b, 0.2)
    w, b = layers[-1]
    return x @ w + b


def make_mlp(rng, *sizes):
    return [
        (rng.normal(0, m**-0.5, (m, n)).astype(np.float32), np.zeros(n, np.float32))
        for m, n in zip(sizes, sizes[1:])
    ]


def moments(features):
    mean = features.mean(axis=0)
    centred = features - mean
    return mean, centred.T @ centred / (len(features) - 1) + 1e-4 * jnp.eye(FEATURES)


def frechet(a, b):
    (mean_a, cov_a), (mean_b, cov_b) = moments(a), moments(b)
    root = jax.scipy.linalg.sqrtm(cov_a @ cov_b).real
    return jnp.sum((mean_a - mean_b) ** 2) + jnp.trace(cov_a + cov_b - 2 * root)


@jax.jit
def evaluate(generator, encoder, real, key):
    fake = jnp.tanh(mlp(generator, jax.random.normal(key, (SAMPLES, LATENT))))
    a, b = mlp(encoder, real), mlp(encoder, fake)
    nearest = jnp.linalg.norm(a[:, None] - b[None], axis=-1).min(axis=1)
    return {"frechet": frechet(a, b), "coverage": (nearest < 1.5).mean()}


rng = np.random.default_rng(0)
encoder = make_mlp(rng, PIXELS, 32, FEATURES)
real = np.tanh(rng.normal(size=(SAMPLES, PIXELS))).astype(np.float32)
for checkpoint in range(3):
    generator = make_mlp(rng, LATENT, 32, PIXELS)
    scores = evaluate(generator, encoder, real, jax.random.key(checkpoint))
    print(checkpoint, {name: round(float(value), 3) for name, value in scores.items()})
