# /// script
# requires-python = "==3.11.*"
# dependencies = ["jax==0.4.31", "jaxlib==0.4.31", "numpy==2.4.6", "scipy==1.17.1"]
# ///
"""Evaluate an ensemble of recurrent forecasters: members on one mesh axis, series on the other."""
import os

os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=4"

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental.shard_map import shard_map
from jax.sharding import Mesh, PartitionSpec as P

MEMBERS, SERIES, LENGTH, HIDDEN = 4, 8, 24, 16
mesh = Mesh(np.array(jax.devices()).reshape(2, 2), ("member", "series"))


def standardise(x):
    mean, std = x.mean(-1, keepdims=True), x.std(-1, keepdims=True) + 1e-6
    return jnp.clip((x - mean) / std, -4, 4), mean, std


def forecast(w, xs):
    """One-step-ahead predictions of one member for all series."""

    def cell(h, x):
        gate = jax.nn.sigmoid(h @ w["gate"] + x[:, None] * w["in"])
        h = gate * h + (1 - gate) * jnp.tanh(h @ w["rec"] + x[:, None] * w["in"])
        return h, h @ w["out"]

    return lax.scan(cell, jnp.zeros((SERIES, HIDDEN)), xs.T)[1].T


def local_members(weights, xs):
    return jax.vmap(forecast, in_axes=(0, None))(weights, xs)


def crps(samples, target):
    spread = jnp.abs(samples[:, None] - samples[None]).mean((0, 1))
    return jnp.mean(jnp.abs(samples - target).mean(0) - 0.5 * spread)


@jax.jit
def evaluate(weights, data):
    detrended = data - jnp.linspace(0, 1, LENGTH) * (data[:, -1:] - data[:, :1])
    xs, mean, std = standardise(detrended)
    run = shard_map(local_members, mesh, in_specs=(P("member"), P()), out_specs=P("member"),
                    check_rep=False, auto=frozenset({"series"}))
    preds = (run(weights, xs) * std + mean)[..., :-1]
    target = detrended[:, 1:]
    centre, width = preds.mean(0), preds.std(0) + 1e-3
    return dict(
        rmse=jnp.sqrt(jnp.mean((centre - target) ** 2)),
        nll=-jax.scipy.stats.norm.logpdf(target, centre, width).mean(),
        coverage=jnp.mean(jnp.abs(target - centre) < 2 * width),
        crps=crps(preds, target),
    )


def main():
    rng = np.random.default_rng(0)
    shapes = {"gate": (HIDDEN, HIDDEN), "rec": (HIDDEN, HIDDEN), "in": (HIDDEN,), "out": (HIDDEN,)}
    weights = {k: (0.3 * rng.standard_normal((MEMBERS, *s))).astype(np.float32) for k, s in shapes.items()}
    data = rng.standard_normal((SERIES, LENGTH)).cumsum(-1).astype(np.float32)
    print({k: float(v) for k, v in evaluate(weights, data).items()})


if __name__ == "__main__":
    main()
