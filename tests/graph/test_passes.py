"""The passes and the printer on generated programs, with JAX in this process."""

import contextlib
import functools
import random

import jax
import numpy as np
import pytest
from generated import bodies, shapes, source
from harness import IMPORTS
from hypothesis import HealthCheck, Phase, given, seed, settings

from jaxshrink import graph
from jaxshrink.emit import JaxApi, LastLine, emit
from jaxshrink.graph.loops import surely_ends, with_stopped_loops
from jaxshrink.graph.simplicity import simplicity
from jaxshrink.graph.sizes import free_sizes, with_sizes
from jaxshrink.graph.starts import flattened, parts
from jaxshrink.graph.surgery import removed
from jaxshrink.probe.capture import (
    dialect,  # noqa: F401  (dialect fills the table of rules)
    origins,
)
from jaxshrink.probe.capture.blocks import Capture
from jaxshrink.probe.capture.encode import Encoder
from jaxshrink.probe.check import jobs, release
from jaxshrink.program.decode import decode_program, decode_type
from jaxshrink.program.edits import settled
from jaxshrink.search import Search

PASSES = [*graph.STRUCTURE, *graph.WIRING, *graph.VALUES, *graph.COARSE_SIZES, *graph.TYPES, *graph.DETAILS]
quick = functools.partial(
    settings, deadline=None, database=None, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
)


@pytest.fixture(autouse=True, scope="module")
def strict():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAXSHRINK_STRICT", "1")
        yield


@functools.cache
def this_release():
    return JaxApi.described(tuple(jax.__version_info__), release.describe()["names"])


def captured(function, arguments, folder):
    encoder = Encoder(str(folder), 1 << 20)
    capture = Capture(encoder, "cpu")
    main = capture.block(jax.make_jaxpr(function)(*arguments), (), origins.Provenance(), 0)
    plain = {"main": main, "types": encoder.types, "variables": capture.variables, "homes": capture.homes}
    plain |= {"origins": list(capture.origins), "input_shardings": [], "output_shardings": [], "donated": []}
    return flattened(decode_program(plain | {"config": {}, "flags": {}, "exported": False}))


def original(text, folder):
    exec(IMPORTS + text, names := {})
    return captured(names["model"], names["arguments"], folder), names["model"], names["arguments"]


def handed_over(program, ending=LastLine.HAND_OVER, note=None):
    found = []
    exec(
        emit(program, this_release(), ending).text,
        {"probe": lambda *given: found.extend(given), "note": note},
    )
    return found[0], found[1:]


def inferred(program):
    job = jobs.Types(10, "")
    answer = job(*handed_over(program, LastLine.NOTE, job.note))
    return {number: decode_type(answer["types"][index]) for number, index in answer["variables"]}


def settle(program):
    """A pass that changes types leaves it to JAX to infer the others, or to refuse."""
    with contextlib.suppress(TypeError, ValueError, IndexError):
        return settled(program, inferred)


@seed(1)
@quick(max_examples=12)
@given(bodies, shapes)
def test_a_printed_program_gives_the_same_numbers(tmp_path_factory, body, shape):
    program, model, arguments = original(source(body, shape), tmp_path_factory.mktemp("values"))
    function, _ = handed_over(program)
    used = [arguments[i] for i in range(2) if any(var.id == i for var in program.main.inputs)]
    np.testing.assert_allclose(function(*used), jax.jit(model)(*arguments), rtol=1e-4, atol=1e-4)


@seed(2)
@quick(max_examples=10)
@given(bodies, shapes)
def test_every_pass_leaves_a_program_that_traces_to_its_own_types(tmp_path_factory, body, shape):
    program, *_ = original(source(body, shape), tmp_path_factory.mktemp("values"))
    chance = random.Random(0)

    def traces(candidate):
        types = inferred(candidate)
        assert all(types.get(var.id, var.type) == var.type for var in candidate.main.definitions())

    class Enough(OSError):  # the one kind of exception that a search always lets through
        pass

    for part in parts(program, "sort"):
        traces(part)
    for step in PASSES:
        left = iter(range(3))

        def fails(candidate, left=left):
            if next(left, None) is None:
                raise Enough
            traces(candidate)
            return candidate if chance.random() < 0.2 else None

        with contextlib.suppress(Enough):
            Search(program, key=simplicity, fails=fails, settle=settle).run(step)


@pytest.mark.parametrize(
    "expression",
    [
        "x.reshape(4, 6, 10).transpose(2, 0, 1).reshape(10, 24) @ y",
        "jnp.concatenate([x[3:], x[:3]]) + y",
        "jnp.pad(x, ((2, 1), (0, 0))).sum(0) + y[0]",
        "lax.scan(lambda c, row: (c + row, c), y[0], x)[1] * y",
        "x[jnp.argmax(y, 0)].at[5].add(y[0])",
        "lax.conv(x[None, None], y[None, None, :3, :3], (1, 1), 'VALID')",
        "lax.reduce_window(x, 0.0, lax.add, (3, 3), (1, 1), 'VALID')",
        "jnp.fft.irfft(jnp.fft.rfft(x)) + y",
        "jnp.linalg.cholesky(x.T @ y)",
    ],
)
def test_linked_sizes_shrink_together(expression, tmp_path):
    program, *_ = original(source([expression], (24, 10)), tmp_path)
    smaller = settle(with_sizes(program, [(i, min(size, 4)) for i, size in enumerate(free_sizes(program))]))
    assert smaller is not None
    assert smaller.largest_array <= program.largest_array // 3


@pytest.mark.parametrize(
    "nest",
    [
        "lax.switch(y.argmax(), [{0}, {0}, {0}], x)",
        "lax.cond(y[0, 0] > 0, {0}, lambda x: lax.cond(y[0, 1] > 0, {0}, {0}, x), x)",
        "lax.while_loop(lambda x: x.sum() < 9, {0}, x)",
        "lax.scan(lambda x, _: (({0})(x), None), x, y)[0]",
    ],
)
def test_any_one_equation_can_be_removed_from_any_block(nest, tmp_path):
    program, *_ = original(source([nest.format("lambda x: jnp.sin(x).sum(0) + x")], (3, 2)), tmp_path)
    for equation in (equation for equation in program.equations if not equation.blocks):
        shorter = removed(program, [equation])
        assert len(shorter.equations) == len(program.equations) - 1
        types = inferred(shorter)
        assert all(types.get(var.id, var.type) == var.type for var in shorter.main.definitions())


def test_a_stopped_loop_is_known_to_end(tmp_path):
    program, *_ = original(source(["lax.while_loop(lambda x: x.sum() < 9, jnp.sin, x)"], (3, 2)), tmp_path)
    assert not surely_ends(program)
    assert surely_ends(with_stopped_loops(program, keep_conditions=True))
    assert surely_ends(with_stopped_loops(program, keep_conditions=False))
