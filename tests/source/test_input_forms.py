"""Whole runs that take the source route, one for each form in which people have their programs."""

import json
import subprocess
import sys
import textwrap

import pytest

import jaxshrink
from jaxshrink.execute.environments import Header, write_header

MESSAGE = "Shapes must be 1D sequences of concrete values"
MODEL = """\
import jax
import jax.numpy as jnp

def pad(x, n):
    return jnp.concatenate([jnp.tanh(x), jnp.zeros(n)])

def model(x, n):
    return jax.jit(pad)(x * 2, n).sum()
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    folder = tmp_path / "mon modèle"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("JAXSHRINK_STRICT", "1")

    def write(files):
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            data = content if isinstance(content, bytes) else textwrap.dedent(content).encode()
            (folder / name).write_bytes(data)

    return write


def shrink(*arguments, **options):
    result = jaxshrink.shrink(*arguments, **{"python": sys.executable, "jobs": 1, "out": "../out", **options})
    assert (result.status, result.route) == ("reduced", "source"), result.message
    return result


def code(result):
    return "".join(line for line in result.repro.splitlines(keepends=True) if not line.startswith("#"))


def assert_is_the_bare_failure(result):
    assert MESSAGE in result.failure.message
    assert "jnp.zeros" in code(result) and "jax.jit(" in code(result)
    assert result.after.tokens <= 30, result.repro
    assert not result.notes


def test_a_script_with_arguments_and_data_shrinks_and_leaves_the_users_files_alone(project, tmp_path):
    script = """
        import argparse, json, pathlib
        import numpy as np
        parser = argparse.ArgumentParser()
        parser.add_argument("--data", required=True)
        settings = json.loads((pathlib.Path(__file__).parent.parent / "settings.json").read_text())
        x = np.loadtxt(parser.parse_args().data)
        with open("log.txt", "a") as log, open("data/x.txt", "a") as data:
            print("started", file=log)
            print(4, file=data)
        print(model(x, settings["padding"]))
    """
    files = {"data/x.txt": "1\n2\n3\n", "settings.json": '{"padding": 3}'}
    project({"scripts/train.py": MODEL + textwrap.dedent(script), **files})
    assert_is_the_bare_failure(shrink("scripts/train.py", ["--data", "data/x.txt"]))
    # The one observed run wrote to both, and no candidate did.
    assert (tmp_path / "mon modèle/log.txt").read_text() == "started\n"
    assert (tmp_path / "mon modèle/data/x.txt").read_text() == "1\n2\n3\n4\n"
    plain = subprocess.run([sys.executable, "repro.py"], cwd=tmp_path / "out", capture_output=True, text=True)
    assert MESSAGE in plain.stderr


def test_a_program_that_uses_too_many_files_is_told_so(project, monkeypatch):
    monkeypatch.setattr("jaxshrink.reduce.routes.python.MOST_FILES", 2)
    project({"a.py": "open('a'), open('b')\nraise KeyError('the bug')", "a": "", "b": ""})
    assert "uses over 2 files" in " ".join(shrink("a.py").notes)


def test_syntax_of_a_later_python_is_named_as_the_cause(project, monkeypatch):
    """As a stand-in for an older Python, jaxshrink's own parser refuses everything."""
    monkeypatch.setattr("jaxshrink.reduce.routes.python.syntax_error", SyntaxError)
    project({"a.py": "raise KeyError('the bug')"})
    assert "syntax is too new" in jaxshrink.shrink("a.py", python=sys.executable, explain=False).message


def test_a_package_run_as_a_module_becomes_one_file(project):
    main = """
        import jax.numpy as np
        from . import net
        if __name__ == "__main__":
            net.model(np.ones(3), 2)
    """
    project({"app/__init__.py": "", "app/net.py": MODEL, "app/train.py": main})
    assert_is_the_bare_failure(shrink("app.train", module=True))


def test_a_pytest_test_with_fixtures_and_parameters_needs_no_pytest_any_more(project, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_DEBUG_TEMPROOT", str(tmp_path))  # or it would tidy up after earlier test runs
    conftest = """
        import jax.numpy as jnp, pytest
        @pytest.fixture(params=[3])
        def size(request):
            yield request.param
    """
    test = """
        import jax.numpy as jnp, pytest
        from net import model
        def test_other():
            assert False
        class TestModel:
            @pytest.mark.parametrize("dtype, make", [(jnp.float16, lambda *a: jnp.ones(*a))])
            def test_pads(self, size, dtype, make, tmp_path):
                assert model(make(size, dtype), 2) > 0
    """
    project({"net.py": MODEL, "tests/conftest.py": conftest, "tests/test_net.py": test})
    project({"pytest.ini": "[pytest]\naddopts = -n 2 --dist loadfile\n"})
    assert_is_the_bare_failure(shrink("pytest", ["tests/test_net.py::TestModel"], module=True))


def test_a_notebook_with_magics_shrinks_in_an_interpreter_that_has_what_it_installs(project):
    sources = ["!pip install -q jax 'numpy>=1'\n%env MODE=1", MODEL, "%%time\n%timeit model(jnp.ones(3), 2)"]
    cells = [{"cell_type": "code", "source": source} for source in sources]
    project({"colab.ipynb": json.dumps({"nbformat": 4, "cells": cells})})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VIRTUAL_ENV", sys.prefix)
        result = shrink("colab.ipynb", python=None)
    assert_is_the_bare_failure(result)
    assert result.environment.interpreter.startswith(sys.prefix)


def test_a_transcript_and_a_file_from_windows_give_the_same_repro(project):
    typed = "".join(f"{'...' if line[:1] in ' ' else '>>>'} {line}\n" for line in MODEL.split("\n"))
    session = f"{typed}>>> model(jnp.ones(3), 2)\nTraceback (most recent call last):\nTypeError: {MESSAGE}\n"
    saved = f"# coding: latin-1\n{MODEL}données = jnp.ones(3)\nmodel(données, 2)\n"
    saved = saved.replace("    ", "\t").replace("\n", "\r\n").encode("latin-1")
    project({"session.txt": session, "échoue ici.py": saved})
    first, second = shrink("session.txt"), shrink("échoue ici.py", out="../second")
    assert_is_the_bare_failure(first)
    assert first.repro == second.repro


def test_the_programs_own_assertion_goes_on_comparing_the_same_values(project):
    script = """
        import jax
        import numpy as np
        def softmax(x):
            return np.exp(x) / np.exp(x).sum(0)
        print("unrelated", np.arange(5).sum())
        x = np.arange(6.0).reshape(2, 3)
        same = np.allclose(softmax(x), np.exp(x) / np.exp(x).sum(1, keepdims=True))
        assert same
    """
    project({"failing.py": script})
    result = shrink("failing.py")
    assert "unrelated" not in code(result)
    assert "np.allclose(softmax(x), np.exp(x) / np.exp(x).sum(1, keepdims=True))" in code(result)
    assert "np.arange(6.0).reshape(2, 3)" in code(result) and ".sum(0)" in code(result)
    assert "compares the very same values" in result.notes[0]


def test_a_wrong_zero_is_not_replaced_by_any_other_zero(project):
    script = """
        import jax
        import jax.numpy as jnp
        import numpy as np
        def survival(log_rate):
            return jnp.mean(-jnp.expm1(-jnp.exp(log_rate) * 40))
        def unrelated(): pass
        got = jax.grad(survival)(0.0)
        np.testing.assert_allclose(got, 1.7e-16, rtol=0.1)
    """
    with_the_bug = write_header(Header("==3.11.*", ("jax==0.7.2", "ml_dtypes<0.7")))
    project({"failing.py": with_the_bug + textwrap.dedent(script)})
    result = shrink("failing.py", python=None)
    assert "jax.grad" in code(result) and "expm1" in code(result) and "unrelated" not in code(result)


def test_a_crash_outside_any_computation_shrinks_and_a_needed_package_is_pinned(project):
    script = """
        import os, signal
        import click, psutil
        def finish(steps):
            total = sum(range(steps))
            psutil.Process().send_signal(signal.SIGSEGV)
            return total
        click.echo(os.getcwd())
        print(finish(3))
    """
    project({"failing.py": script})
    result = shrink("failing.py")
    assert result.kind == "crash"
    assert '"psutil==' in result.repro and "click" not in result.repro and "total" not in result.repro


def test_resume_goes_on_from_the_saved_repro_without_running_the_program(project, tmp_path):
    project({"failing.py": f"{MODEL}open('runs.txt', 'a').write('x')\nmodel(jnp.ones(3), 2)\n"})
    shrink("failing.py")
    (tmp_path / "out/repro.py").write_text(
        f"{MODEL}model(jnp.ones(3), 2)\n"
    )  # as an early checkpoint left it
    assert_is_the_bare_failure(shrink("failing.py", resume=True))
    assert (tmp_path / "mon modèle/runs.txt").read_text() == "x"


def test_private_declines_and_writes_nothing_of_the_source(project, tmp_path):
    project({"failing.py": MODEL.replace("pad", "secret_name") + "model(jnp.ones(3), 2)\n"})
    result = jaxshrink.shrink("failing.py", python=sys.executable, out="../out", private=True)
    assert result.status == "unconfirmed" and "--private" in result.message
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["result.json"]
    assert "secret_name" not in (tmp_path / "out/result.json").read_text()
