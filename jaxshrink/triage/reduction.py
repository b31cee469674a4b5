"""From a report's code to its repro. Only the jaxshrink command accepts a smaller program."""

from dataclasses import replace

from packaging.version import Version

from jaxshrink.triage.attempt import SCRIPT, Attempt
from jaxshrink.triage.job import ItemResult, Settings
from jaxshrink.triage.launcher import Launcher
from jaxshrink.triage.minimizer import shrink
from jaxshrink.triage.newest import newest_wanted, try_newest
from jaxshrink.triage.versions import HANG, Bisected

LONGEST_HANG_STEP = 20


def reduce(attempt: Attempt, launcher: Launcher, settings: Settings) -> ItemResult:
    """`attempt` failed as reported."""
    failure, python = attempt.failure or HANG, attempt.built.python
    hang_after = attempt.ending.seconds if attempt.ending.limit else None
    options = ["--hang-after", f"{min(hang_after, LONGEST_HANG_STEP):.3g}"] if hang_after else []
    code = Bisected(SCRIPT, attempt.script, attempt.built.header, launcher, settings.max_time, hang_after)
    on_newest = None
    if settings.try_newest and (newest := newest_wanted(settings)) >= Version(attempt.jax or "0"):
        on_newest, passing = try_newest(newest, code, failure)
        if passing:
            options += ["--reference", str(passing)]
    finding = shrink(launcher, python, attempt.script, options, settings)
    if finding.out_of_time:  # the diagnosis may have taken it
        longer = replace(settings, max_time=2 * settings.max_time)
        finding = shrink(launcher, python, attempt.script, [*options, "--no-explain"], longer)
    if finding.status != "reduced":
        finding.notes.append(f"The report's own code, in {SCRIPT}, did fail as reported.")
    if on_newest and finding.status == "reduced":
        finding.facts["newest"] = on_newest
    return _with_attempt(finding, attempt)


def compare(miss: Attempt, launcher: Launcher, settings: Settings) -> ItemResult | None:
    """Look for a result that differs from the same operations one at a time, or from NumPy's or SciPy's."""
    passed = miss.ending.status == 0 and not miss.ending.limit
    if not (passed and any(word in miss.program.code for word in ("jit", "lax.", "scipy", "np."))):
        return None
    found = shrink(launcher, miss.built.python, miss.script, ["--compare", "--attempts", "1"], settings)
    if found.status == "reduced" and found.facts["kind"] == "wrong-result":
        return _with_attempt(found, miss)
    return None


def _with_attempt(finding: ItemResult, attempt: Attempt) -> ItemResult:
    finding.notes[:0] = attempt.notes
    finding.files |= attempt.script
    finding.facts["jax"] = attempt.jax  # not as result.json says, which the report's code could have written
    return finding
