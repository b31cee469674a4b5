"""A training loop with Adam and donated arguments, whose steps take about 10 ms. It prints what they cost.

python training_loop.py LAYERS WIDTH BATCH STEPS
"""

import json
import resource
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np

LAYERS, WIDTH, BATCH, STEPS = map(int, sys.argv[1:])


def loss(layers, x):
    hidden = x
    for weights, bias in layers:
        hidden = jnp.tanh(hidden @ weights + bias)
    return ((hidden - x) ** 2).mean()


def step(state, x):
    layers, mean, square = state
    value, gradient = jax.value_and_grad(loss)(layers, x)
    mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, gradient)
    square = jax.tree.map(lambda s, g: 0.99 * s + 0.01 * g * g, square, gradient)
    layers = jax.tree.map(lambda p, m, s: p - 1e-4 * m / (jnp.sqrt(s) + 1e-8), layers, mean, square)
    return (layers, mean, square), value


def megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


random = np.random.default_rng(0)
batches = random.standard_normal((8, BATCH, WIDTH), np.float32)
weights = random.standard_normal((LAYERS, WIDTH, WIDTH), np.float32) / WIDTH**0.5
layers = [(w, np.zeros(WIDTH, np.float32)) for w in weights]
state = jax.tree.map(jnp.array, (layers, *[jax.tree.map(np.zeros_like, layers)] * 2))
compiled = jax.jit(step, donate_argnums=0)
state, _ = jax.block_until_ready(compiled(state, batches[0]))

clocks = {"ms": time.perf_counter, "cpu_ms": time.process_time, "python_ms": time.thread_time}
started = {name: clock() for name, clock in clocks.items()}
for number in range(STEPS):
    state, value = compiled(state, batches[number % 8])
    float(value)
    if number == STEPS // 2:
        halfway = megabytes()
cost = {name: 1e3 * (clock() - started[name]) / STEPS for name, clock in clocks.items()}
print(json.dumps({**cost, "growth": megabytes() - halfway}))
