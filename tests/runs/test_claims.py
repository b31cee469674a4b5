"""Innocent code is not blamed, and no repro is true of every release."""

import shutil

import pytest
from harness import ROOT

CLAIMS = ROOT / "corpus" / "_claims"


def shrink(project, name, *options, **how):
    shutil.copy(CLAIMS / name, project.folder / "failing.py")
    return project.shrink(*options, **how)


def said(ran, topic):
    return " ".join(finding["sentence"] for finding in ran.result["findings"] if finding["topic"] == topic)


@pytest.mark.parametrize(
    ("name", "innocent"), [("target_network.py", "stop_gradient"), ("clipped_gradient.py", "custom rule")]
)
@pytest.mark.slow
def test_a_derivative_that_differs_on_purpose_is_ruled_out(project, name, innocent):
    ran = shrink(project, name, "--private")  # which saves the time for reducing the source
    assert (ran.status, ran.result["kind"]) == (4, "assertion")
    assert innocent in said(ran, "ruled out") and "is wrong" not in ran.stderr


def test_a_rule_that_is_really_wrong_is_blamed_once_the_program_passes_without_it(project):
    ran = project.write("""
        cube = jax.custom_vjp(lambda x: x**3)
        def backward(x, g):
            return (2 * x**2 * g,)
        cube.defvjp(lambda x: (cube(x), x), backward)
        assert abs(jax.grad(lambda x: cube(x) + x)(2.0) - 13) < 0.01
    """).shrink()
    assert ran.result["kind"] == "wrong-derivative"
    assert "failure is gone" in said(ran, "cause") and "`backward`" in said(ran, "cause")


def test_a_nan_that_is_there_on_purpose_is_ruled_out(project):
    ran = project.write("""
        means = jnp.array([3.0, 0.0]) / jnp.array([2.0, 0.0])
        assert len(means) == 3, "a bin is missing"
    """).shrink("--private")
    assert ran.result["kind"] == "assertion" and "NaN" in said(ran, "ruled out")
    assert shrink(project, "empty_bins.py", "--private").result["kind"] == "assertion"


def test_a_nan_that_the_program_does_not_name_is_blamed_if_it_is_the_cause(project):
    ran = project.write("""
        p = jnp.array([0.0, 1.0])
        assert float(jax.jit(lambda p: -(p * jnp.log(p)).sum())(p)) < 0.1, "the entropy is too high"
    """).shrink()
    assert ran.result["kind"] == "nan" and "failure is gone" in said(ran, "cause")


def test_the_first_call_that_makes_a_nan_is_named(project):
    assert "call 3 of" in said(shrink(project, "first_nan_call.py"), "cause")


def test_a_nan_from_inside_a_function_of_jaxs_gives_a_repro_that_calls_it(project):
    ran = project.write("""
        rows = jnp.arange(12.0).reshape(3, 4).at[1].set(-jnp.inf)
        assert jnp.isfinite(jax.jit(jax.vmap(lambda row: jax.nn.softmax(row * 2) + 1))(rows)).all()
    """).shrink()
    assert "jax.nn.softmax(" in ran.code and ran.result["after"]["equations"] == 1


def test_a_message_is_text_in_the_report(project):
    description = shrink(project, "markup.py").report.partition("```")[0]
    assert "`https://example.com/a_b`" in description and "`GH-34,`" in description
    assert "`@octocat,`" in description and "<b>" not in description


def test_a_nan_from_a_function_that_is_not_compiled_whole_gives_a_repro_that_calls_it(project):
    ran = project.write("assert jnp.isfinite(jax.nn.logsumexp(jnp.full(2, jnp.inf), b=jnp.array([1, -1])))")
    assert "logsumexp(" in ran.shrink().code


def test_a_nan_that_the_check_expects_is_not_blamed(project):
    ran = project.write("np.testing.assert_allclose(jnp.log(jnp.array([-1.0, 2])), [np.nan, 3])")
    assert ran.shrink("--private").result["kind"] == "assertion"


def test_an_unmapped_result_keeps_what_makes_it(project):
    ran = project.write("jax.vmap(lambda x: jnp.cos(jnp.sin(x)), out_axes=None)(jnp.ones(3))").shrink()
    assert ran.result["primitives"] in (["cos", "vmap"], ["neg", "vmap"])


def test_a_refusal_keeps_the_permit_that_should_have_prevented_it(project):
    ran = project.write("""
        @jax.jit
        def f(x):
            with jax.ensure_compile_time_eval():
                return int(x + 1)
        f(1)
    """).shrink()
    assert "ensure_compile_time_eval" in ran.code and "+ 1" not in ran.code


def test_a_check_of_a_flag_keeps_all_that_leads_to_the_flag(project):
    ran = project.write("""
        unused = jnp.zeros(2)
        x = jnp.flip(jnp.arange(3))
        assert x.committed
    """).shrink()
    assert "flip" in ran.code and "unused" not in ran.code


def test_keys_that_draw_other_numbers_under_vmap_by_design_are_no_bug_of_jaxs(project):
    ran = project.write("""
        keys = jax.random.split(jax.random.key(0, impl="rbg"))
        draw = jax.random.uniform
        np.testing.assert_allclose(jax.vmap(draw)(keys), [draw(key) for key in keys])
    """).shrink()
    assert ran.result["blame"] == "user" and "rbg" in ran.code and "vmap" in ran.code
