"""The ways to run a repro under which it must pass, so that it is no plain misuse."""

import sys

from harness import IMPORTS

from jaxshrink.machines import Host, Machine, Source


def test_a_control_is_found_though_the_whole_program_would_never_end_under_it(project):
    ran = project.write("""
        step = jax.jit(lambda x, n: x + jnp.zeros(n).sum())
        x = jnp.ones((2, 3))
        while True:
            x = step(x, 6)
    """).shrink()
    assert ran.result["controls"] == ["without jit"]
    assert project.run_repro().returncode == 1 and project.run_repro(JAX_DISABLE_JIT="1").returncode == 0


def test_a_jacobian_of_integers_does_not_pass_without_differentiation(tmp_path):
    with Machine(Host(sys.executable), tmp_path, 1, lambda: None) as machine:
        for dtype, passes in [("float", True), ("int", False)]:
            source = Source(f"{IMPORTS}jax.jacrev(lambda x: x.astype({dtype}))(jnp.ones(2))")
            assert machine.check(source, 60, control="without differentiation").passed == passes
