"""Programs that fail in nothing but their cost. The tests use temporary memory, which never varies."""

import sys

import pytest
from harness import ROOT

from jaxshrink.execute.environments import Header, build
from jaxshrink.symptoms.slowdown.measures import MEMORY, RUN, Bar, Figures

NEAREST = """
@jax.jit
def nearest(points):
    scaled = jnp.tanh(points) * 2
    return jnp.sort(jnp.abs(scaled[:, None] - scaled), axis=1)[:, 1].sum()

print(nearest(jnp.arange(3000.0)))
"""
DONATED = """
def step(x):
    y = jnp.exp(x * 0.5)
    return y + lax.fori_loop(0, 3, lambda i, total: total + y[i], 0.0)

jax.jit(step, donate_argnums=0)(jnp.ones(1 << 23)).block_until_ready()
"""


def release(case, side):
    import tomli

    spec = tomli.loads((ROOT / "corpus" / "_slowdowns" / case / "case.toml").read_text())
    pins = spec["reference"] if side == "good" else spec
    return build(Header(f"=={pins['python']}.*", (*pins["requirements"], "ml_dtypes<0.7")))


@pytest.mark.slow
def test_a_real_regression_in_memory_gives_a_repro_that_passes_on_the_earlier_release(project):
    bad, good = (release("donated-buffer-loop-copy", side) for side in ("bad", "good"))
    ran = project.write(DONATED).shrink("--reference", good, "--explain", "--attempts", 1, python=bad)
    assert (ran.result["kind"], ran.result["blame"]) == ("slowdown", "jax")
    assert "temp_size_in_bytes" in ran.code and "lax.mul" not in ran.code
    assert "too much memory" in project.run_repro(bad).stderr
    assert project.run_repro(good).returncode == 0
    assert "|  | jax 0.10.2 | jax 0.7.1 |" in ran.report and "(about linear) with jax 0.10.2" in ran.report


def test_a_limit_on_memory_names_the_line_and_blames_nobody(project):
    ran = project.write(NEAREST).shrink("--temp-limit", 0.01, "--explain", "--attempts", 1)
    assert "too much memory" in project.run_repro().stderr and "tanh" not in ran.code
    assert [place["line"] for place in ran.result["origins"]][:1] == [9]
    assert "about quadratic" in ran.report and ran.result["blame"] == "unknown"


def test_a_setting_can_be_the_other_side(project):
    project.env["XLA_FLAGS"] = "--xla_disable_all_hlo_passes=true"
    project.write("jax.jit(lambda x: jnp.sin(x)[:, None] > x)(jnp.ones(3000))")
    ran = project.shrink("--reference", "XLA_FLAGS=--xla_disable_all_hlo_passes=false", "--attempts", 1)
    assert "xla_disable_all_hlo_passes=true" in ran.code and "sin" not in ran.code
    assert "too much memory" in project.run_repro().stderr


def test_the_same_interpreter_on_both_sides_gives_the_figures_and_no_repro(project):
    ran = project.write(NEAREST).shrink("--reference", sys.executable, "--attempts", 1)
    assert ran.status == 3 and not (project.out / "repro.py").exists()
    assert "`nearest`" in ran.stderr and "temporary memory" in ran.stderr


@pytest.mark.parametrize(
    ("own", "other", "is_worse"), [(0.4, 0.1, True), (0.25, 0.1, False), (0.0009, 0.00001, False)]
)
def test_a_planted_time_must_be_several_times_worse_and_above_a_floor(own, other, is_worse):
    figures = Figures({"run": own}, {"run": other})
    assert (Bar(RUN, RUN.least_ratio, RUN.least).height(figures) >= 1) == is_worse
    assert Bar(MEMORY, 1, 0).height(figures) == 0
