"""What the user is told besides the repro: where in their code, why, and what else to attach."""

import io
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
from harness import STANDINS

from jaxshrink.report import Environment, Place, Result, report_markdown
from jaxshrink.report.attachments import zipped


def test_a_nan_is_told_with_its_call_its_line_and_the_infinity_behind_it(project):
    ran = project.write("""
        @jax.jit
        def step(p, labels):
            return (labels * jnp.log(p)).sum()

        for low in (0.5, 0.25, 0.0):
            print(step(np.array([1, low], "f"), np.array([1, 0], "f")))
    """).shrink("--nan")
    assert ran.result["why"] == [
        "The first NaN comes in call 3 of `step`, after 2 good calls.",
        "It is made on line 8 of failing.py, by 0 times minus infinity.",
        "That 0 is `labels[1]`.",
        "That minus infinity is made in `jnp.log` on line 8 of failing.py, by the log of 0.",
    ]
    titles = [line for line in ran.stderr.splitlines() if line.endswith(":") and line[0] != " "]
    assert titles == ["What failed:", "Where:", "Why:", "Whose bug it is:", "What to do:"]
    assert "  failing.py:8: return (labels * jnp.log(p)).sum()\n" in ran.stderr
    assert "labels" not in ran.report


def test_a_hang_names_its_loop_and_the_carry_that_it_is_stuck_on(project):
    ran = project.write("""
        def root(x):
            return lax.while_loop(lambda y: y * y != x, lambda y: jnp.where(y, (y + x / y) / 2, 1), x)

        jax.jit(lambda x: jax.vmap(root)(x + 1).sum())(np.array([3, 8, 1, 15], "f")).block_until_ready()
    """).shrink("--hang-after", 2)
    first, carry = ran.result["why"]
    assert first.startswith("The loop on line 7 of failing.py never ends: its carry repeats ")
    assert carry == "Its carry 0 was then float32[4] [2. , 3. , 1.4142, 4. ]."
    assert ran.result["after"]["elements"] == 1
    assert "lax.while_loop" in ran.code and ran.code.count("jax.jit") <= 1


def test_names_the_wrong_custom_rule_though_its_first_use_is_right(project):
    ran = project.write("""
        @jax.custom_vjp
        def scale(x, w):
            return x * w

        def scale_backward(saved, g):
            return g, g * saved[0]

        scale.defvjp(lambda x, w: (x * w, (x, w)), scale_backward)
        wave = jax.custom_jvp(lambda x: jnp.sin(x))
        wave.defjvp(lambda p, t: (wave(p[0]), jnp.cos(p[0]) * t[0]))

        from jax.test_util import check_grads
        check_grads(lambda w: scale(wave(scale(0.5, w)), w), (3.0,), 1, ["rev"])
    """).shrink()
    wrong, right = ran.result["why"]
    assert wrong == "The custom_vjp rule `scale_backward` of `scale` (failing.py:10) is wrong."
    assert right.startswith("The custom_jvp rule (failing.py:15) is right")
    assert "defvjp" in ran.code
    assert "defjvp" not in ran.code


def test_names_a_wrong_rule_whose_result_is_a_loops_carry(project):
    ran = project.write("""
        squash = jax.custom_jvp(lambda x: jnp.tanh(x))
        squash.defjvp(lambda p, t: (squash(p[0]), t[0] / (1 + p[0] ** 2)))

        def cell(h, x):
            h = squash(h + x)
            return h, h * 2

        from jax.test_util import check_grads
        check_grads(lambda xs: lax.scan(cell, 0.0, xs)[1].sum(), (jnp.arange(1.0, 4.0),), 1)
    """).shrink()
    assert ran.result["why"] == ["The custom_jvp rule (failing.py:7) is wrong."]


def test_names_a_rule_that_is_wrong_only_for_a_later_member_of_a_batch(project):
    ran = project.write("""
        cap = jax.custom_jvp(lambda x: jnp.minimum(x, 3.0))
        cap.defjvp(lambda p, t: (cap(p[0]), t[0]))

        from jax.test_util import check_grads
        check_grads(jax.vmap(cap), (jnp.array([1.0, 5.0]),), 1)
    """).shrink()
    (why,) = ran.result["why"]
    assert why.endswith("matters: without that rule, the derivative is right.")


@pytest.mark.slow
def test_a_wrong_kernel_stays_whole_and_the_size_that_matters_is_named(project):
    ran = project.write("""
        from jax.experimental import pallas as pl

        def kernel(x, total):
            @pl.when(pl.program_id(0) == 0)
            def _():
                total[...] = jnp.zeros_like(total)
            total[...] = x[...]

        def check(rows, columns):
            x, row = np.ones((rows, columns), "f"), jax.ShapeDtypeStruct((1, columns), "f")
            specs = dict(in_specs=[pl.BlockSpec(row.shape, lambda i: (i, 0))], interpret=True)
            np.testing.assert_allclose(pl.pallas_call(kernel, row, grid=rows, **specs)(x)[0], x.sum(0))

        height = 4
        check(height, columns=2)
    """).shrink("--explain")
    assert "zeros_like" in ran.code
    assert ran.result["why"] == ["Your program fails with rows=2, and passes with rows=1."]


@pytest.mark.slow
def test_names_the_members_of_a_vmap_that_fail_and_the_lines_behind_a_reduced_source(project):
    ran = project.write("""
        def refuse(rate):
            if rate > 100:
                raise ValueError("too stiff")
            return rate

        def solve(rate, key):
            checked = jax.pure_callback(refuse, rate, rate, vmap_method="sequential")
            return checked * jax.random.normal(key)

        rates = jnp.ones(6).at[4].set(3000)
        print(jax.jit(jax.vmap(solve))(rates, jax.random.split(jax.random.key(0), 6)))
    """).shrink("--explain", "--max-time", 300)
    assert ran.result["route"] == "source"
    assert ran.result["why"] == [
        "Run one at a time, 1 of 6 members of the vmap on line 16 of failing.py fail: 4.",
        "Member 4 has rate = 3000.",
    ]
    assert {8, 16} <= {place["line"] for place in ran.result["origins"]}


def test_lists_all_that_a_backend_refuses_and_offers_the_repro_as_a_test(project):
    project.env |= {"PYTHONPATH": STANDINS, "STANDIN": "metal-legalize"}
    ran = project.write("""
        def model(x):
            bits = jnp.bitwise_count(x.astype(int))
            return jnp.fft.fft(jnp.tanh(x) + bits)

        jax.jit(model)(np.ones(4, "f"))
    """).shrink("--explain")
    found = {(place["function"], place["line"]) for place in ran.result["unsupported"]}
    assert found == {("jnp.bitwise_count", 7), ("jnp.fft.fft", 8)}
    assert "jnp.fft.fft" in ran.report

    def run_test(**variables):
        command, env = [sys.executable, "repro_test.py"], project.env | variables
        return subprocess.run(command, cwd=project.out, env=env, capture_output=True, text=True)

    assert "failed to legalize" in run_test().stderr
    assert run_test(PYTHONPATH="").returncode == 0


def test_a_report_fits_into_an_issue_and_its_data_into_a_zip():
    long, places = "x" * 100_000, [Place(f"op{i}", None, None, "library.py:1") for i in range(9000)]
    result = Result("reduced", "", Environment("", "3.11", "Linux", {}), Path(), repro="x = 1\n" * 20_000)
    result = replace(result, stablehlo=long, origins=places, other_failures=[f"{i}{long}" for i in range(20)])
    report = report_markdown(result, f"{long}\n" * 100)
    assert len(report) < 65_536
    assert "repro.zip" in report
    with zipfile.ZipFile(io.BytesIO(zipped({"repro.py": b"a", "data-1.npy": b"b"}))) as archive:
        assert archive.read("data-1.npy") == b"b"
