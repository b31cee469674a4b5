"""--nan, and a NaN that is only printed."""


def runs(project):
    return len((project.folder / "runs").read_text())


def test_a_printed_nan_is_followed_unasked_past_a_masked_one(project):
    ran = project.write("""
        step = jax.jit(lambda w: w - 1 + 0 * jnp.log(w), donate_argnums=0)
        w = jnp.array([30.0, 4.5])
        for _ in range(9):
            jnp.where(w > 100, jnp.sqrt(w - 100), 0.0)
            w = step(w)
        print(w)
    """).shrink()
    assert "lax.log(-0.5)" in ran.code and "because it printed a NaN" in ran.stderr
    assert "call 6 of" in ran.stderr and ran.result["origins"][0]["line"] == 6


def test_nan_runs_an_endless_program_once_and_blames_an_index_out_of_bounds(project):
    project.write("""
        import itertools
        open("runs", "a").write("x")
        table = np.random.rand(50, 4)
        step = jax.jit(lambda table, batch: table - jnp.take(table, batch["id"].T, axis=0).mean())
        for count in itertools.count():
            table = step(table, {"id": np.array([[1, 2, 3], [4, 5, count // 40]])})
    """)
    ran = project.shrink("--nan")
    assert (ran.result["kind"], ran.result["primitives"], runs(project)) == ("nan", ["gather"], 1)
    assert "call 2001 of" in ran.stderr and not ran.result["files"]
    assert "AssertionError" in project.run_repro().stderr


def test_a_nan_from_the_data_is_placed_there(project):
    project.write("jax.jit(lambda batch: batch['x'] * 2)({'x': np.array([1, np.nan], 'f')})")
    ran = project.shrink("--nan")
    assert ran.status == 3 and "batch['x'][1] was NaN already" in ran.stderr
