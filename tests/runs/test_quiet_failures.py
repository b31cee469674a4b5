"""Wrong results, NaNs, hangs, flaky crashes and --check."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxshrink.probe.values.compare import disagreement


def test_a_nan_in_a_gradient_ends_as_the_forward_operations_under_grad(project):
    ran = project.write("""
        def loss(w):
            safe = jnp.where(w > 0, jnp.log(w - 1), 0.0).at[0].get()
            return safe + jnp.sqrt(jnp.sum((w - w) ** 2))
        gradient = jax.jit(jax.grad(loss))(jnp.arange(6.0) * 2)
        assert not jnp.isnan(gradient).any()
    """).shrink()
    assert (ran.result["kind"], ran.result["primitives"]) == ("nan", ["grad", "integer_pow", "sqrt"])
    assert [place["line"] for place in ran.result["origins"]] == [8, 8, 9]
    assert "in the derivative of `jnp.power` on line 8 of failing.py, by infinity times 0" in ran.stderr
    assert any(ran.result["nan_chain"]) and "jax.grad" in ran.code
    assert "AssertionError" in project.run_repro().stderr


def test_the_nan_of_a_late_iteration_is_found_and_not_one_that_where_masks(project):
    ran = project.write("""
        jax.config.update("jax_debug_nans", True)
        def step(x, _):
            masked = jnp.where(x > 100, jnp.sqrt(x - 100), 0.0)
            return x - 1 + masked + 0 * jnp.log(x), None
        jax.jit(lambda x: lax.scan(step, x, None, length=9)[0])(jnp.array([20.0, 5.5, 30.0]))
    """).shrink()
    assert ran.result["primitives"] == ["log"] and "lax.log(-0.5)" in ran.code


def test_a_masked_nan_is_not_blamed_for_another_assertion(project):
    ran = project.write("""
        x = jnp.array([-1.0, 4.0])
        total = jnp.where(x > 0, jnp.sqrt(x), 0.0).sum()
        assert total == 3
    """).shrink()
    assert ran.result["kind"] == "assertion"


def test_no_wrong_result_is_found_in_correct_but_delicate_programs(project):
    ran = project.write("""
        random = np.random.RandomState(0)
        x = jnp.asarray(random.randn(1_000_000), jnp.float32)
        jax.jit(lambda x: (x * 1.1 + 1e3).sum() - 1e9)(x)
        jax.jit(lambda x: jnp.cumsum(x)[-1] + x @ jnp.ones_like(x))(jnp.full(3_000_000, 0.1))
        a = jnp.asarray(random.randn(64, 256), jnp.bfloat16)
        jax.jit(lambda a: (a * 1.1 + 0.3) @ (a.T / 3) - a[:, :64])(a)
        logistic = lambda x, _: (3.99 * x - 3.99 * x * x, x)
        jax.jit(lambda x: lax.scan(logistic, x, None, length=150))(jnp.linspace(0.1, 0.9, 8))
        ties = jnp.asarray(1 + random.rand(200, 8), jnp.float32)
        jax.jit(lambda t: jnp.argmax(t / 3 * 3 - t + t * t / t - t, axis=1))(ties)
    """).shrink("--compare")
    assert ran.status == 3 and "No compiled result disagrees" in ran.stderr
    assert "not checked" not in ran.stderr


def test_an_operation_that_is_always_wrong_is_found_with_a_reference(project):
    """The stand-in for a miscompiling backend is an interpreter whose cosine is a sine."""
    (project.folder / "bad").mkdir()
    (project.folder / "bad" / "sitecustomize.py").write_text(
        "import jax\nfrom jax.interpreters import mlir\n"
        "mlir.register_lowering(jax.lax.cos_p, mlir.lower_fun(jax.lax.sin, multiple_results=False), 'cpu')\n"
    )
    python = project.folder / "bad" / "python"
    python.write_text(f'#!/bin/sh\nPYTHONPATH="{python.parent}" exec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    project.write("""
        x = np.linspace(0, 1, 50, dtype=np.float32)
        np.testing.assert_allclose(jax.jit(lambda x: jnp.cos(x * 2) + 1)(x), np.cos(x * 2) + 1, rtol=1e-3)
    """)
    ran = project.shrink("--reference", sys.executable, python=python)
    assert (ran.result["kind"], ran.result["primitives"]) == ("wrong-result", ["cos"])
    assert "Not equal to tolerance" in project.run_repro(python).stderr
    assert project.run_repro().returncode == 0


@pytest.mark.slow
def test_a_slow_compilation_is_reduced_and_ends_once_it_is_fixed(project):
    project.plant("tanh", how="hang").write("jax.jit(lambda x: jnp.tanh(x + 1).sum())(np.ones(4))")
    ran = project.shrink("--hang-after", 1)
    assert (ran.result["kind"], ran.result["primitives"]) == ("hang", ["tanh"])
    assert "Takes more than 1 s to compile" in ran.stdout
    assert project.run_repro(PLANTED=None).returncode == 0


@pytest.mark.slow
def test_a_crash_at_random_is_reduced_and_its_rate_is_told(project):
    project.plant("tanh", how="crash", rate=0.3).write("""
        for attempt in range(100):
            jax.jit(lambda x: jnp.tanh(x + 1))(np.float32(1))
    """)
    ran = project.shrink()
    assert "tanh" in ran.result["primitives"], ran.stderr
    assert 0.02 < ran.result["rate"] < 0.8 and "It does not fail every time" in ran.report


def test_a_script_that_passes_once_is_tried_again(project):
    project.write("""
        import os
        if not os.path.exists("ran"):
            open("ran", "w")
        else:
            jnp.dot(jnp.ones(2), jnp.ones(2), precision='TF32_TF32_F32')
    """)
    assert project.shrink().result["primitives"] == ["dot_general"]


def test_check_decides_what_fails(project):
    project.write("print(jax.jit(lambda x: jnp.cumsum(jnp.exp(x) * 2) + 1)(np.ones(5)))")
    ran = project.shrink("--check", "grep -q 'lax.exp('")
    assert (ran.result["kind"], ran.result["primitives"]) == ("check", ["exp"])


def test_a_gross_error_is_seen_through_a_sum_of_a_million_terms():
    x = np.full(1_000_000, 1e-6, np.float32)
    jaxpr = jax.make_jaxpr(jnp.sum)(x)
    assert disagreement(jaxpr, [x], [np.float32(0.5)], 60)
    assert not disagreement(jaxpr, [x], [np.cumsum(x)[-1]], 60)  # added one by one, it is 1% off


def test_a_difference_from_numpy_is_not_blamed_for_another_comparison(project):
    """JAX's `pinv` has a higher cutoff by design."""
    ran = project.write("""
        inverse = jax.jit(lambda a: jnp.linalg.pinv(a))(jnp.diag(jnp.array([1.0, 1e-6])))
        np.testing.assert_allclose(jnp.arange(3.0) * 1.5, [0, 1, 2])
    """).shrink()
    assert ran.result["kind"] == "assertion" and "pinv" not in ran.code
    assert "That `jax.numpy.linalg.pinv` differs from `numpy.linalg.pinv` is not the cause" in ran.report


def test_a_message_that_differs_in_every_run_is_matched_by_its_start(project):
    ran = project.write("""
        import uuid
        unused = jnp.tanh(jnp.ones(3)).sum().item()
        jnp.zeros(2).astype("a long name, and then " + uuid.uuid4().hex)
    """).shrink()
    assert "astype" in ran.code and "tanh" not in ran.code
