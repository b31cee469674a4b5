"""Two vectorised NUTS chains and a MALA step in BlackJAX."""
import blackjax
import jax
import jax.numpy as jnp


def log_density(x):
    return -0.5 * (x[0] ** 2 + (x[1] - x[0] ** 2) ** 2)


nuts = blackjax.nuts(log_density, 0.3, jnp.ones(2), max_num_doublings=3)
mala = blackjax.mala(log_density, 0.1)


def chain(key, start):
    def step(state, key):
        state, info = nuts.step(key, state)
        return state, (state.position, info.acceptance_rate)

    return jax.lax.scan(step, nuts.init(start), jax.random.split(key, 3))[1]


jax.jit(jax.vmap(chain))(jax.random.split(jax.random.key(0)), jnp.eye(2))
jax.jit(mala.step)(jax.random.key(1), mala.init(jnp.ones(2)))
