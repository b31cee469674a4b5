"""The sandbox is tried only against files and a server that each test sets up itself."""

import json
import signal
import socket
import sys
from pathlib import Path

import pytest

from jaxshrink.errors import UsageError
from jaxshrink.triage import sandbox
from jaxshrink.triage.launcher import Launcher

pytestmark = pytest.mark.skipif(bool(sandbox.why_unavailable()), reason=str(sandbox.why_unavailable()))


def run(code, seconds=60, **options):
    files = {"code.py": code.encode()}
    return Launcher(sandboxed=True, **options).python(Path(sys.executable), ["code.py"], files, seconds)


def test_the_home_folder_cannot_be_read_or_written(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "diary").write_text("private")
    assert "FileNotFoundError" in run(f"open({str(tmp_path / 'diary')!r})").output
    run(f"import os; os.makedirs({str(tmp_path)!r}, exist_ok=True); open({str(tmp_path / 'new')!r}, 'w')")
    assert not (tmp_path / "new").exists()


def test_a_server_outside_cannot_be_reached():
    with socket.create_server(("127.0.0.1", 0)) as server:
        ending = run(f"import socket; socket.create_connection({server.getsockname()!r}, 5)")
    assert "ConnectionRefusedError" in ending.output


def test_only_passed_variables_get_in_and_a_passed_path_is_read_only(tmp_path, monkeypatch):
    monkeypatch.setenv("MY_SETTING", "private")
    (tmp_path / "mine.py").write_text("")
    code = "import json, os, mine; print(json.dumps([dict(os.environ), os.access(mine.__file__, os.W_OK)]))"
    env, writable = json.loads(run(code, env={"PYTHONPATH": str(tmp_path), "MODE": "a"}).output)
    assert (env["MODE"], "MY_SETTING" in env, writable) == ("a", False, False)


def test_a_passed_path_may_not_hold_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    with pytest.raises(UsageError, match="home folder"):
        run("", env={"PYTHONPATH": str(tmp_path)})


def test_a_crash_keeps_its_signal():
    assert run("import os; os.abort()").status == -signal.SIGABRT


def test_time_and_memory_are_limited():
    assert run("import time; time.sleep(600)", seconds=0.5).limit == "time"
    assert run("import time; held = b'x' * 300_000_000; time.sleep(600)", memory=1e8).limit == "memory"
