# /// script
# requires-python = "==3.11.*"
# dependencies = ["jax==0.10.2", "iree-base-compiler==3.13.0"]
# ///
import jax
import jax.numpy as jnp
import numpy as np

rng = np.random.default_rng(0)
GRID, WIDTH, MODES, DEPTH = 96, 24, 12, 3


def weights(*shape):
    return (rng.normal(size=shape) / shape[-2] ** 0.5).astype(np.float32)


params = {
    "lift": weights(2, WIDTH),
    "blocks": [{"gain": weights(MODES, WIDTH), "mix": weights(WIDTH, WIDTH)} for _ in range(DEPTH)],
    "head": weights(WIDTH, 1),
}


def layer_norm(h):
    h = h - h.mean(-1, keepdims=True)
    return h * jax.lax.rsqrt((h * h).mean(-1, keepdims=True) + 1e-5)


def block(p, h):
    power = jnp.abs(jnp.fft.rfft(h, axis=1))[:, :MODES]
    summary = (power * p["gain"]).mean(1, keepdims=True)
    return h + jax.nn.gelu(layer_norm(h) @ p["mix"] + summary)


@jax.jit
def error(params, fields, targets):
    h = fields @ params["lift"]
    for p in params["blocks"]:
        h = block(p, h)
    return jnp.mean(((h @ params["head"])[..., 0] - targets) ** 2)


fields = rng.normal(size=(8, GRID, 2)).astype(np.float32)
print(error(params, fields, fields[..., 0]))
