# /// script
# requires-python = "==3.12.*"
# dependencies = ["jax==0.8.0", "jaxlib==0.8.0", "numpy==2.4.6", "scipy==1.17.1"]
# ///
"""Route tokens to experts on a TPU. A Pallas kernel gives each token its place in its expert's queue."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl

GROUPS, TOKENS, WIDTH, EXPERTS, CAPACITY = 2, 64, 128, 128, 2


def route_kernel(x_ref, router_ref, gate_ref, place_ref):
    logits = jnp.dot(x_ref[...], router_ref[...], preferred_element_type=jnp.float32)
    top = logits.max(axis=-1, keepdims=True)
    weights = jnp.exp(logits - top)
    weights = weights / weights.sum(axis=-1, keepdims=True)
    chosen = (logits == top).astype(jnp.int32)
    place = jnp.cumsum(chosen, axis=0) - 1
    kept = (chosen > 0) & (place < CAPACITY)
    gate_ref[...] = jnp.where(kept, weights, 0.0)
    place_ref[...] = jnp.where(kept, place, -1)


def route(x, router):
    shape = (GROUPS, TOKENS, EXPERTS)
    per_group = pl.BlockSpec((None, TOKENS, EXPERTS), lambda g: (g, 0, 0))
    return pl.pallas_call(
        route_kernel,
        grid=(GROUPS,),
        in_specs=[
            pl.BlockSpec((None, TOKENS, WIDTH), lambda g: (g, 0, 0)),
            pl.BlockSpec((WIDTH, EXPERTS), lambda g: (0, 0)),
        ],
        out_specs=[per_group, per_group],
        out_shape=[jax.ShapeDtypeStruct(shape, jnp.float32), jax.ShapeDtypeStruct(shape, jnp.int32)],
    )(x, router)


@jax.jit
def layer(params, x):
    normed = x * jax.lax.rsqrt(jnp.mean(x * x, axis=-1, keepdims=True) + 1e-6)
    gate, place = route(normed, params["router"])
    slots = jax.nn.one_hot(place, CAPACITY)
    queued = jnp.einsum("gtec,gtw->gecw", slots, normed)
    hidden = jax.nn.gelu(jnp.einsum("gecw,ewh->gech", queued, params["up"]))
    answers = jnp.einsum("gech,ehw->gecw", hidden, params["down"])
    dropped = 1 - slots.sum() / (GROUPS * TOKENS)
    return x + jnp.einsum("gte,gtec,gecw->gtw", gate, slots, answers), dropped


rng = np.random.default_rng(0)
shapes = {"router": (WIDTH, EXPERTS), "up": (EXPERTS, WIDTH, 8), "down": (EXPERTS, 8, WIDTH)}
params = {name: rng.normal(0, 0.1, shape).astype(np.float32) for name, shape in shapes.items()}
y, dropped = layer(params, rng.normal(size=(GROUPS, TOKENS, WIDTH)).astype(np.float32))
print(y.shape, "dropped", float(dropped))
