# /// script
# requires-python = "==3.12.*"
# dependencies = ["jax==0.8.0", "jaxlib==0.8.0", "numpy==2.4.6", "scipy==1.17.1"]
# ///
"""Score a two-tower recommender on held-out users, with the users split over two GPUs."""

import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_num_cpu_devices", 2)  # so that it also runs on a laptop

DEVICES, USERS, ITEMS, FEATURES, WIDTH, K = 2, 24, 60, 12, 16, 5


def tower(layers, x):
    for w, b in layers[:-1]:
        x = jax.nn.gelu(x @ w + b)
    w, b = layers[-1]
    x = x @ w + b
    return x / (jnp.linalg.norm(x, axis=-1, keepdims=True) + 1e-6)


def make_tower(rng):
    sizes = [FEATURES, 2 * WIDTH, WIDTH]
    return [
        (rng.normal(0, m**-0.5, (m, n)).astype(np.float32), np.zeros(n, np.float32))
        for m, n in zip(sizes, sizes[1:])
    ]


def confidence(scores, hard=True):
    """The share of the probability that the best K items hold."""
    probabilities = jax.nn.softmax(scores)
    best = jax.lax.top_k(scores, K)[0]
    mass = jnp.exp(best - jax.nn.logsumexp(scores)).sum()
    return jnp.where(hard, mass, (probabilities**2).sum())


def ndcg(scores, clicked):
    ranked = jax.lax.top_k(scores, K)[1]
    discount = 1 / jnp.log2(jnp.arange(K) + 2.0)
    ideal = jnp.where(jnp.arange(K) < clicked.sum(), discount, 0).sum()
    return (clicked[ranked] * discount).sum() / jnp.maximum(ideal, 1e-6)


def evaluate(params, items, users, seen, clicked):
    catalogue = tower(params["item"], items)

    def one_user(user, seen, clicked):
        scores = 8 * catalogue @ tower(params["user"], user)
        scores = jnp.where(seen, -30.0, scores)
        return {"confidence": confidence(scores), "ndcg": ndcg(scores, clicked)}

    metrics = jax.vmap(one_user)(users, seen, clicked)
    return jax.lax.pmean(jax.tree.map(jnp.mean, metrics), "gpus")


rng = np.random.default_rng(0)
params = {"user": make_tower(rng), "item": make_tower(rng)}
items = rng.normal(size=(ITEMS, FEATURES)).astype(np.float32)
users = rng.normal(size=(DEVICES, USERS // DEVICES, FEATURES)).astype(np.float32)
seen = rng.random((DEVICES, USERS // DEVICES, ITEMS)) < 0.2
clicked = (rng.random(seen.shape) < 0.1).astype(np.float32)
run = jax.pmap(evaluate, "gpus", in_axes=(None, None, 0, 0, 0))
print({name: float(value[0]) for name, value in run(params, items, users, seen, clicked).items()})
