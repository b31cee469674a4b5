"""The Action's main step, run as a runner would from a saved event, and the rules of its workflow."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from markdown_it import MarkdownIt

from jaxshrink.execute.environments import cache, cache_folder
from jaxshrink.triage import sandbox

FOLDER = Path(__file__).parents[2] / "action"
ACTION = yaml.safe_load((FOLDER / "action.yml").read_text())
WORKFLOW = yaml.safe_load((FOLDER / "example-workflow.yml").read_text())
EVENT = Path(__file__).with_name("fixtures") / "labeled-event.json"


def run_step(temporary, event, **inputs):
    step = ACTION["runs"]["steps"][-1]
    inputs = {name: about["default"] for name, about in ACTION["inputs"].items()} | inputs
    # Without its limits on the caches, which the tests share.
    named = {name: re.search(r"inputs\.([\w-]+)", value) for name, value in step["env"].items()}
    env = {name: inputs[found[1]] for name, found in named.items() if found}
    env |= {"RUNNER_TEMP": temporary, "GITHUB_ACTION_PATH": FOLDER, "GITHUB_EVENT_PATH": event}
    env |= {"GITHUB_OUTPUT": temporary / "outputs"}
    python = temporary / "jaxshrink-venv/bin/python"  # in place of the step that installs
    python.parent.mkdir(parents=True)
    python.write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
    return subprocess.run(command, cwd=temporary, env=os.environ | env, capture_output=True, text=True)


@pytest.mark.skipif(bool(sandbox.why_unavailable()), reason=str(sandbox.why_unavailable()))
def test_an_issue_gets_a_reply_in_which_its_text_stays_text_and_chooses_no_source(tmp_path):
    header = f"""# /// script
# dependencies = ["jax==0.4.33", "numpy @ {tmp_path.as_uri()}/absent/numpy-1.26.0-py3-none-any.whl"]
# [tool.uv]
# index = [{{ url = "{tmp_path}/absent", default = true }}]
# sources.jax.path = "{tmp_path}/absent"
# ///
"""
    event = json.loads(EVENT.read_text())
    event["issue"]["body"] = event["issue"]["body"].replace("import jaxlib", f"{header}import jaxlib")
    (tmp_path / "event.json").write_text(json.dumps(event))
    done = run_step(
        tmp_path, tmp_path / "event.json", **{"install-from": "git+https://example.org/jaxshrink"}
    )
    assert done.returncode == 0, done.stderr
    outputs = dict(line.split("=", 1) for line in (tmp_path / "outputs").read_text().splitlines())
    assert outputs == {"status": "cannot-run", "has-reply": "true"}
    folder = ACTION["outputs"]["folder"]["value"]
    upload = WORKFLOW["jobs"]["shrink"]["steps"][-1]
    assert (upload["with"]["path"], upload["if"]) == (folder, "always()")
    reply = Path(folder.replace("${{ runner.temp }}", str(tmp_path)), "reply.md").read_text()
    prose = [token.content for token in MarkdownIt().parse(reply) if token.type != "fence"]
    assert ("@someone" in reply, "@" in "".join(prose)) == (True, False)
    assert ("jaxlib/__init__.py" in reply, str(cache_folder()) in reply) == (True, False)
    assert "pip install 'git+https://example.org/jaxshrink'" in reply
    assert "planted" not in done.stdout + done.stderr
    assert not (tmp_path / "planted").exists()


@pytest.mark.parametrize(
    ("event", "inputs", "cause"),
    [
        ("{}", {}, "needs an event with an issue"),
        (EVENT.read_text(), {"versions": "yes"}, '"true" or "false"'),
        (EVENT.read_text(), {"max-time": "soon"}, "--max-time"),
    ],
    ids=["event", "versions", "max-time"],
)
def test_wrong_usage_fails_the_step_with_its_cause(tmp_path, event, inputs, cause):
    (tmp_path / "event.json").write_text(event)
    done = run_step(tmp_path, tmp_path / "event.json", **inputs)
    assert (done.returncode != 0, cause in done.stderr, "Traceback" in done.stderr) == (True, True, False)


def test_no_expression_reaches_a_shell_and_the_strangers_job_has_no_token():
    steps = ACTION["runs"]["steps"] + [step for job in WORKFLOW["jobs"].values() for step in job["steps"]]
    assert not [step for step in steps if "${{" in step.get("run", "")]
    assert WORKFLOW["permissions"] == {}
    assert not re.search("permissions|token|secrets|sudo", str([WORKFLOW["jobs"]["shrink"], ACTION]))


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_actionlint_accepts_the_workflow_with_the_action(tmp_path):
    (tmp_path / ".git").mkdir()  # actionlint checks the inputs and outputs only of a project's own actions
    shutil.copytree(FOLDER, tmp_path / "action")
    workflow = tmp_path / ".github/workflows/jaxshrink.yml"
    workflow.parent.mkdir(parents=True)
    text = (FOLDER / "example-workflow.yml").read_text()
    workflow.write_text(text.replace("OWNER/jaxshrink/action@COMMIT", "./action"))
    done = subprocess.run(["actionlint"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_the_cache_fits_well_within_the_14_gb_of_a_runner(monkeypatch):
    variables = ACTION["runs"]["steps"][-1]["env"]
    monkeypatch.setenv("JAXSHRINK_CACHE_GB", variables["JAXSHRINK_CACHE_GB"])
    assert cache.size_limit() <= 7e9 and variables["UV_NO_CACHE"] == "true"
