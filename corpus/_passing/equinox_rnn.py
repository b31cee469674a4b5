"""A recurrent classifier in Equinox with a run-time check, trained with Optax."""
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax


class Classifier(eqx.Module):
    cell: eqx.nn.GRUCell
    head: eqx.nn.MLP

    def __init__(self, key):
        first, second = jax.random.split(key)
        self.cell, self.head = eqx.nn.GRUCell(2, 4, key=first), eqx.nn.MLP(4, "scalar", 4, 1, key=second)

    def __call__(self, xs):
        xs = eqx.error_if(xs, jnp.isnan(xs).any(), "NaN in the input")
        return self.head(jax.lax.scan(lambda h, x: (self.cell(x, h), None), jnp.zeros(4), xs)[0])


@eqx.filter_jit
def step(model, state, xs, ys):
    grads = eqx.filter_grad(lambda m: optax.sigmoid_binary_cross_entropy(jax.vmap(m)(xs), ys).mean())(model)
    updates, state = optimizer.update(grads, state)
    return eqx.apply_updates(model, updates), state


xs = np.random.RandomState(0).randn(3, 5, 2).astype(np.float32)
model, optimizer = Classifier(jax.random.PRNGKey(0)), optax.adam(1e-2)
step(model, optimizer.init(eqx.filter(model, eqx.is_array)), xs, np.float32([0, 1, 1]))
