"""Which release a model-written report runs on, what is added, and whose fault a miss is."""

import json
from datetime import datetime, timezone

import pytest
from packaging.version import Version

from jaxshrink.triage.job import Settings
from jaxshrink.triage.launcher import Launcher, RunEnd
from jaxshrink.triage.packages import KNOWN
from jaxshrink.triage.period import build_period
from jaxshrink.triage.recovery import Recovery
from jaxshrink.triage.reduction import reduce
from jaxshrink.triage.reply import write_reply
from jaxshrink.triage.reported_environment import jax_choices, neighbours
from jaxshrink.triage.reports import Report, find_programs, read_claims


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
    ("versions", "opened", "releases"),
    [
        ({"jax": "0.4.30"}, "2024-09-20", ["0.4.30"]),
        ({}, "2024-09-20", ["0.4.33"]),
        ({"jax": "0.4.34"}, "2024-09-20", ["0.4.33", "0.4.34"]),
        ({"jax": "0.6.3"}, "2025-07-01", ["0.6.2", "0.7.0"]),
        ({}, "2022-01-01", ["0.4.25"]),
    ],
    ids=["named", "by-date", "nightly", "never-released", "too-old"],
)
def test_runs_on_the_release_that_the_reporter_most_likely_had(versions, opened, releases):
    assert [str(choice.version) for choice in jax_choices(versions, day(opened))] == releases


@pytest.mark.parametrize(
    ("version", "error", "found_on"),
    [
        ("", "ValueError", "0.4.34"),
        ("jax 0.4.33", "ImportError", "0.4.34"),
        ("jax 0.4.33", "ValueError", None),
    ],
)
@pytest.mark.slow
def test_a_neighbouring_release_is_tried_if_the_first_may_be_the_wrong_one(version, error, found_on):
    code = f"import jaxlib\nraise {error}() if '33' in jaxlib.__version__ else KeyError('the bug')"
    assert getattr(recover(code, "KeyError: 'the bug'", version=version), "jax", None) == found_on


def test_the_neighbours_are_the_releases_after_and_before():
    assert [str(choice.version) for choice in neighbours(Version("0.4.30"))] == ["0.4.31", "0.4.29"]


def test_code_for_many_devices_runs_on_as_many_of_the_cpu():
    code = "import jax\nmesh_utils.create_device_mesh((2, 2))\nraise KeyError('the bug')"
    attempt = recover(code, "KeyError: 'the bug'", "Fails on my TPU")
    assert (attempt.failure.error, attempt.notes[-1]) == ("KeyError", "The CPU acted as 4 devices.")


def test_a_search_that_ran_out_of_time_is_repeated_without_the_diagnosis(monkeypatch):
    def search(launcher, python, arguments, files, seconds):
        if "--no-explain" in arguments and arguments[arguments.index("--max-time") + 1] == "2":
            return RunEnd(0, "", 2, None, {"repro.py": b"", "result.json": b'{"failure": {"summary": "E"}}'})
        return RunEnd(4, "", 1, None, {"result.json": b'{"out_of_time": true}'})

    monkeypatch.setattr(Launcher, "jaxshrink", search)
    attempt = recover("import jaxlib\nraise KeyError('the bug')", "KeyError: 'the bug'")
    assert reduce(attempt, Launcher(), Settings(max_time=1, try_newest=False)).status == "reduced"


def test_a_package_that_is_imported_out_of_sight_is_added():
    attempt = recover(
        "import jaxlib\n__import__('flatbuffers')\nraise KeyError('the bug')", "KeyError: 'the bug'"
    )
    assert attempt.failure.error == "KeyError"
    assert attempt.notes == ["A library needed flatbuffers, which was added."]


def test_a_pass_on_a_release_of_our_choice_says_that_it_may_be_fixed():
    status, reply = recover("import jaxlib\nprint(1)", "KeyError: 'the bug'", version="")
    assert (status, "may be fixed" in reply, "jax 0.4.33 was used" in reply) == ("not-reproduced", True, True)


@pytest.mark.parametrize(("line", "asks"), [("print(1)  # expected 2", True), ("assert 1 == 1", False)])
def test_an_assertion_is_asked_for_only_where_there_is_none(line, asks):
    status, reply = recover(f"import jaxlib\n{line}", title="Wrong result")
    assert (status, "assertion" in reply) == ("not-reproduced", asks)


@pytest.mark.parametrize(
    ("code", "title", "status"),
    [
        ("import jaxlib\nprint(1)", "Wrong result", "not-reproduced"),
        ("import jaxlib\nprint(1)", "Wrong result on my GPU", "needs-hardware"),
        ("import jaxlib\nassert 2 - 1 == 1", "Wrong result", "needs-hardware"),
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
        ("import jaxlib\nreturn jaxlib.x", "It fails.", "needs-repro"),
        ("import jaxlib\nprint(1)\nprint(1, (", "It fails.", "needs-repro"),
        ("import jaxlib\nx = ...\nx + 1", "It fails.", "needs-repro"),
        ("import jaxlib\nx = ...\nx + 1", "It raises a TypeError.", "needs-repro"),
        ("import jaxlib\nx = ...\nint(str(x))", "It crashes.", "needs-repro"),
        ("import jax, unlisted_library\njax.jit(model)(1)", "It fails.", "needs-repro"),
        ("import jaxlib\nint('pinned_host')", "It fails on my TPU.", "needs-hardware"),
        ("import jaxlib", "AttributeError: no such thing here", "not-reproduced"),
        ("import jaxlib\nraise ValueError('coordinator_address should be defined.')", "", "needs-hardware"),
    ],
    ids=[
        "no-program",
        "damaged",
        "left-out",
        "named",
        "said-to-crash",
        "unlisted",
        "for-a-device",
        "only-imports",
        "many-hosts",
    ],
)
def test_what_is_no_bug_gets_the_status_of_its_cause(code, prose, status):
    assert recover(code, prose)[0] == status


def test_a_slow_run_on_a_cpu_is_not_the_hang_of_an_accelerator():
    report = Report(
        "r", "Hangs on my GPU", "", ("```\nimport jaxlib, time\ntime.sleep(600)\n```\njax 0.4.33",)
    )
    recovery, programs = Recovery(read_claims(report, KNOWN), Launcher(), Settings(1)), find_programs(report)
    assert recovery.reproduce(programs) is None
    assert recovery.why_not(programs[0]).status == "needs-hardware"


def test_our_own_refusal_asks_nothing_of_the_reporter():
    assert recover("import jax, unlisted_library\nunlisted_library.run()") == ("cannot-run", None)


FIXED_LATER = """\
import jaxlib
unused = sorted(range(9))
if jaxlib.__version__ == '0.4.33':
    raise KeyError('the bug')
"""


@pytest.mark.slow
def test_a_repro_passes_on_the_newest_release_if_the_reports_code_does():
    attempt = recover(FIXED_LATER, "KeyError: 'the bug'")
    finding = reduce(attempt, Launcher(), Settings(max_time=60, newest="0.4.34"))
    assert (finding.status, finding.facts["newest"]["verdict"]) == ("reduced", "passes")
    assert b"unused" not in finding.files["repro.py"]
    assert "at the reference" in json.loads(finding.files["result.json"])["controls"]
    fixed = build_period(Version("0.4.34"), [], None)
    assert Launcher().python(fixed, ["repro.py"], finding.files, 60).status == 0


def test_a_report_whose_failure_needs_a_harmful_step_gets_no_repro():
    code = "import jaxlib, os\nraise KeyError({256: 'the bug'}[os.system('exit 1')])\n"
    finding = reduce(recover(code, "KeyError: 'the bug'"), Launcher(), Settings(try_newest=False))
    assert finding.status != "reduced" and "could harm" in finding.reason
    assert "repro.py" not in finding.files and "recovered.py" in finding.files
