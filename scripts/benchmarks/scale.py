"""How cost grows: with a model's depth, a program's length, its parameters, and the number of workers."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.corpus import cases
from benchmarks.watch import shrink, watch

IMPORTS = "import jax\nimport jax.numpy as jnp\nimport numpy as np\n"
FAILURE = "jnp.dot(jnp.ones(2), jnp.ones(2), precision='TF32_TF32_F32')\n"
LOOP = """
step = jax.jit(lambda w, x: w - 0.01 * jax.grad(lambda w: (jnp.tanh(x @ w) ** 2).mean())(w))
w, x = jnp.ones((64, 64)), jnp.ones((32, 64))
for _ in range({}):
    w = step(w, x)
"""
EAGER = "x = jnp.ones(64)\nfor _ in range(1250):\n    x = jnp.tanh(x * 2 + 1) - x\n"
WEIGHTS = """
weights = jax.block_until_ready([jnp.full((8192, 8192), i + 1.0) for i in range(8)])
@jax.jit
def model(weights, x):
    for w in weights:
        x = jnp.tanh(x @ w)
    return jax.lax.erf(x)
model(weights, jnp.ones((4, 8192)))
"""
ARGUMENT = """
x = jnp.ones((16384, 16384)).at[7, 7].set(-1)
assert not jnp.isnan(jax.jit(lambda x: jnp.log(x[:64] * 2).sum())(x)), "the loss is nan"
"""
LAYERS = "HEADS, VOCAB, BATCH, LENGTH = 32,"


def measure(jobs: int, names: tuple[str, ...]) -> Iterator[tuple[str, dict[str, Any]]]:
    by_name = {case.name: case for case in cases()}
    model, traced = by_name["transformer-train-step"], by_name["compile-time-solve-leak"]
    text = (model.folder / "failing.py").read_text()
    assert LAYERS in text
    erf = {**model.env, "STANDIN": "metal-legalize"}
    programs = {
        **{
            f"{n} layers": (text.replace(LAYERS, LAYERS.replace("32", str(n))), model.env)
            for n in (32, 320, 490)
        },
        "10,000 steps": (IMPORTS + LOOP.format(10_000) + FAILURE, model.env),
        "100,000 steps": (IMPORTS + LOOP.format(100_000) + FAILURE, model.env),
        "5,000 eager operations": (IMPORTS + EAGER + FAILURE, model.env),
        "2 GB of parameters": (IMPORTS + WEIGHTS, erf),
        "a NaN in a 1 GB argument": (IMPORTS + ARGUMENT, erf),
    }
    for name, (program, env) in programs.items():
        if not names or name in names:
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "failing.py").write_text(program)
                yield name, _row(Path(folder), model.python, env, jobs)
    for count in (1, 2):
        if not names or f"source route, --jobs {count}" in names:
            yield f"source route, --jobs {count}", _row(traced.folder, traced.python, traced.env, count)


def _row(folder: Path, python: Path, env: dict[str, str], jobs: int) -> dict[str, Any]:
    plain = watch([python, "failing.py"], folder, env)
    with tempfile.TemporaryDirectory() as scratch:
        seen, result = shrink(folder, python, env, jobs, Path(scratch, "out"), ["--no-explain"])
    return {
        "equations": result["before"]["equations"],
        "plain s": round(plain.seconds, 1),
        "observing s": round(result["stats"]["observe"]["seconds"], 1),
        "jaxshrink s": round(seen.seconds, 1),
        "checks": result["checks"],
        "plain MB": plain.largest_memory >> 20,
        "largest process MB": seen.largest_memory >> 20,
        "driver MB": seen.own_memory >> 20,
        "disk MB": round(seen.disk / 2**20, 1),
    }
