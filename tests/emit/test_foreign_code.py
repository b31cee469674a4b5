"""Whole runs on kernels, on other packages' primitives, and on what cannot be printed."""

import shutil
from importlib.metadata import version

import pytest
from harness import CASES
from packaging.version import Version

pytestmark = pytest.mark.skipif(Version(version("jax")) < Version("0.12.2"), reason="uses the newest API")

PRIMITIVE = """
from jax.extend.core import Primitive
from jax.interpreters import mlir

scale_p = Primitive("scale")
scale_p.def_abstract_eval(lambda x, factor: x)

def lower(context, x, factor):
    if factor == 3:
        raise NotImplementedError("cannot scale by three")
    return mlir.lower_fun(lambda x: x * factor, multiple_results=False)(context, x)

mlir.register_lowering(scale_p, lower)
"""
FOREIGN_CALL = """
import jax

def fused(x):
    return jax.ffi.ffi_call("acme_fused", jax.ShapeDtypeStruct(x.shape, x.dtype))(x)
"""


@pytest.fixture
def with_acme(project, tmp_path):
    """The project, with a package installed that has a primitive and a foreign call."""
    (packages := tmp_path / "site-packages").mkdir()
    (packages / "acme.py").write_text(PRIMITIVE + FOREIGN_CALL)
    project.env["PYTHONPATH"] = str(packages)
    return project


def test_reduces_a_kernel_that_cannot_be_lowered_for_tpu_to_its_one_operation(project):
    shutil.copy(CASES / "pallas-tpu-cumsum" / "failing.py", project.folder)
    ran = project.shrink()
    assert set(ran.result["primitives"]) <= {"pallas_call", "get", "cumsum", "swap"}
    assert ran.result["after"]["elements"] == 1
    assert 'platforms=["tpu"]' in ran.code and "grid" not in ran.code and "pltpu" not in ran.code
    assert "Pallas TPU lowering" in project.run_repro().stderr


def test_keeps_an_interpreted_kernel_and_its_grid_when_the_failure_needs_them(project):
    project.write("""
        from jax.experimental import pallas as pl

        def kernel(x, y, out):
            out[...] = jnp.tanh(x[...] * y[...]) + lax.erf(y[...]) * pl.program_id(0)

        rows = pl.BlockSpec((4, 6), lambda i: (i, 0))
        x = jnp.ones((16, 6))
        call = pl.pallas_call(kernel, x, grid=(4,), in_specs=[rows, rows], out_specs=rows, interpret=True)
        jax.jit(call)(x, x)
    """)
    ran = project.plant("while", "tanh").shrink()
    assert "interpret=True" in ran.code and "lax.tanh" in ran.code and "erf" not in ran.code
    assert ran.result["after"]["elements"] <= 2


def test_imports_the_package_whose_primitive_fails(with_acme):
    ran = with_acme.write("""
        import acme
        jax.jit(lambda x: acme.scale_p.bind(jnp.tanh(x), factor=3).sum())(np.ones((5, 4)))
    """).shrink()
    assert ran.result["primitives"] == ["acme.scale"]
    assert "import acme" in ran.code and "acme.scale_p.bind(" in ran.code and "factor=3" in ran.code


def test_drops_a_package_whose_primitive_is_not_needed(with_acme):
    ran = with_acme.write("""
        import acme
        f = jax.jit(lambda x: jnp.dot(acme.scale_p.bind(x, factor=2), x, precision="TF32_TF32_F32"))
        f(np.ones((4, 4)))
    """).shrink()
    assert ran.result["primitives"] == ["dot_general"]
    assert "acme" not in ran.code


def test_prints_a_foreign_call_and_drops_the_import_that_it_does_not_need(with_acme):
    ran = with_acme.write("""
        import acme
        jax.jit(lambda x: acme.fused(jnp.tanh(x)).sum())(np.ones((5, 4))).block_until_ready()
    """).shrink()
    assert ran.result["primitives"] == ["ffi_call"]
    assert 'ffi_call("acme_fused"' in ran.code and "import acme" not in ran.code


def test_names_what_it_cannot_print_and_goes_on_by_another_route(project):
    call = "jax.jit(lambda x: scale_p.bind(x, factor=3))(np.ones(4))\n"
    ran = project.write(PRIMITIVE + call).shrink()
    assert any("Cannot print" in note and "scale" in note for note in ran.result["notes"])
    assert ran.result["route"] == "source"
    assert "cannot scale by three" in project.run_repro().stderr
