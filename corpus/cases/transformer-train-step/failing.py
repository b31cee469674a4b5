# /// script
# requires-python = "==3.13.*"
# dependencies = ["jax==0.12.1"]
# ///
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

LAYERS, WIDTH, HEADS, VOCAB, BATCH, LENGTH = 32, 64, 4, 500, 4, 48
rng = np.random.default_rng(0)


def weights(*shape):
    return (rng.normal(size=shape) / shape[0] ** 0.5).astype(np.float32)


def new_layer():
    return {
        "qkv": weights(WIDTH, 3 * WIDTH),
        "out": weights(WIDTH, WIDTH),
        "up": weights(WIDTH, 4 * WIDTH),
        "down": weights(4 * WIDTH, WIDTH),
        "gain": np.ones(WIDTH, np.float32),
    }


def norm(h, gain):
    return gain * h * lax.rsqrt((h * h).mean(-1, keepdims=True) + 1e-6)


def attend(p, h):
    q, k, v = (t.reshape(BATCH, LENGTH, HEADS, -1) for t in jnp.split(h @ p["qkv"], 3, -1))
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) / np.sqrt(WIDTH // HEADS)
    scores = jnp.where(np.tri(LENGTH, dtype=bool), scores, -1e9)
    mixed = jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores), v)
    return mixed.reshape(h.shape) @ p["out"]


def channel_mask(h):
    """Switches off the loudest channels, one at a time, until the rest are level."""
    loudness = lax.stop_gradient(jnp.abs(h).mean((0, 1)))

    def uneven(mask):
        return (loudness * mask).max() > 3 * loudness.mean()

    def mute(mask):
        loudest = jnp.argmax(loudness * mask)
        return lax.cond(mask.sum() > 8, lambda m: m.at[loudest].set(0.0), jnp.zeros_like, mask)

    return lax.while_loop(uneven, mute, jnp.ones(WIDTH))


def loss(params, tokens):
    h = params["embed"][tokens]
    for index, p in enumerate(params["layers"]):
        h = h + attend(p, norm(h, p["gain"]))
        h = h + jax.nn.gelu(norm(h, p["gain"]) @ p["up"]) @ p["down"]
        if index == 19:
            h = h * channel_mask(h)
    log_probs = jax.nn.log_softmax(h @ params["embed"].T)
    return -jnp.take_along_axis(log_probs[:, :-1], tokens[:, 1:, None], -1).mean()


@jax.jit
def train_step(params, mean, square, tokens):
    value, grads = jax.value_and_grad(loss)(params, tokens)
    mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, grads)
    square = jax.tree.map(lambda s, g: 0.99 * s + 0.01 * g * g, square, grads)
    params = jax.tree.map(lambda p, m, s: p - 1e-3 * m / (jnp.sqrt(s) + 1e-8), params, mean, square)
    return params, mean, square, value


params = {"embed": weights(VOCAB, WIDTH), "layers": [new_layer() for _ in range(LAYERS)]}
mean = square = jax.tree.map(np.zeros_like, params)
for step in range(3):
    tokens = rng.integers(VOCAB, size=(BATCH, LENGTH))
    params, mean, square, value = train_step(params, mean, square, tokens)
    print(step, value)
