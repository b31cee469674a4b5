# /// script
# requires-python = "==3.11.*"
# dependencies = ["jax==0.6.0", "jaxlib==0.6.0", "numpy==2.4.6", "scipy==1.17.1"]
# ///
"""Hamiltonian Monte Carlo for logistic regression, saving restart points on the host."""
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

DIM, ROWS, DRAWS, LEAPS = 6, 200, 60, 8
restart_points = []


def log_density(w, x, y):
    logits = x @ w
    return jnp.sum(y * logits - jax.nn.softplus(logits)) - 0.5 * jnp.sum(w**2) / 4.0


def leapfrog(grad, q, p, eps):
    def one(_, state):
        q, p = state
        p = p + 0.5 * eps * grad(q)
        q = q + eps * p
        return q, p + 0.5 * eps * grad(q)

    return lax.fori_loop(0, LEAPS, one, (q, p))


def save(state):
    restart_points.append(state)


@jax.jit
def sample(key, x, y):
    x = (x - x.mean(0)) / x.std(0)
    logp = lambda w: log_density(w, x, y)

    def transition(state, i):
        key, k1, k2 = jax.random.split(state["key"], 3)
        q, eps = state["position"], jnp.exp(state["log_step"])
        p = jax.random.normal(k1, (DIM,))
        q_new, p_new = leapfrog(jax.grad(logp), q, p, eps)
        gain = logp(q_new) - logp(q) - 0.5 * (p_new @ p_new - p @ p)
        rate = jnp.exp(jnp.minimum(gain, 0.0))
        q = jnp.where(jax.random.uniform(k2) < rate, q_new, q)
        state = dict(key=key, position=q, log_step=state["log_step"] + (rate - 0.8) / jnp.sqrt(i + 10.0))
        lax.cond(i % 20 == 19, lambda: jax.debug.callback(save, state, ordered=True), lambda: None)
        return state, (q, rate)

    start = dict(key=key, position=jnp.zeros(DIM), log_step=jnp.float32(-3))
    _, (draws, rates) = lax.scan(transition, start, jnp.arange(DRAWS))
    kept = draws[DRAWS // 2:]
    centred = kept - kept.mean(0)
    lag_one = jnp.mean(centred[1:] * centred[:-1], 0) / kept.var(0)
    return kept.mean(0), lag_one, rates.mean()


def main():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((ROWS, DIM)).astype(np.float32)
    y = (x @ rng.standard_normal(DIM) + rng.logistic(size=ROWS) > 0).astype(np.float32)
    mean, lag_one, rate = sample(jax.random.key(0), x, y)
    print(mean, lag_one, rate, len(restart_points))


if __name__ == "__main__":
    main()
