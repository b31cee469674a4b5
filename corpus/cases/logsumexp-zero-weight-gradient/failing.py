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
"""Check the gradient of a mixture density network after its weights are projected to a simplex."""
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.test_util import check_grads

jax.config.update("jax_enable_x64", True)
COMPONENTS = 4


class Experts(eqx.Module):
    trunk: eqx.nn.MLP
    log_scale: jax.Array

    def __init__(self, key):
        self.trunk = eqx.nn.MLP(3, COMPONENTS, 12, 2, activation=jnp.tanh, key=key)
        self.log_scale = jnp.linspace(-0.3, 0.3, COMPONENTS)

    def log_densities(self, x, y):
        return jax.scipy.stats.norm.logpdf(y, self.trunk(x), jnp.exp(self.log_scale))


def log_likelihood(experts, shares, x, y):
    return jax.nn.logsumexp(experts.log_densities(x, y), b=shares)


def loss(params, static, shares, xs, ys):
    experts = eqx.combine(params, static)
    per_row = jax.vmap(log_likelihood, (None, None, 0, 0))(experts, shares, xs, ys)
    return -jnp.mean(per_row) + 1e-2 * jnp.sum(experts.log_scale ** 2)


def dataset(n=40):
    rng = np.random.default_rng(1)
    xs = rng.normal(size=(n, 3))
    return jnp.asarray(xs), jnp.asarray(np.sin(xs[:, 0]) + 0.3 * rng.normal(size=n))


def main():
    xs, ys = dataset()
    params, static = eqx.partition(Experts(jax.random.key(0)), eqx.is_inexact_array)
    shares = optax.projections.projection_simplex(jnp.array([0.9, 0.5, -0.4, 0.3]))
    print("shares", shares)
    objective = jax.jit(lambda p, s: loss(p, static, s, xs, ys))
    check_grads(objective, (params, shares), order=1, modes=["rev"], atol=1e-3, rtol=1e-3)


if __name__ == "__main__":
    main()
