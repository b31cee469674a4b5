# /// script
# requires-python = "==3.11.*"
# dependencies = [
#     "jax==0.4.25",
#     "jaxlib==0.4.25",
#     "numpy==1.26.4",
#     "scipy==1.12.0",
# ]
# ///
"""A small variational autoencoder. The encoder is jitted on its own, since evaluation shares it."""
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

PIXELS, HIDDEN, LATENT = 20, 12, 3


class Posterior(NamedTuple):
    temperature: jax.Array
    mean: jax.Array
    scale: jax.Array


def dense(key, m, n):
    return {"w": jax.random.normal(key, (m, n)) / np.sqrt(m), "b": jnp.zeros(n)}


def init(key):
    keys = jax.random.split(key, 4)
    return {"hidden": dense(keys[0], PIXELS, HIDDEN), "mean": dense(keys[1], HIDDEN, LATENT),
            "scale": dense(keys[2], HIDDEN, LATENT), "out": dense(keys[3], LATENT, PIXELS)}


def apply(layer, x):
    return x @ layer["w"] + layer["b"]


@jax.jit
def encode(params, images, temperature):
    hidden = jax.nn.relu(apply(params["hidden"], images))
    return Posterior(temperature, apply(params["mean"], hidden), jnp.exp(apply(params["scale"], hidden)))


def negative_elbo(params, images, key, temperature):
    q = encode(params, images, temperature)
    z = q.mean + q.scale * jax.random.normal(key, q.mean.shape)
    logits = apply(params["out"], z)
    reconstruction = jnp.sum(jax.nn.softplus(logits) - images * logits, axis=1)
    kl = jnp.sum(0.5 * (q.mean**2 + q.scale**2 - 1) - jnp.log(q.scale), axis=1)
    return jnp.mean(reconstruction + q.temperature * kl)


@jax.jit
def step(params, images, key, temperature):
    value, grads = jax.value_and_grad(negative_elbo)(params, images, key, temperature)
    return jax.tree.map(lambda p, g: p - 0.05 * g, params, grads), value


def main():
    key = jax.random.key(0)
    params = init(key)
    images = (np.random.default_rng(0).random((16, PIXELS)) < 0.3).astype("float32")
    for i in range(5):
        params, value = step(params, images, jax.random.fold_in(key, i), min(1.0, 0.2 * (i + 1)))
        print(i, float(value))


if __name__ == "__main__":
    main()
