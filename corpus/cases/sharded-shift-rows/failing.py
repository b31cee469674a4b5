# /// script
# requires-python = "==3.11.*"
# dependencies = ["jax==0.10.2", "jaxlib==0.10.2", "numpy==2.4.6", "scipy==1.17.1"]
# ///
"""One step of an autoregressive sensor forecaster whose history is split over devices."""
import os

os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=4"

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

WINDOW, SENSORS, HIDDEN = 32, 12, 24


def init(rng):
    def w(*shape):
        return jnp.asarray(rng.normal(size=shape) / np.sqrt(shape[0]), jnp.float32)

    return {"inp": w(SENSORS, HIDDEN), "query": w(HIDDEN), "out": w(HIDDEN, SENSORS),
            "layers": [{"a": w(HIDDEN, HIDDEN), "b": w(HIDDEN, HIDDEN)} for _ in range(3)],
            "offset": w(SENSORS), "gain": 1 + 0.1 * w(SENSORS)}


def layer_norm(x):
    centred = x - x.mean(-1, keepdims=True)
    return centred / jnp.sqrt((centred ** 2).mean(-1, keepdims=True) + 1e-5)


def calibrate(params, raw):
    value = (raw - params["offset"]) * params["gain"]
    return jnp.sign(value) * jnp.log1p(jnp.abs(value))


def push(history, reading):
    history = history.at[:-1].set(history[1:])
    return history.at[-1].set(reading)


def forecast(params, history):
    h = jnp.tanh(history @ params["inp"])
    for layer in params["layers"]:
        n = layer_norm(h)
        h = h + jax.nn.gelu(n @ layer["a"]) * jax.nn.sigmoid(n @ layer["b"])
    age = jnp.arange(WINDOW, 0, -1) / WINDOW
    weights = jax.nn.softmax(0.3 * (h @ params["query"]) - age)
    return (weights @ h) @ params["out"]


def step(params, history, raw):
    before = forecast(params, history)
    reading = calibrate(params, raw)
    surprise = jnp.tanh(reading - before)
    history = push(history, reading - 0.1 * surprise)
    return forecast(params, history) + 0.05 * surprise


def main():
    rng = np.random.default_rng(5)
    params = init(rng)
    history = rng.normal(size=(WINDOW, SENSORS)).astype(np.float32)
    raw = rng.normal(size=SENSORS).astype(np.float32)

    mesh = Mesh(np.array(jax.devices()), ("time",))
    spread = jax.device_put(history, NamedSharding(mesh, PartitionSpec("time", None)))
    got = jax.jit(step)(params, spread, raw)
    with jax.disable_jit():
        want = step(params, jnp.asarray(history), raw)
    np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-4)


if __name__ == "__main__":
    main()
