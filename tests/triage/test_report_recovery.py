"""Which release a model-written report runs on, what is mended, and whose fault a miss is."""

from datetime import datetime, timezone

import pytest

from jaxshrink.triage.job import Finding, Settings
from jaxshrink.triage.launcher import Launcher
from jaxshrink.triage.packages import KNOWN
from jaxshrink.triage.recovery import Recovery
from jaxshrink.triage.reduction import ReportReducer
from jaxshrink.triage.reply import write_reply
from jaxshrink.triage.reported_environment import jax_choices
from jaxshrink.triage.reports import Report, find_programs, read_claims
from jaxshrink.triage.subjects import lost_subjects


def day(text):
    return datetime.fromisoformat(text).replace(tzinfo=timezone.utc)


def recover(code, prose="", title="", version="jax 0.4.33"):
    """The failing attempt, or else the finding with its reply."""
    report = Report("r", title, "", (f"```python\n{code}\n```\n{prose}\n{version}",), day("2024-09-20"))
    claims, programs = read_claims(report, KNOWN), find_programs(report)
    recovery = Recovery(claims, Launcher(), Settings())
    if attempt := recovery.reproduce(programs):
        return attempt
    finding = recovery.why_not(programs[0])
    return finding.status, write_reply(finding, claims)


@pytest.mark.parametrize(
    ("versions", "opened", "nameless", "releases"),
    [
        ({"jax": "0.4.30"}, "2024-09-20", None, ["0.4.30"]),
        ({}, "2024-09-20", None, ["0.4.33"]),
        ({}, "2024-09-20", "0.4.30", ["0.4.30", "0.4.33"]),
        ({"jax": "0.4.34"}, "2024-09-20", None, ["0.4.33", "0.4.34"]),
        ({"equinox": "0.11.4"}, "2024-09-20", None, ["0.4.31", "0.4.33"]),
        ({}, "2022-01-01", None, ["0.4.25"]),
    ],
    ids=["named", "by-date", "nameless", "nightly", "by-library", "too-old"],
)
def test_runs_on_the_release_that_the_reporter_most_likely_had(versions, opened, nameless, releases):
    assert [str(choice.version) for choice in jax_choices(versions, day(opened), nameless)] == releases


def test_what_only_our_environment_lacks_is_mended():
    code = "from jax.config import config\nimport jax\njax.experimental.ode.odeint\nraise KeyError('the bug')"
    attempt = recover(code, "KeyError: 'the bug'")
    assert attempt.failure.error == "KeyError"
    assert ["from jax import config" in note for note in attempt.notes] == [True, False]
    assert "import jax.experimental.ode" in attempt.code


def test_a_pass_on_a_release_of_our_choice_says_that_it_may_be_fixed():
    status, reply = recover("import jaxlib\nprint(1)", "KeyError: 'the bug'", version="")
    assert (status, "may be fixed" in reply, "jax 0.4.33 was used" in reply) == ("not-reproduced", True, True)


@pytest.mark.parametrize(("line", "asks"), [("print(1)", True), ("assert 1 == 1", False)])
def test_an_assertion_is_asked_for_only_where_there_is_none(line, asks):
    status, reply = recover(f"import jaxlib\n{line}", title="Wrong result")
    assert (status, "assertion" in reply) == ("not-reproduced", asks)


@pytest.mark.parametrize(
    ("code", "title", "status"),
    [
        ("import jaxlib\nprint(1)", "Wrong result", "not-reproduced"),
        ("import jaxlib\nprint(1)", "Wrong result on my GPU", "needs-hardware"),
        ("import jaxlib\nprint(2 - 1)  # expected 1", "Wrong result", "needs-hardware"),
        (
            "import jaxlib, os\nos.environ['JAX_PLATFORMS'] = 'cpu'\nprint(1)",
            "Fails on my GPU",
            "not-reproduced",
        ),
    ],
)
def test_the_reporters_gpu_is_needed_only_if_it_may_be_the_cause(code, title, status):
    assert recover(code, "device info: NVIDIA A100-1", title)[0] == status


@pytest.mark.parametrize(
    ("code", "prose", "status"),
    [
        ("import jaxlib\nreturn jaxlib.x", "It fails.", "cannot-run"),
        ("import jaxlib", "AttributeError: no such thing here", "not-reproduced"),
        ("import jaxlib\nraise ValueError('coordinator_address should be defined.')", "", "needs-hardware"),
    ],
    ids=["no-program", "only-imports", "many-hosts"],
)
def test_what_is_no_bug_gets_the_status_of_its_cause(code, prose, status):
    assert recover(code, prose)[0] == status


def test_a_bare_assertion_in_a_library_is_known_by_its_line():
    code = "import jaxlib, pickletools\npickletools.StackObject(1, int, '')"
    attempt = recover(code, "--> 9 assert isinstance(name, str)\nElsewhere, KeyError: 'other'")
    assert attempt.failure.error == "AssertionError"


def test_a_slow_run_on_a_cpu_is_not_the_hang_of_an_accelerator():
    report = Report(
        "r", "Hangs on my GPU", "", ("```\nimport jaxlib, time\ntime.sleep(600)\n```\njax 0.4.33",)
    )
    recovery, programs = Recovery(read_claims(report, KNOWN), Launcher(), Settings(1)), find_programs(report)
    assert recovery.reproduce(programs) is None
    assert recovery.why_not(programs[0]).status == "needs-hardware"


def test_our_own_refusal_asks_nothing_of_the_reporter():
    assert recover("import jax, unlisted_library\nunlisted_library.run()") == ("cannot-run", None)


def test_a_repro_must_keep_the_functions_that_the_title_names():
    code = "import jax\ndef step(c, x): return c, x\njax.lax.scan(step, 0, jax.numpy.ones(0))"
    assert lost_subjects("`lax.scan` with an empty step", code, "# scan\njnp.ones(0)[1]") == ["scan"]
    assert lost_subjects("`lax.scan` with an empty step", code, "lax.scan(f, 0, x)") == []
    code, repro = "export.export(f)(jnp.sort(x))", "from jax import export\njnp.sort(export.shape())"
    assert lost_subjects("`jnp.sort` under `jax.export`", code, repro) == ["export"]


FIXED_LATER = "import jaxlib\nif jaxlib.__version__ == '0.4.33':\n    raise KeyError('the bug')"


@pytest.mark.parametrize(
    ("smaller", "error", "doubt"),
    [
        ("raise KeyError('the bug')", "KeyError", "still fails on"),
        (f"{FIXED_LATER}\n1 / 0", "KeyError", "still fails on"),
        ("raise OSError('the bug')", "OSError", "another error"),
    ],
    ids=["misuse", "invalid-once-fixed", "other-error"],
)
def test_a_repro_of_something_else_gives_way_to_the_reports_code(monkeypatch, smaller, error, doubt):
    attempt, misuse = recover(FIXED_LATER, "KeyError: 'the bug'"), smaller.encode()
    facts = {"kind": "trace-error", "route": "source", "failure": {"error": error}}
    found = Finding("reduced", "", facts=facts, files={"repro.py": misuse})
    monkeypatch.setattr("jaxshrink.triage.reduction.shrink", lambda *_: found)  # a search that went astray
    finding = ReportReducer("", Launcher(), Settings(newest="0.4.34"), 1).reduce(attempt)
    assert finding.files["repro.py"] == finding.files["recovered.py"]
    assert (finding.files["smallest.py"], doubt in finding.notes[-1]) == (misuse, True)
    assert (finding.facts["shrunk"], finding.facts["newest"]["verdict"]) == (False, "passes")
