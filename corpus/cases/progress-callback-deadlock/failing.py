# /// script
# requires-python = "==3.11.*"
# dependencies = [
#     "jax==0.4.38",
#     "jaxlib==0.4.38",
#     "numpy==2.4.6",
#     "scipy==1.17.1",
# ]
# ///
"""Smooths an ensemble of noisy maps by Jacobi iteration, with a progress line, and averages them."""
import jax
import jax.numpy as jnp
import numpy as np

MEMBERS, SIZE, ROUNDS, STIFFNESS = 40, 128, 10, 2.0


def progress(iteration, limit):
    if iteration == limit:
        print("a member is done")


def neighbours(u):
    return jnp.roll(u, 1, 0) + jnp.roll(u, -1, 0) + jnp.roll(u, 1, 1) + jnp.roll(u, -1, 1)


@jax.jit
def smooth(data):
    def unfinished(state):
        return state["iteration"] < ROUNDS

    def sweep(state):
        u = (data + STIFFNESS * neighbours(state["u"])) / (1 + 4 * STIFFNESS)
        iteration = state["iteration"] + 1
        jax.debug.callback(progress, iteration, ROUNDS)
        return {"u": u, "iteration": iteration}

    return jax.lax.while_loop(unfinished, sweep, {"u": data, "iteration": 0})["u"]


def ensemble():
    rng = np.random.default_rng(0)
    y, x = np.mgrid[:SIZE, :SIZE] * 2 * np.pi / SIZE
    return (np.sin(x) * np.cos(y) + rng.normal(size=(MEMBERS, SIZE, SIZE))).astype("float32")


def main():
    members = [smooth(member) for member in ensemble()]
    total = members[0]
    for member in members[1:]:
        total = total + member
    print("peak of the mean", np.asarray(total).max() / MEMBERS)


if __name__ == "__main__":
    main()
