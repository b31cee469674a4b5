# /// script
# requires-python = "==3.11.*"
# dependencies = ["jax==0.5.0", "jaxlib==0.5.0", "numpy==2.4.6", "scipy==1.17.1"]
# ///
"""Natural-gradient fitting of a small network, logging solver progress on the host."""
import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jax.scipy.sparse.linalg import cg

SIZES, BATCH = (3, 16, 16, 1), 96
curvatures = []


def network(params, x):
    for w, b in params[:-1]:
        x = jnp.tanh(x @ w + b)
    w, b = params[-1]
    return (x @ w + b)[:, 0]


def features(x):
    x = (x - x.mean()) / x.std()
    return jnp.stack([x, jnp.sin(3 * x), jnp.cos(3 * x)], axis=-1)


def record(value):
    curvatures.append(float(value))


@jax.jit
def natural_step(params, damping, x, y):
    theta, unravel = ravel_pytree(params)
    inputs = features(x)
    model = lambda t: network(unravel(t), inputs)
    loss = lambda t: 0.5 * jnp.mean((model(t) - y) ** 2)
    before, grad = jax.value_and_grad(loss)(theta)
    jacobian = jax.jacrev(model)(theta)

    def fisher(v):
        jv = jacobian @ v
        jax.debug.callback(record, jnp.mean(jv**2), ordered=True)
        return jacobian.T @ jv / BATCH + damping * v

    direction, _ = cg(fisher, grad, maxiter=15)
    lengths = 0.5 ** jnp.arange(4)
    losses = jax.vmap(lambda a: loss(theta - a * direction))(lengths)
    best = jnp.argmin(losses)
    improved = losses[best] < before
    theta = jnp.where(improved, theta - lengths[best] * direction, theta)
    return unravel(theta), jnp.clip(damping * jnp.where(improved, 0.7, 2.0), 1e-5, 1e2), before


def main():
    rng = np.random.default_rng(0)
    params = [((rng.standard_normal((i, o)) / np.sqrt(i)).astype(np.float32), np.zeros(o, np.float32))
              for i, o in zip(SIZES, SIZES[1:])]
    x = rng.uniform(-2, 2, BATCH).astype(np.float32)
    damping = np.float32(0.1)
    for step in range(3):
        params, damping, loss = natural_step(params, damping, x, np.sinc(x))
        print(step, float(loss), len(curvatures))


if __name__ == "__main__":
    main()
