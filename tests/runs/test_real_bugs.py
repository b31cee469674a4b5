"""Bugs of old releases from the corpus, each in an environment built from its header."""

import os
import re
import subprocess

import pytest
from harness import CASES, IMPORTS
from uv import find_uv_bin

from jaxshrink.execute.environments import Header, write_header


def shrink_case(project, name):
    return project.shrink(script=CASES / name / "failing.py", python=None, jobs=2)


@pytest.mark.slow
def test_a_real_bug_keeps_at_most_one_equation(project):
    """test_installation.py has a real crash, and test_causes.py a real wrong result."""
    ran = shrink_case(project, "donation-output-resharded")
    assert ran.status == 0, ran.stderr
    assert ran.result["kind"] == "compile-error" and ran.result["after"]["equations"] <= 1
    assert project.run_repro().returncode == 0  # the newest JAX has the fix


def test_a_lookup_keeps_the_mode_that_makes_its_index_right(project):
    header = (CASES / "clipped-lookup-vmap-gradient" / "failing.py").read_text()
    jax_alone = re.sub(r'#  +"(?!jax|numpy|scipy).*\n', "", header[: header.index('"""')])
    program = """
        from jax.test_util import check_grads
        look_up = lambda table: jax.vmap(lambda i: jnp.sin(table).at[i].get(mode="clip"))(jnp.arange(5))
        check_grads(look_up, (jnp.arange(3.0),), 1)
    """
    ran = project.write(program, imports=jax_alone + IMPORTS).shrink(python=None)
    assert '.get(mode="clip")' in ran.code and "sin" not in ran.code
    assert project.run_repro().returncode == 0  # a later JAX has the fix


def test_uv_runs_the_repro_of_an_old_jax_from_its_header(project):
    ran = shrink_case(project, "sort-seventeen-operands")
    assert "jax==0.4.33" in ran.stdout and ran.result["primitives"] == ["sort"]
    # Where uv cannot download a Python, it must find the one that jaxshrink found.
    base = os.path.dirname(os.path.realpath(ran.result["environment"]["interpreter"]))
    env = {**project.env, "PATH": os.pathsep.join([base, os.environ["PATH"]])}
    done = subprocess.run([find_uv_bin(), "run", "repro.py"], cwd=project.out, env=env, capture_output=True)
    assert b"Unsupported number of sorted inputs" in done.stderr


@pytest.mark.slow
def test_a_kernel_that_cannot_allocate_keeps_sizes_that_no_machine_has_room_for(project):
    header = '# /// script\n# requires-python = ">=3.12"\n# dependencies = ["jax==0.12.2"]\n# ///\n'
    program = """
        squared = lambda a: a @ a
        energy = jax.jit(lambda x, q: q @ squared((x[:, None] - x).sum(2)))
        print(energy(jnp.ones((2_000_000, 3)), jnp.ones(2_000_000)))
    """
    ran = project.write(program, imports=header + IMPORTS).shrink(python=None)
    assert "YNNPACK" in ran.stdout and "2000000" in ran.code
    assert "float32[2000000,2000000,3] from sub" in ran.stderr


def test_an_error_in_a_rule_that_needs_a_mesh_is_reduced_as_a_jaxpr(project):
    header = write_header(Header("==3.11.*", ("jax==0.7.2", "ml_dtypes<0.7")))
    program = """
        replicated = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "d"), jax.P())
        x = jax.device_put(jnp.ones((2, 1, 1, 1)), replicated)
        loss = lambda w, x: lax.conv(jnp.sin(x), jnp.cos(w), [1], "VALID").sum()
        jax.vmap(jax.grad(loss), (None, 0))(x[0], x)
    """
    ran = project.write(program, imports=header + IMPORTS).shrink(python=None)
    assert ran.result["primitives"] == ["conv_general_dilated", "grad", "vmap"] and "Mesh" in ran.code
    assert project.run_repro().returncode == 0  # a later JAX has the fix


def test_a_function_that_was_only_linearized_is_not_applied(project):
    header = write_header(Header("==3.11.*", ("jax==0.8.0", "ml_dtypes<0.7")))
    program = """
        through_a_ref = jax.custom_vjp(lambda x: jax.freeze(jax.new_ref(x)))
        through_a_ref.defvjp(lambda x: (through_a_ref(x), None), lambda _, g: (g,))
        loop = lambda x: lax.while_loop(lambda y: y < 0, through_a_ref, jnp.sin(x))
        jax.linearize(jax.jit(jax.checkpoint(loop)), 1.0)
    """
    ran = project.write(program, imports=header + IMPORTS).shrink(python=None)
    assert ran.result["route"] == "graph" and "sin" not in ran.code
    assert project.run_repro().returncode == 0, ran.code  # a later JAX has the fix


def test_an_error_about_varying_axes_ends_as_one_call_on_one_device(project):
    ran = shrink_case(project, "shard-map-matrix-inverse")
    assert "linalg.inv" in ran.code and "scan" not in ran.code and "num_cpu_devices" not in ran.code
    assert ran.result["controls"] == ["with check_vma=False"]
    assert project.run_repro().returncode == 0  # a later JAX has the fix


@pytest.mark.slow
def test_a_function_that_differs_from_numpys_is_called_for_both(project):
    ran = shrink_case(project, "pad-corner-values")
    assert "xp.pad(" in ran.code and "(f(jnp), f(np))" in ran.code and ran.result["after"]["elements"] <= 9
    assert ran.result["why"][0].startswith("With `numpy.pad` in the place of `jax.numpy.pad`")
    assert project.run_repro().returncode == 0  # a later JAX has the fix


@pytest.mark.slow
def test_a_deadlock_survives_being_watched(project):
    case = (CASES / "progress-callback-deadlock" / "failing.py").read_text()
    program = """
        import time
        log = lambda n: time.sleep(0.005) or bool(n == 0)
        step = jax.jit(lambda x: [jax.debug.callback(log, 1), x + x][1])
        print(sum([step(np.ones(4096)) for _ in range(99)]))
    """
    project.write(program, imports=case[: case.index('"""')] + IMPORTS)
    ran = project.shrink("--hang-after", "2", python=None)
    assert ran.result["route"] == "graph" and ran.result["controls"] == ["with a wait after each call"]
    assert project.run_repro().returncode == 0  # a later JAX has the fix


def test_a_program_with_callbacks_runs_ahead_of_its_calls_as_it_would_unwatched(project):
    case = (CASES / "progress-callback-deadlock" / "failing.py").read_text()
    program = """
        import threading
        went_on, waits = threading.Event(), []
        log = lambda is_second: waits.append(not is_second or went_on.wait(20))
        step = jax.jit(lambda x, is_second: [jax.debug.callback(log, is_second), x + x][1])
        step(np.ones(4096), False).block_until_ready()
        result = step(np.ones(4096), True)
        went_on.set()
        result.block_until_ready()
        assert waits == [True, True]
    """
    project.write(program, imports=case[: case.index('"""')] + IMPORTS)
    assert project.shrink("--attempts", "1", python=None).result["status"] == "not-reproduced"


def test_a_crash_is_not_laid_on_an_earlier_call_that_was_still_running(project):
    case = (CASES / "progress-callback-deadlock" / "failing.py").read_text()
    program = """
        import time
        step = jax.jit(lambda x: [jax.debug.callback(lambda: time.sleep(0.5)), x + x][1])
        step(step(np.ones(4096)))
        jax.jit(lambda x: jnp.tanh(x) + 1)(np.ones(3))
    """
    project.plant("tanh", how="crash").write(program, imports=case[: case.index('"""')] + IMPORTS)
    ran = project.finish(project.start(python=None))
    assert "to see which call fails" in ran.stderr
    assert ran.result["route"] == "graph" and ran.result["primitives"] == ["tanh"]


def test_a_nan_inside_a_method_of_jaxs_is_not_reduced_to_its_division(project):
    header = (CASES / "sort-seventeen-operands" / "failing.py").read_text()
    program = """
        from jax.scipy.spatial.transform import Rotation
        jax.config.update("jax_debug_nans", True)
        print(jnp.tanh(2.0), Rotation.identity().as_rotvec())
    """
    ran = project.write(program, imports=header[: header.index('"""')] + IMPORTS).shrink(python=None)
    assert "as_rotvec()" in ran.code and "tanh" not in ran.code
