# /// script
# requires-python = "==3.11.*"
# dependencies = [
#     "jax==0.10.2",
#     "jaxlib==0.10.2",
#     "numpy==2.4.6",
#     "scipy==1.17.1",
#     "equinox==0.13.8",
#     "optax==0.2.9",
# ]
# ///
"""Mixed-precision training of a recurrent classifier with a norm-preserving transition."""
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

INPUTS, HIDDEN, CLASSES, LENGTH, BATCH = 5, 24, 3, 20, 16


class Classifier(eqx.Module):
    embed: eqx.nn.MLP
    transition: jax.Array
    norm: eqx.nn.LayerNorm
    head: eqx.nn.Linear

    def __init__(self, key):
        k1, k2, k3 = jax.random.split(key, 3)
        self.embed = eqx.nn.MLP(INPUTS, HIDDEN, 32, 1, activation=jax.nn.gelu, key=k1)
        self.transition = jax.random.normal(k2, (HIDDEN, HIDDEN))
        self.norm = eqx.nn.LayerNorm(HIDDEN)
        self.head = eqx.nn.Linear(HIDDEN, CLASSES, key=k3)

    def __call__(self, xs):
        drive = jax.vmap(self.embed)(xs)
        rotation, _ = jnp.linalg.qr(self.transition)

        def cell(h, d):
            h = jnp.tanh(rotation @ h + d)
            return h, h

        _, hs = jax.lax.scan(cell, jnp.zeros(HIDDEN, xs.dtype), drive)
        return self.head(self.norm(hs.mean(0)))


def to_compute_dtype(tree):
    return jax.tree.map(lambda a: a.astype(jnp.bfloat16) if eqx.is_inexact_array(a) else a, tree)


def loss_fn(model, xs, labels):
    model, xs = to_compute_dtype((model, xs))
    logits = jax.vmap(model)(xs).astype(jnp.float32)
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()


optimiser = optax.adamw(optax.cosine_decay_schedule(3e-3, 100))


@eqx.filter_jit
def train_step(model, state, xs, labels):
    loss, grads = eqx.filter_value_and_grad(loss_fn)(model, xs, labels)
    updates, state = optimiser.update(grads, state, eqx.filter(model, eqx.is_array))
    return eqx.apply_updates(model, updates), state, loss


def main():
    rng = np.random.default_rng(0)
    model = Classifier(jax.random.key(0))
    state = optimiser.init(eqx.filter(model, eqx.is_array))
    for step in range(3):
        xs = rng.standard_normal((BATCH, LENGTH, INPUTS)).astype(np.float32)
        model, state, loss = train_step(model, state, xs, xs.mean(1)[:, :CLASSES].argmax(-1))
        print(step, float(loss))


if __name__ == "__main__":
    main()
