# /// script
# requires-python = "==3.11.*"
# dependencies = [
#     "jax==0.7.2",
#     "jaxlib==0.7.2",
#     "numpy==2.4.6",
#     "scipy==1.17.1",
#     "flax==0.12.0",
#     "optax==0.2.6",
# ]
# ///
"""Differentially private training of a small CNN: per-example gradients, clipped, on replicated arrays."""
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

CLIP, NOISE = 1.0, 0.5


class Classifier(nn.Module):
    @nn.compact
    def __call__(self, image):
        x = nn.relu(nn.Conv(4, (3, 3))(image))
        x = nn.avg_pool(x, (2, 2), strides=(2, 2))
        x = nn.relu(nn.Conv(6, (3, 3))(x))
        return nn.Dense(3)(x.mean(axis=(0, 1)))


model, optimizer = Classifier(), optax.adam(1e-2)


def example_loss(params, image, label):
    return optax.softmax_cross_entropy_with_integer_labels(model.apply(params, image), label)


def clipped_gradient(params, image, label):
    grads = jax.grad(example_loss)(params, image, label)
    scale = jnp.minimum(1.0, CLIP / (optax.global_norm(grads) + 1e-6))
    return jax.tree.map(lambda g: g * scale, grads)


@jax.jit
def step(params, state, images, labels, key):
    grads = jax.vmap(clipped_gradient, in_axes=(None, 0, 0))(params, images, labels)
    grads = jax.tree.map(lambda g: (g.sum(0) + NOISE * jax.random.normal(key, g.shape[1:])) / len(g), grads)
    updates, state = optimizer.update(grads, state)
    return optax.apply_updates(params, updates), state


def main():
    replicated = NamedSharding(Mesh(jax.devices(), "data"), PartitionSpec())
    rng, key = np.random.default_rng(0), jax.random.key(0)
    params = jax.device_put(jax.jit(model.init)(key, jnp.zeros((8, 8, 1))), replicated)
    state = optimizer.init(params)
    for i in range(2):
        batch = rng.normal(size=(4, 8, 8, 1)).astype("float32"), rng.integers(3, size=4)
        params, state = step(params, state, *jax.device_put(batch, replicated), jax.random.fold_in(key, i))
    print("norm", float(optax.global_norm(params)))


if __name__ == "__main__":
    main()
