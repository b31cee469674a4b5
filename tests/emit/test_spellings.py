"""What a maintainer reads for each kind of operation."""

import json
import re
from dataclasses import replace

import jax
import jax.extend.random
import jax.numpy as jnp
import numpy as np
import pytest
from comparison import EVERYDAY, differences, recordings, release
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental import sparse

from jaxshrink.jaxpr.emit import LastLine, Unprintable, emit
from jaxshrink.jaxpr.graph.surgery import changed
from jaxshrink.jaxpr.program import Built, Dtype, Named, Style
from jaxshrink.jaxpr.program.decode import decode_program
from jaxshrink.jaxpr.program.model import Home
from jaxshrink.probe.capture.encode import Encoder
from jaxshrink.probe.transform.capture import KeepingCapture
from jaxshrink.probe.transform.keeping import keeping_all

VECTOR, MATRIX = np.zeros(4, np.float32), np.zeros((4, 4), np.float32)


def printed(function, *arguments, style=EVERYDAY, exact=()):
    (recording,) = recordings(lambda: jax.jit(function).lower(*arguments), lowers=False)
    program = replace(recording.program, style=style, exact=frozenset(exact))
    return emit(program, release(), LastLine.CALL).text


def pool(x):
    return lax.reduce_window(x, -np.inf, lax.max, (2, 2), (2, 2), "VALID")


@pytest.mark.parametrize(
    ("function", "spelling"),
    [
        (lambda x: lax.mul(lax.add(x, x), x), "(x + x) * x"),
        (lambda x: lax.sub(x, lax.sub(x, x)), "x - (x - x)"),
        (lambda x: lax.transpose(x, (1, 0)), "x.T"),
        (lambda x: lax.slice(x, (1, 0), (4, 4)), "x[1:]"),
        (lambda x: lax.dot(x, x), "x @ x"),
        (lambda x: lax.dot(x.astype("bfloat16"), x.astype("float16")), "lax.dot("),
        (lambda x: lax.dot(x, x, precision="highest"), 'lax.dot(x, x, precision="highest")'),
        (lambda x: jnp.sum(x, 1), "x.sum(1)"),
        (lambda x: lax.convert_element_type(x, jnp.bfloat16), "x.astype(jnp.bfloat16)"),
        (lambda x: lax.cumsum(x, 1), "lax.cumsum(x, axis=1)"),
        (lambda x: lax.sort(x, 0), "lax.sort(x, dimension=0)"),
        (lambda x: jax.grad(lambda y: pool(y).sum())(x), "jax.vjp(lambda image: lax.reduce_window(image,"),
        (lambda x: x.at[np.array([1, 2])].apply(lax.sin), "lax.scatter_apply("),
        (lambda x: sparse.BCOO.fromdense(x, nse=3) @ x, "sparse.bcoo_dot_general(sparse.BCOO(("),
        (lambda x: sparse.BCSR.fromdense(x, nse=3) @ x, "sparse.bcsr_dot_general(sparse.BCSR(("),
        (lambda x: sparse.todense(sparse.CSR.fromdense(x, nse=3)), "shape=(4, 4)).todense()"),
        (lambda x: jax.random.loggamma(jax.random.key(0), x), "jax.random.loggamma"),
        (lambda x: jax.device_put(x, jax.devices()[0]), 'jax.device_put(x, jax.devices("cpu")[0])'),
        (lambda x: jax.extend.random.threefry_2x32(np.uint32([1, 2]), x.view("uint32")), "threefry_2x32("),
    ],
)
def test_prints_the_everyday_spelling(function, spelling):
    assert spelling in printed(function, MATRIX)


def test_one_operation_is_one_line_with_only_the_imports_that_it_needs():
    assert printed(lax.erf, VECTOR) == (
        "import jax\nimport numpy as np\nfrom jax import lax\n\njax.jit(lax.erf)(np.zeros(4, np.float32))\n"
    )


def test_the_exact_form_binds_the_primitive_with_all_its_parameters():
    text = printed(lambda x: lax.cumsum(x, 1), MATRIX, style=Style.PLAIN, exact=["cumsum"])
    assert "lax.cumsum_p.bind(x, axis=1, reverse=False" in text


def test_a_callback_gets_a_stand_in_with_its_types_and_ordering():
    def function(x):
        return jax.experimental.io_callback(np.sort, jax.ShapeDtypeStruct((4,), np.float32), x, ordered=True)

    assert (
        "io_callback(lambda *_: np.zeros((4,), np.float32), jax.ShapeDtypeStruct((4,), np.float32), x, "
        "ordered=True)"
    ) in printed(function, VECTOR)


def test_a_kernel_reads_a_reference_before_it_overwrites_it():
    def kernel(x, out):
        old = out[0]
        out[0] = x[1]
        out[1] = old

    call = pl.pallas_call(kernel, jax.ShapeDtypeStruct((4, 4), np.float32), interpret=True)
    text = printed(call, MATRIX)
    assert re.search(r"def kernel\((.), (.)\):\s+(.) = \2\[0\]\s+\2\[0\] = \1\[1\]\s+\2\[1\] = \3\n", text)
    assert "interpret=True" in text


@pytest.mark.skipif(jax.__version_info__ < (0, 4, 30), reason="jax.export is newer")
def test_an_export_for_another_platform_is_repeated_in_a_new_process(project):
    project.write("""
        from jax import export
        export.export(jax.jit(lambda x: lax.linalg.schur(x + 1)), platforms=["tpu"])(np.eye(3))
    """)
    ran = project.shrink()
    assert (ran.result["route"], ran.result["primitives"]) == ("graph", ["schur"])


@pytest.mark.parametrize(
    ("params", "home"),
    [
        ({}, "os:system"),
        ({}, "jax.lax:sin_p.bind(1) or jax.lax.sin_p"),
        ({}, "jax; print(1):sin_p"),
        ({"mode": Named("builtins:exec")}, "jax.lax:sin_p"),
        ({"mode": Named("jax._src.config:os.system")}, "jax.lax:sin_p"),
        ({"mode": Built("subprocess:Popen", (("", "true"),))}, "jax.lax:sin_p"),
        ({"mode": Built("numpy:load", (("", "file"),))}, "jax.lax:sin_p"),
    ],
)
def test_a_name_from_a_recording_never_becomes_other_code(params, home):
    (recording,) = recordings(lambda: jax.jit(lax.sin).lower(VECTOR), lowers=False)
    main = recording.program.main
    main = replace(main, equations=(replace(main.equations[0], params=params),))
    homes = {"sin": Home(home, False)}
    program = replace(recording.program, main=main, homes=homes, exact=frozenset(homes))
    with pytest.raises(Unprintable):
        emit(program, release(), LastLine.CALL)


def test_a_dtype_from_a_recording_leads_to_no_other_name():
    (recording,) = recordings(lambda: jax.jit(lambda x: x.astype("int8")).lower(VECTOR), lowers=False)
    (cast,) = recording.program.equations
    program = changed(recording.program, {cast.id: {"new_dtype": Dtype("float32.__init__.__globals__")}})
    with pytest.raises(Unprintable):
        emit(program, release(), LastLine.CALL)


def test_a_constant_keeps_the_sign_of_its_nans():
    assert "[np.nan, -np.nan, 1.0, 0.0]" in printed(lambda x: x + np.float32([np.nan, -np.nan, 1, 0]), VECTOR)


def test_an_index_before_the_start_is_wrapped_around_only_once():
    function = jax.jit(lambda x, start: lax.dynamic_slice(x, [start], [1]))
    (recording,) = recordings(lambda: function(np.arange(5, dtype=np.float32), np.int32(-6)))
    assert differences(recording) == {}


def test_a_value_gets_no_name_only_to_be_returned():
    assert "    return lax.erf(x)\n" in printed(lax.erf, VECTOR, style=Style.PLAIN)


def test_a_scalar_that_one_branch_uses_once_is_written_there():
    style = Style.FOLD | Style.SCALARS | Style.EAGER
    text = printed(lambda x: lax.cond(True, lambda: lax.sin(x), lambda: 0.5), np.float32(0), style=style)
    assert "lambda: lax.sin(0.0)" in text and "x = " not in text


def with_its_transformations(function):
    with keeping_all():
        plain = KeepingCapture(Encoder()).whole(jax.make_jaxpr(function)())
    return decode_program(json.loads(json.dumps({**plain, "config": {}, "flags": {}})))


def test_a_rule_that_reads_nothing_names_no_parameter():
    zero = jax.custom_derivatives.SymbolicZero(jax.core.ShapedArray((), np.float32))
    function = jax.custom_jvp(lambda x: x)
    function.defjvp(lambda *_: (np.float32(1), zero), symbolic_zeros=True)
    program = with_its_transformations(lambda: jax.grad(function)(jnp.float32(1)))
    text = emit(program, release(), LastLine.CALL).text
    assert "def rule(*_):" in text
    exec(text, {})


def test_a_policy_from_a_recording_leads_to_no_other_function():
    program = with_its_transformations(lambda: jax.grad(jax.checkpoint(lax.sin))(jnp.float32(1)))
    (remat,) = program.walk("remat")
    program = changed(program, {remat.id: {"policy": "dots_saveable.__globals__.clear"}})
    with pytest.raises(Unprintable):
        emit(program, release(), LastLine.CALL)
