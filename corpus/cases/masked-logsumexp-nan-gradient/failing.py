# /// script
# requires-python = "==3.11.*"
# dependencies = [
#     "jax==0.4.33",
#     "jaxlib==0.4.33",
#     "numpy==2.4.6",
#     "scipy==1.17.1",
# ]
# ///
"""A policy for a card game, trained by REINFORCE. Illegal moves are masked out of the softmax."""
import jax
import jax.numpy as jnp
import numpy as np

FEATURES, HIDDEN, MOVES = 12, 16, 6


def init(key):
    a, b = jax.random.split(key)
    return {
        "w1": jax.random.normal(a, (FEATURES, HIDDEN)) / FEATURES**0.5,
        "b1": jnp.zeros(HIDDEN),
        "w2": jax.random.normal(b, (HIDDEN, MOVES)) / HIDDEN**0.5,
        "prior": jnp.ones(()),
    }


def log_policy(params, state, payoff, legal):
    hidden = jax.nn.gelu(state @ params["w1"] + params["b1"])
    # The immediate payoff is a strong hint. It is also filled in for moves that are not allowed.
    logits = hidden @ params["w2"] + params["prior"] * payoff
    return logits - jax.nn.logsumexp(logits, axis=-1, where=legal, keepdims=True)


def loss(params, batch):
    logp = log_policy(params, batch["state"], batch["payoff"], batch["legal"])
    chosen = jnp.take_along_axis(logp, batch["move"][:, None], axis=1)[:, 0]
    advantage = batch["reward"] - batch["reward"].mean()
    return -jnp.mean(chosen * advantage)


@jax.jit
def step(params, momentum, batch):
    value, grads = jax.value_and_grad(loss)(params, batch)
    momentum = jax.tree.map(lambda m, g: 0.9 * m + g, momentum, grads)
    return jax.tree.map(lambda p, m: p - 0.01 * m, params, momentum), momentum, value


def games(rng, turn, n=32):
    legal = rng.random((n, MOVES)) < 0.7
    legal[:, 0] = True  # passing is always allowed
    payoff = rng.normal(size=(n, MOVES))
    if turn >= 3:  # late in a game, the jackpot shows on a move that is closed
        legal[5, 4], payoff[5, 4] = False, 150.0
    move = np.argmax(legal * rng.random((n, MOVES)), axis=1)
    return {"state": rng.normal(size=(n, FEATURES)).astype("float32"), "legal": legal, "move": move,
            "payoff": payoff.astype("float32"), "reward": rng.normal(size=n).astype("float32")}


def main():
    rng, params = np.random.default_rng(0), init(jax.random.key(0))
    momentum = jax.tree.map(jnp.zeros_like, params)
    for turn in range(6):
        params, momentum, value = step(params, momentum, games(rng, turn))
        print(turn, float(value))
        assert np.isfinite(value), "training diverged"


if __name__ == "__main__":
    main()
