"""The ways to run a repro under which it must pass, so that it is no plain misuse."""

import sys

from harness import IMPORTS

from jaxshrink.execute.machines import Host, Machine, Source


def test_a_control_is_found_though_the_whole_program_would_never_end_under_it(project):
    ran = project.write("""
        step = jax.jit(lambda x, n: x + jnp.zeros(n).sum())
        x = jnp.ones((2, 3))
        while True:
            x = step(x, 6)
    """).shrink()
    assert ran.result["controls"] == ["without jit"]
    assert project.run_repro().returncode == 1 and project.run_repro(JAX_DISABLE_JIT="1").returncode == 0


def test_a_jacobian_that_jax_would_refuse_does_not_pass_without_differentiation(tmp_path):
    with Machine(Host(sys.executable), tmp_path, 1, lambda: None) as machine:
        for dtype, passes in [("float", True), ("int", False), ("complex", False)]:
            source = Source(f"{IMPORTS}jax.jacrev(lambda x: x.astype({dtype}))(jnp.ones(2))")
            assert machine.check(source, 60, control="without differentiation").passed == passes


def test_forward_mode_is_really_taken_though_no_pull_back_is_called(tmp_path):
    with Machine(Host(sys.executable), tmp_path, 1, lambda: None) as machine:
        for function, passes in [("jnp.sin", True), ("lambda x: jax.pure_callback(abs, x, x)", False)]:
            for name in ("vjp", "linearize"):
                source = Source(f"{IMPORTS}jax.{name}({function}, jnp.ones(2))")
                assert machine.check(source, 60, control="in forward mode").passed == passes


def test_forward_mode_is_really_taken_under_jit(tmp_path):
    rule = (
        "f = jax.custom_vjp(jnp.sin)\nf.defvjp(lambda x: (jnp.sin(x), x), lambda x, g: (g * jnp.cos(x),))\n"
    )
    with Machine(Host(sys.executable), tmp_path, 1, lambda: None) as machine:
        for function, passes in [("jnp.sin", True), ("f", False)]:
            for derivative in (
                f"jax.vmap(jax.grad({function}))",
                f"jax.jacrev(lambda x: ({function}(x), x.argmax()), has_aux=True)",
                f"lambda x: jax.vjp({function}, x)[1](x)",
            ):
                source = Source(f"{IMPORTS}{rule}jax.jit({derivative})(jnp.ones(2))")
                outcome = machine.check(source, 60, last_phase="lower", control="in forward mode")
                assert outcome.passed == passes, derivative


def test_a_repro_takes_the_jacobian_of_real_results_only(project):
    ran = project.write("""
        def loss(a):
            root = jax.scipy.linalg.sqrtm(jnp.tanh(a) @ a.T + jnp.eye(3))
            return jnp.trace(a - 2 * root.real) + jnp.sum(jnp.sin(a) ** 2)
        print(jax.jit(jax.grad(loss))(jnp.ones((3, 3))))
    """).shrink()
    assert "'schur' not implemented" in ran.stdout
    with_a_rule = ran.code.replace("jax.scipy.linalg.sqrtm", "(lambda a: a + 1j)")
    assert with_a_rule != ran.code
    exec(with_a_rule, {})


def test_an_earlier_call_is_not_made_to_fail_in_the_place_of_the_one_that_did(project):
    """A library's one message for many mistakes would let any of them through."""
    library = """
        def solve(field, start):
            if not (callable(field) and type(field(start)) is type(start)):
                raise ValueError("the field does not fit")
    """
    (project.folder / "site-packages").mkdir()
    project.write(library, "site-packages/solver.py", imports="")
    project.env["PYTHONPATH"] = str(project.folder / "site-packages")
    ran = project.write("""
        import solver
        def field(y):
            return [y[1] * 0.5, -y[0]]
        solver.solve(field, [1.0, 2.0])
        print(jnp.tanh(3.0))
        integrate = solver.solve
        integrate(field, jnp.arange(2.0))
    """).shrink()
    assert "tanh" not in ran.code
    lenient = library.replace("type(field(start)) is type(start)", "len(field(start))")
    project.write(lenient, "site-packages/solver.py", imports="")
    assert project.run_repro().returncode == 0, ran.code


def test_a_call_that_changes_nothing_because_of_the_bug_stays(project):
    """A stand-in for a library whose `clip` forgets its upper bound, until that is fixed."""
    library = "def clip(x, low, high=None):\n    return x.clip(low, None)\n"
    (project.folder / "site-packages").mkdir()
    project.write(library, "site-packages/bounds.py", imports="")
    project.env["PYTHONPATH"] = str(project.folder / "site-packages")
    ran = project.write("""
        import bounds
        def loss(w):
            x = np.linspace(0.5, 2.5, 5)
            print("unrelated", x.mean())
            x = bounds.clip(x, 0.25, high=1.5)
            np.testing.assert_array_less(x, 1.75)
            return w * x.sum()
        jax.grad(loss)(1.0)
    """).shrink()
    assert "unrelated" not in ran.code
    project.write(library.replace("low, None", "low, high"), "site-packages/bounds.py", imports="")
    assert project.run_repro().returncode == 0, ran.code


def test_what_made_a_value_that_lacks_an_attribute_stays(project):
    ran = project.write("""
        from jax.experimental import sparse
        print(jnp.tanh(3.0))
        sparse.sparsify(lambda m: (m * 2).todense())(sparse.BCOO.fromdense(jnp.eye(2)))
    """).shrink()
    assert "sparsify" in ran.code and "tanh" not in ran.code


def test_a_warm_worker_lets_each_candidate_set_the_number_of_devices(tmp_path):
    source = f"{IMPORTS}jax.config.update('jax_num_cpu_devices', val=2)\nassert jax.device_count() == 2\n"
    with Machine(Host(sys.executable), tmp_path, 1, lambda: None) as machine:
        assert [machine.check(Source(source + "#" * i), 60).passed for i in range(2)] == [True, True]
