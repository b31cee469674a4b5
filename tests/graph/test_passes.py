"""The passes and the printer on generated programs, with JAX in this process."""

import contextlib
import functools
import json
import os
import random
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest
from comparison import recordings
from every_pass import all_passes, passes_in, reduced, with_transformations
from generated import bodies, shapes, source
from harness import IMPORTS, ROOT
from hypothesis import HealthCheck, Phase, given, seed, settings
from inference import settler

from jaxshrink.jaxpr import graph
from jaxshrink.jaxpr.emit import JaxApi, LastLine, emit
from jaxshrink.jaxpr.graph.loops import surely_ends, with_stopped_loops
from jaxshrink.jaxpr.graph.simplicity import simplicity
from jaxshrink.jaxpr.graph.sizes import free_sizes, with_sizes
from jaxshrink.jaxpr.graph.starts import flattened, parts
from jaxshrink.jaxpr.graph.surgery import changed, rebuilt, removed
from jaxshrink.jaxpr.program import Data
from jaxshrink.jaxpr.program.decode import decode_program, decode_type
from jaxshrink.jaxpr.program.edits import settled, with_values
from jaxshrink.probe.capture import (
    dialect,  # noqa: F401  (dialect fills the table of rules)
    origins,
)
from jaxshrink.probe.capture.blocks import Capture
from jaxshrink.probe.capture.encode import Encoder
from jaxshrink.probe.check import jobs, release
from jaxshrink.search import Search
from jaxshrink.symptoms.bench.misuses import mixes_varying_axes, no_misuse_beyond, results_are_split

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
    exec(f"{IMPORTS}from jax.experimental import sparse\n{text}", names := {})
    return captured(names["model"], names["arguments"], folder), names["model"], names["arguments"]


def handed_over(program, ending=LastLine.HAND_OVER, note=None):
    found = []
    exec(
        emit(program, this_release(), ending).text,
        {"probe": lambda *given: found.extend(given), "note": note},
    )
    return found[0], found[1:]


def inferred(program):
    job = jobs.Job("types", 10, "")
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
@quick(max_examples=6)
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
    for step in all_passes():
        left = iter(range(3))

        def fails(candidate, left=left):
            if next(left, None) is None:
                raise Enough
            traces(candidate)
            return candidate if chance.random() < 0.2 else None

        with contextlib.suppress(Enough):
            Search(program, key=simplicity, fails=fails, settle=settle).run(step)


def answer_of(script):
    """What a script of this folder prints, in a process of its own that has eight devices."""
    env = {**os.environ, "XLA_FLAGS": "--xla_force_host_platform_device_count=8"}
    env["PYTHONPATH"] = os.pathsep.join([str(ROOT / "scripts"), str(ROOT / "tests")])
    command = [sys.executable, Path(__file__).with_name(script)]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_collective_or_callback_shrinks_with_its_mesh_operands_and_results():
    # Equations, devices, the operands and results of the one that fails, and the largest array.
    assert answer_of("small_collectives.py") == {
        "psum": [2, 2, 1, 1, 2],
        "all_gather": [2, 2, 1, 1, 2],
        "all_to_all": [2, 2, 1, 1, 4],
        "ragged_all_to_all": [2, 2, 6, 1, 4],
        "io_callback": [2, 2, 0, 1, 2],
    }


def test_an_index_into_a_reference_never_becomes_a_float(tmp_path):
    def model(x, i):
        return jax.new_ref(x)[i]

    program = captured(model, (np.ones(2, np.float16), np.int32(0)), tmp_path)
    assert list(graph.dtypes.plainer_dtypes(program)) == [{"float16": "float32"}]


def test_a_ragged_exchange_keeps_the_axis_that_its_offsets_count_along():
    def local(x, i):
        return jax.lax.ragged_all_to_all(x, x, i, i, i, i, axis_name="d")

    mesh = jax.sharding.Mesh(jax.devices()[:1], ("d",))
    model = jax.shard_map(local, mesh=mesh, in_specs=jax.P(), out_specs=jax.P(), check_vma=False)
    arguments = np.ones((1, 1), np.float32), np.zeros(1, np.int32)
    (recording,) = recordings(lambda: jax.jit(model).lower(*arguments), lowers=False)
    (equation,) = reduced(flattened(recording.program), [graph.axes.drop_axes], settler()).walk(
        "ragged_all_to_all"
    )
    assert equation.operands[0].type.shape == (1,)


def test_every_pass_is_in_a_list_that_a_search_runs():
    listed = passes_in([value for name, value in vars(graph).items() if name.isupper()])
    assert [step.name for step in all_passes() if step not in listed] == []


def test_each_pass_makes_candidates_that_jax_accepts_also_with_meshes_and_kernels():
    """If a new pass has none, add a program that it can work on to `RARITIES` in generated.py."""
    counts = answer_of("every_pass.py")
    idle = [step.name for step in all_passes() if not any(row[step.name] for row in counts.values())]
    assert idle == []
    for family in ("meshes", "kernels", "transformed"):
        assert all(counts[family][name] for name in ("remove_equations", "sizes_to_one", "restyle")), family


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
        "sparse.BCOO.fromdense(x, nse=20).sum_duplicates(nse=20).T @ y",
        "sparse.BCSR.fromdense(x, nse=20) @ y.T",
        "sparse.COO.fromdense(x, nse=20).todense() + sparse.CSR.fromdense(x, nse=20) @ y[:10]",
        "(sparse.BCOO.fromdense(x, nse=9) @ sparse.BCOO.fromdense(y.T, nse=9)).todense()",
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


def test_drops_the_axes_that_a_sparse_product_can_do_without(tmp_path):
    program, *_ = original(source(["sparse.BCOO.fromdense(x, nse=3) @ y.T"], (4, 3)), tmp_path)
    smallest = reduced(program, [graph.sizes.sizes_to_one, graph.axes.drop_axes], settle)
    (product,) = smallest.walk("bcoo_dot_general")
    assert product.params["lhs_spinfo"]["shape"] == (1, 1)
    assert product.operands[2].type.shape == (1,)


def test_a_matrix_with_unchecked_indices_shrinks_only_when_they_are_zero(tmp_path):
    matrix = "sparse.BCSR((x[0], np.array({}), np.array({})), shape=(2, 3)) @ y[0]"
    for indices, shape in [(([0, 2, 1], [0, 2, 3]), (2, 3)), (([0, 0, 0], [0, 0, 0]), (1, 1))]:
        program, *_ = original(source([matrix.format(*indices)], (4, 3)), tmp_path)
        (product,) = reduced(program, [graph.sizes.sizes_to_one], settle).walk("bcsr_dot_general")
        assert product.params["lhs_spinfo"]["shape"] == shape


@pytest.mark.parametrize(
    ("expression", "primitive"), [("jnp.argmax(x, 1)", "argmax"), ("jnp.fft.rfft(x)", "fft")]
)
def test_keeps_the_one_axis_that_an_operation_works_along(expression, primitive, tmp_path):
    program, *_ = original(source([expression], (1, 1)), tmp_path)
    (equation,) = reduced(program, [graph.axes.drop_axes], settle).walk(primitive)
    assert equation.operands[0].type.shape == (1,)


def test_a_convolution_gets_the_layout_that_needs_no_words(tmp_path):
    convolution = "lax.conv_general_dilated(x, x, (1,), 'VALID', dimension_numbers=('NWC', 'WIO', 'NWC'))"
    program, *_ = original(source([convolution], (1, 1, 1)), tmp_path)
    (equation,) = reduced(program, [graph.operands.reset_parameters], settle).walk("conv_general_dilated")
    assert {axes for _, axes in equation.params["dimension_numbers"].fields} == {(0, 1, 2)}


def test_numbers_of_32_bits_are_rounded_too(tmp_path):
    program, *_ = original(source(["jnp.log(x)"], (2,)), tmp_path)
    program = with_values(program, [(program.main.inputs[0], Data(np.float32([0, 0.1510923])))])
    rounded = reduced(program, [graph.values.round_values], settle)
    assert "[0.0, 0.2]" in emit(rounded, this_release(), LastLine.CALL).text


def test_a_value_that_a_custom_rule_loses_is_no_input_of_the_derivative_around_it():
    program, _ = with_transformations(
        "f = jax.custom_jvp(lambda x: jnp.sin(jnp.cos(x)))\n"
        "    f.defjvp(lambda p, t: (p[0], t[0]))\n"
        "    return jax.jacfwd(f)(x)"
    )
    (derivative,) = removed(program, program.walk("cos")).walk("jacfwd")
    assert len(derivative.operands) == 1


def test_a_custom_vjp_that_holds_a_constant_keeps_its_rule():
    program, _ = with_transformations(
        "f = jax.custom_vjp(lambda x: x * np.float32([1, 2]))\n"
        "    f.defvjp(lambda x: (f(x), x), lambda x, g: (g * jnp.cos(x),))\n"
        "    return jax.grad(lambda x: f(x).sum())(x)"
    )
    assert program.walk("custom_vjp") and program.walk("cos")


@pytest.mark.parametrize(
    "inner",
    [
        "lax.optimization_barrier((y, jnp.sin(a)))[0]",
        "jax.vmap(lambda b: (0.0, jnp.sin(b)))(a)[0]",
        "jax.vmap(lambda b: (0.0, jnp.sin(b) > 0))(a)[0]",
    ],
)
def test_no_result_stays_only_so_that_another_is_computed(inner):
    _, program = with_transformations(f"return jax.jacrev(lambda a: {inner})(x)")
    passes = [graph.siblings.return_unused_siblings, graph.control.drop_idle_results]
    smaller = reduced(program, passes, settler(), lambda candidate: candidate.walk("sin"))
    assert [len(e.results) for e in smaller.walk("optimization_barrier", "vmap")] == [1]


def test_a_rule_that_calls_its_own_function_is_printed_once():
    program, _ = with_transformations(
        "f = jax.custom_jvp(jnp.exp)\n"
        "    f.defjvp(lambda p, t: (f(*p), 2 * t[0]))\n"
        "    return jax.grad(lambda x: jax.grad(lambda x: (f(x) ** 2).sum())(x).sum())(x)"
    )
    assert len(program.walk("custom_jvp")) == 2
    merged = reduced(program, [graph.transformations.merge_nested_rules], settler())
    assert "custom(" in emit(removed(merged, merged.walk("exp")), this_release(), LastLine.CALL).text
    assert emit(merged, this_release(), LastLine.CALL).text.count("defjvp") == 1
    function, arguments = handed_over(merged)
    assert np.all(function(*arguments) == 8)  # it would be 4 if the rule did not use itself


def test_a_printed_rule_that_returns_symbolic_zeros_says_so():
    """JAX refuses to drop an unused result of a rule that returns them unannounced."""
    program, _ = with_transformations(
        "f = jax.custom_jvp(lambda x: (x, x))\n"
        "    zero = lambda p: jax.custom_derivatives.zero_from_primal(p[0], True)\n"
        "    f.defjvp(lambda p, t: (f(*p), (2 * t[0], zero(p))), True)\n"
        "    return jax.hessian(lambda x: jax.jit(f)(x)[0].sum())(x)"
    )
    plainer = settler()(graph.transformations.without_jacobians(program))
    assert [e.primitive for e in plainer.walk("jacfwd", "jacrev", "jvp", "grad")] == ["grad", "jvp"]
    for form in (program, plainer):
        function, arguments = handed_over(form)
        assert not np.any(function(*arguments))


@pytest.mark.parametrize(
    ("body", "guard"),
    [
        (
            "loop = lambda a: lax.while_loop(lambda c: c.sum() < 0, jnp.sin, a)\n"
            "    return jax.grad(lambda a: lax.stop_gradient(loop(a)).sum())(x)",
            "stop_gradient",
        ),
        ("return jax.vmap(lambda a: (a, jnp.sin(y)), out_axes=(0, None))(x)", "sin"),
    ],
)
def test_a_cut_that_every_release_would_refuse_does_not_keep_what_must_stay(body, guard):
    program, _ = with_transformations(body)
    stays = no_misuse_beyond(program)
    assert all(stay.holds(program) for stay in stays)
    equation = program.walk(guard)[-1]
    cut = rebuilt(
        program, lambda e: [] if e.id == equation.id else [e], {equation.results[0].id: equation.operands[0]}
    )
    assert not all(stay.holds(cut) for stay in stays)


def test_the_mask_of_a_public_function_stays_boolean():
    (program, _) = with_transformations(
        "return jax.nn.logsumexp(jax.jit(jnp.sin)(x), where=jax.jit(jnp.isnan)(y))"
    )
    assert program.walk("public_call") and {"bool": "float32"} not in list(
        graph.dtypes.plainer_dtypes(program)
    )


def test_a_checked_shard_map_keeps_its_results_split_and_is_seen_to_mix_varying_axes():
    mesh, split = "jax.sharding.Mesh(jax.devices()[:1], 'x')", "jax.P('x')"
    mapped = f"jax.shard_map(lambda a: a * y, mesh={mesh}, in_specs={split}, out_specs={split})"
    (program, _) = with_transformations(f"return {mapped}(x)")
    (outer,) = program.walk("shard_map")
    assert results_are_split(program) and not mixes_varying_axes(program)
    uncast = rebuilt(
        program,
        lambda e: [] if e.primitive == "pvary" else [e],
        {e.results[0].id: e.operands[0] for e in program.walk("pvary")},
    )
    assert mixes_varying_axes(uncast)
    whole = replace(outer.params["out_specs"][0], spec=())
    assert not results_are_split(changed(uncast, {outer.id: {"out_specs": (whole,)}}))
