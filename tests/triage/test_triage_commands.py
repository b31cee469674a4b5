"""`jaxshrink batch` and `jaxshrink versions` as a maintainer runs them, on a real bug of jax 0.4.33."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from jaxshrink.triage import sandbox
from jaxshrink.triage.launcher import write_files

needs_sandbox = pytest.mark.skipif(bool(sandbox.why_unavailable()), reason=str(sandbox.why_unavailable()))

FIXTURES = Path(__file__).with_name("fixtures")
SORT = """\
import jax
import numpy as np
def order(rows):
    keys = [rows[i] + 1 for i in range(17)]
    return jax.lax.sort(keys, num_keys=17)[0]
print(jax.jit(order)(np.ones((17, 2), np.int32)))
"""
ERROR = "XlaRuntimeError: INTERNAL: Unsupported number of sorted inputs: 17"
PASSES = "```python\nimport jax\nimport numpy as np\njax.tree.leaves(np.ones(1))\n```\n"
VERSIONS = "\njax:    0.4.33\n"


def jaxshrink(*arguments, **env):
    command = [sys.executable, "-m", "jaxshrink", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env={**os.environ, **env})


def items_of(out):
    return {item["name"]: item for item in json.loads((out / "results.json").read_text())["items"]}


@needs_sandbox
def test_each_issue_gets_its_status_and_a_second_run_skips_them(tmp_path):
    page = "\n".join(line.strip() for line in SORT.split("\n"))
    issues = [
        ("reduced", f"Sorting fails\n{page}{ERROR}{VERSIONS}"),
        ("not-reproduced", PASSES + ERROR + VERSIONS),
        ("needs-hardware", f"{PASSES}{ERROR}{VERSIONS}device info: TPU v4-4, 4 local devices"),
        ("needs-repro", ERROR + VERSIONS),
        ("cannot-run", f"```\nimport jax, my_private_code\njax.jit(my_private_code.f)()\n```{VERSIONS}"),
    ]
    listing = [{"number": n, "title": "[/b]", "body": body} for n, (_, body) in enumerate(issues)]
    (tmp_path / "issues.json").write_text(json.dumps(listing))
    out = tmp_path / "out"
    command = ("batch", tmp_path / "issues.json", "--out", out, "--max-time", 40, "--newest", "0.4.33")

    first = jaxshrink(*command)
    assert first.returncode == 0, first.stdout + first.stderr
    items = items_of(out)
    assert [item["status"] for item in items.values()] == [status for status, _ in issues]
    assert items["issue-0"]["after"]["equations"] < items["issue-0"]["before"]["equations"]
    assert "jax==0.4.33" in (out / "items/issue-0/repro.py").read_text()
    assert "--allow-package" in items["issue-4"]["reason"]
    assert "jaxshrink your_script.py" in (out / "items/issue-2/reply.md").read_text()

    assert jaxshrink(*command).stderr.count("finished before") == len(issues)
    assert items_of(out) == items

    # A release has appeared since.
    later = jaxshrink(*command[:-1], "0.4.34")
    assert later.stderr.count("finished before") == len(issues) - 1
    assert "Changed: issue-0 fails on 0.4.33, passes on 0.4.34" in later.stdout
    assert json.loads((out / "results.json").read_text())["can_be_closed"] == ["issue-0"]
    assert "may be fixed" in (out / "items/issue-0/reply.md").read_text()
    assert items_of(out)["issue-0"] | {"newest": None} == items["issue-0"] | {"newest": None}


def test_a_folder_of_the_first_release_opens_and_resumes(tmp_path):
    shutil.copytree(FIXTURES, tmp_path, dirs_exist_ok=True)
    out = tmp_path / "batch"
    before, repro = items_of(out), (out / "items/issue-1/repro.py").read_text()
    (tmp_path / "inputs/new.md").write_text("It is broken.")
    done = jaxshrink("batch", tmp_path / "inputs", "--out", out, "--max-time", 20)
    assert (done.returncode, done.stderr.count("finished before")) == (0, len(before)), done.stderr
    after = items_of(out)
    assert after.pop("new")["status"] == "needs-repro"
    assert {name: {key: after[name][key] for key in before[name]} for name in after} == before
    assert (out / "items/issue-1/repro.py").read_text() == repro
    assert "lax.sort" in (out / "index.html").read_text()


@needs_sandbox
def test_a_newest_release_that_could_not_be_installed_is_tried_by_the_next_batch(tmp_path):
    """The folder is one that release 836f7c1 wrote."""
    shutil.copytree(FIXTURES / "836f7c1", tmp_path, dirs_exist_ok=True)
    out = tmp_path / "batch"
    before = items_of(out)["issue-3"]
    command = ("batch", tmp_path / "inputs", "--out", out, "--max-time", 20, "--newest")
    assert "finished before" in jaxshrink(*command, "0.4.33").stderr
    assert items_of(out)["issue-3"] | {"source": ""} == before | {"source": ""}

    jaxshrink(*command, "0.4.34", JAXSHRINK_CACHE=str(out / "results.json"))  # no folder can be made there
    assert items_of(out)["issue-3"]["newest"]["reason"].startswith("cannot be installed")
    jaxshrink(*command, "0.4.34")
    after = items_of(out)["issue-3"]
    assert (after["newest"]["version"], after["newest"]["verdict"]) == ("0.4.34", "fails")
    assert after["newest"]["before"] == {"version": "0.4.33", "verdict": "fails"}
    assert after["files"] == before["files"]
    assert "smallest.py" in (out / "index.html").read_text()
    assert "finished before" in jaxshrink(*command, "0.4.34").stderr


@pytest.mark.skipif(sys.platform != "linux", reason="it takes features of Linux away")
def test_without_means_of_confinement_a_reports_code_is_refused(tmp_path):
    (tmp_path / "bug.md").write_text(PASSES + VERSIONS)
    limited = [sys.executable, Path(__file__).parents[1] / "harmless" / "limited_kernel.py", "none"]
    batch = [sys.executable, "-m", "jaxshrink", "batch", tmp_path / "bug.md", "--out", tmp_path / "out"]
    subprocess.run([*limited, *batch], capture_output=True)
    item = items_of(tmp_path / "out")["bug"]
    assert item["status"] == "cannot-run"
    assert "--no-sandbox" in item["reason"]


def test_one_scripts_memory_use_does_not_stop_the_others(tmp_path):
    (tmp_path / "a_greedy.py").write_text("import time\nheld = b'x' * 900_000_000\ntime.sleep(600)\n")
    (tmp_path / "b_fine.py").write_text("print('fine')\n")
    (tmp_path / "c_broken.py").write_text("def (\n")
    options = ("--memory", 0.8, "--jobs", 1, "--python", sys.executable)
    assert jaxshrink("batch", tmp_path, "--out", tmp_path / "out", *options).returncode == 1
    items = items_of(tmp_path / "out")
    assert [item["status"] for item in items.values()] == ["error", "not-reproduced", "cannot-run"]
    assert "0.8 GB" in items["a_greedy"]["reason"]


def test_an_interrupt_keeps_the_finished_items_and_leaves_no_process(tmp_path):
    marker = tmp_path / "started"
    (tmp_path / "a_broken.py").write_text("def (\n")
    slow = f"import time\nopen({str(marker)!r}, 'w')\ntime.sleep(600)\n"
    (tmp_path / "b_slow.py").write_text(slow)
    options = ("--out", tmp_path / "out", "--jobs", "1", "--python", sys.executable)
    command = [sys.executable, "-m", "jaxshrink", "batch", tmp_path, *options]
    # A shell starts a background job with SIGINT ignored, and its children would inherit that.
    with psutil.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as batch:
        while not marker.exists():
            assert batch.poll() is None
            time.sleep(0.1)
        started = batch.children(recursive=True)
        batch.send_signal(signal.SIGINT)
        assert batch.wait(30) == 130
    assert list(items_of(tmp_path / "out")) == ["a_broken"]
    alive = psutil.wait_procs(started, timeout=10)[1]
    assert [process.cmdline() for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("versions absent.py", "absent.py"),
        ("versions a.py --from newest", "--from"),
        ("versions a.py --from 0.6.0 --to 0.5.0", "newer than"),
        ("versions a.py --python python --fails-on 0.5.0", "Drop one"),
        ("batch a.py --pass-env NO_SUCH_VARIABLE", "no such variable"),
        ("batch a.py --newest 0.5.0 --no-newest", "Drop one"),
        ("batch a.py --install-from a';b", "one address"),
        ("batch a.py --allow-package jax==0.5.0", "name alone"),
    ],
)
def test_wrong_usage_names_its_cause(arguments, cause):
    done = jaxshrink(*arguments.split())
    assert (done.returncode, cause in done.stderr, "Traceback" in done.stderr) == (2, True, False)


@pytest.mark.parametrize("command", [[], ["batch"], ["cache"], ["versions"]])
def test_help_imports_nothing_slow(command):
    done = jaxshrink(*command, "--help", PYTHONPROFILEIMPORTTIME="1")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, "Examples:" in done.stdout, "click" in imported) == (0, True, True)
    assert not imported & {"jax", "hypothesis", "libcst"}


def test_versions_names_the_releases_that_broke_and_fixed_a_repro(tmp_path):
    (tmp_path / "repro.py").write_text(SORT)
    options = ("--fails-on", "0.4.33", "--from", "0.4.31", "--to", "0.4.34", "--json")
    history = json.loads(jaxshrink("versions", tmp_path / "repro.py", *options).stdout)
    assert history["summary"] == "broke in 0.4.33, fixed in 0.4.34"
    assert [release["verdict"] for release in history["releases"]] == ["passes", "fails", "passes"]
    released = json.loads((FIXTURES / "versions.json").read_text())
    assert {key: history[key] for key in released} == released


def test_versions_skips_a_release_that_fails_for_another_reason(tmp_path):
    (tmp_path / "repro.py").write_text(SORT + "jax.no_such_function()\n")
    done = jaxshrink(
        "versions", tmp_path / "repro.py", "--fails-on", "0.4.33", "--from", "0.4.33", "--to", "0.4.34"
    )
    assert "skipped  fails for another reason: AttributeError" in done.stdout
    assert "still fails on the newest that ran (0.4.33)" in done.stdout


# A stand-in for a GPU's plugin: the CPU under another name. Like a real one, it fits only some releases.
PLUGIN = """\
import jax
from jax._src import xla_bridge

class Client:
    platform = "gpu"
    def __getattr__(self, name):
        return getattr(xla_bridge._backends["cpu"], name)

def initialize():
    if jax.__version__ != "0.4.33":
        raise RuntimeError("The driver is too old.")
    xla_bridge.register_backend_factory("standin", Client, priority=500)
"""


def test_versions_skips_a_release_that_falls_back_to_the_cpu(tmp_path):
    repro = "import jax\nassert jax.default_backend() != 'gpu', 'a bug of the GPU'\n"
    write_files(tmp_path, {"repro.py": repro.encode(), "plugins/jax_plugins/standin.py": PLUGIN.encode()})
    options = ("--fails-on", "0.4.33", "--from", "0.4.33", "--to", "0.4.34")
    done = jaxshrink("versions", tmp_path / "repro.py", *options, PYTHONPATH=str(tmp_path / "plugins"))
    assert "skipped  runs on cpu, and not on gpu" in done.stdout, done.stdout + done.stderr
    assert "fixed" not in done.stdout


def test_versions_needs_a_repro_that_fails(tmp_path):
    (tmp_path / "fine.py").write_text("")
    done = jaxshrink("versions", tmp_path / "fine.py", "--python", sys.executable)
    assert (done.returncode, "does not fail" in done.stderr) == (3, True)


def on_windows(*arguments):
    """As far as Linux can pretend: the platform's name, and no `fcntl` for any command to import."""
    code = "import shutil, sys; from jaxshrink.frontend.cli import main"  # shutil would want _winapi
    code += "; sys.platform = 'win32'; sys.modules['fcntl'] = None"
    return subprocess.run(
        [sys.executable, "-c", f"{code}; main()", *arguments], capture_output=True, text=True
    )


@pytest.mark.parametrize("command", ["a.py", "batch a.py", "versions a.py", "cache"])
def test_on_windows_the_help_shows_and_a_command_asks_for_wsl(command):
    refused, helped = on_windows(*command.split()), on_windows(*command.split(), "--help")
    assert (refused.returncode, "WSL" in refused.stderr, "Traceback" in refused.stderr) == (2, True, False)
    assert (helped.returncode, "Examples:" in helped.stdout) == (0, True)
