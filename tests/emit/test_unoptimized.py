"""Compiling without optimizations goes through JAX's private functions, so CI tries it on each release."""

import sys
from pathlib import Path

import pytest

from jaxshrink.execute.machines import Host, Machine, Source

# It prints the level at which the compiler was asked for each computation.
PROGRAM = """
import jax, numpy as np
from jax._src import compiler

name = "backend_compile_and_load" if hasattr(compiler, "backend_compile_and_load") else "backend_compile"
real = getattr(compiler, name)

def printing(*given):
    (options,) = (x for x in given if hasattr(x, "executable_build_options"))
    print(options.executable_build_options.debug_options.xla_backend_optimization_level > 0, flush=True)
    return real(*given)

setattr(compiler, name, printing)
assert jax.lax.exp(np.zeros(3)).shape == (3,)
jax.lax.exp(np.zeros(1_000_000))
"""


@pytest.mark.parametrize(("what", "optimized"), [("small operations", "False True"), ("all", "False False")])
def test_a_worker_leaves_unoptimized_what_it_is_told_to(what, optimized, tmp_path):
    with Machine(Host(Path(sys.executable)), tmp_path, 1, lambda: None) as machine:
        machine.unoptimized = what
        outcome = machine.check(Source(PROGRAM, ours=True), 60)
    assert outcome.passed, outcome
    assert outcome.output.split() == optimized.split()
