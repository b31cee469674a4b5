# /// script
# requires-python = "==3.11.*"
# dependencies = ["jax==0.4.35", "jaxlib==0.4.35", "numpy==2.4.6", "scipy==1.17.1"]
# ///
"""Train a two-tower recommender; the item table is split over devices and buffers are reused."""
import os

os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=4"

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec as P

ITEMS, WIDTH, HISTORY, BATCH = 128, 16, 6, 32
mesh = Mesh(np.array(jax.devices()), ("d",))
split, everywhere = NamedSharding(mesh, P("d")), NamedSharding(mesh, P())


def unit(x):
    return x * jax.lax.rsqrt(jnp.sum(x * x, -1, keepdims=True) + 1e-6)


def user_tower(params, history):
    seen = params["items"][history]
    weights = jax.nn.softmax(seen @ params["query"], axis=-1)
    pooled = jnp.einsum("bh,bhw->bw", weights, seen)
    return unit(pooled + jax.nn.gelu(pooled @ params["up"]) @ params["down"])


def example_losses(params, history, clicked):
    logits = 8.0 * user_tower(params, history) @ unit(params["items"]).T
    return jax.nn.logsumexp(logits, -1) - jnp.take_along_axis(logits, clicked[:, None], -1)[:, 0]


def adagrad(p, g, acc):
    return p - 0.05 * g * jax.lax.rsqrt(acc + 1e-8)


@partial(jax.jit, donate_argnums=(0, 1), out_shardings=(None, None, split))
def train_step(params, accum, history, clicked):
    def objective(p):
        losses = example_losses(p, history, clicked)
        return losses.mean(), losses

    grads, losses = jax.grad(objective, has_aux=True)(params)
    accum = jax.tree.map(lambda a, g: a + g * g, accum, grads)
    params = jax.tree.map(adagrad, params, grads, accum)
    params["items"] = jax.lax.with_sharding_constraint(params["items"], split)
    return params, accum, losses


def main():
    rng = np.random.default_rng(0)
    shapes = dict(items=(ITEMS, WIDTH), query=(WIDTH,), up=(WIDTH, 2 * WIDTH), down=(2 * WIDTH, WIDTH))
    params = {k: (0.2 * rng.standard_normal(s)).astype(np.float32) for k, s in shapes.items()}
    params, accum = jax.device_put((params, jax.tree.map(np.zeros_like, params)), everywhere)
    for step in range(3):
        ids = rng.integers(0, ITEMS, (BATCH, HISTORY + 1), dtype=np.int32)
        history, clicked = jax.device_put((ids[:, :-1], ids[:, -1]), split)
        params, accum, losses = train_step(params, accum, history, clicked)
        print(step, np.asarray(losses).mean())


if __name__ == "__main__":
    main()
