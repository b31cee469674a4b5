"""Whether a report's failure is still there in the newest release of JAX."""

import contextlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from packaging.version import Version

from jaxshrink.errors import UsageError
from jaxshrink.execute.environments import Header, read_header
from jaxshrink.execute.environments.pins import companions
from jaxshrink.execute.failure import Failure, headline, raised
from jaxshrink.triage.attempt import SCRIPT
from jaxshrink.triage.history import Trial
from jaxshrink.triage.job import ItemResult, Settings
from jaxshrink.triage.launcher import Launcher
from jaxshrink.triage.period import build_period, newest_jax
from jaxshrink.triage.reply import reproduced_reply
from jaxshrink.triage.versions import Bisected, not_installed


def try_newest(version: Version, code: Bisected, failure: Failure) -> tuple[dict[str, Any], Path | None]:
    """The verdict as results.json has it, and the release's interpreter if the code passes there."""
    python = None
    try:
        if code.header.pin("jax") == str(version):
            trial = Trial("fails")
        else:  # on any Python, so that all reports share one environment
            python = build_period(version, companions(code.header, version), None)
            trial = code.try_on(python, failure, reworded=True)
    except UsageError as error:
        trial = not_installed(error)
    verdict: dict[str, Any] = {"version": str(version), "verdict": trial.verdict, "reason": trial.reason}
    # What a later batch needs in order to look for the same failure on a later release.
    verdict["looked_for"] = {"error": failure.error, "message": headline(failure.message)[:3000]}
    if code.hang_after:
        verdict["hang_after"] = code.hang_after
    return verdict, python if trial.verdict == "passes" else None


def awaits_a_release(entry: Mapping[str, Any], settings: Settings) -> bool:
    """Whether a finished report has not yet run on the release that is now the newest."""
    with contextlib.suppress(UsageError):  # finished items must open even if the index cannot be reached
        if last := entry.get("newest"):
            return _never_ran(last) or last["version"] != str(newest_wanted(settings))
    return False


def recheck(earlier: ItemResult, launcher: Launcher, settings: Settings) -> ItemResult:
    """Try a finished report on the newest release, without shrinking it again."""
    last = earlier.facts["newest"]
    # We wrote this header ourselves, unlike the repro's.
    needs = read_header(earlier.files[SCRIPT].decode()) or Header(None, ())
    code = Bisected(SCRIPT, earlier.files, needs, launcher, settings.max_time, last.get("hang_after"))
    verdict, _ = try_newest(newest_wanted(settings), code, raised(None, **last["looked_for"]))
    before = last.get("before") if _never_ran(last) else last
    if before:
        verdict["before"] = {"version": before["version"], "verdict": before["verdict"]}
    finding = replace(earlier, facts=earlier.facts | {"newest": verdict})
    return replace(finding, files=finding.files | {"reply.md": reproduced_reply(finding).encode()})


def _never_ran(newest: Mapping[str, Any]) -> bool:
    """Whether a download failed. Folders of earlier releases have either wording."""
    return newest["reason"].startswith(("cannot be installed", "cannot be run"))


def newest_wanted(settings: Settings) -> Version:
    return Version(settings.newest) if settings.newest else newest_jax()


def can_be_closed(entry: Mapping[str, Any]) -> bool:
    """An issue that was seen to fail, passes on the newest release, and is not known to be closed."""
    return entry.get("newest", {}).get("verdict") == "passes" and entry.get("state") != "closed"


def what_changed(entry: Mapping[str, Any]) -> str:
    """In one phrase, if this run's verdict differs from that on an earlier newest release."""
    now = entry.get("newest", {})
    before = now.get("before")
    return f"{describe(before)}, {describe(now)}" if before and before["verdict"] != now["verdict"] else ""


def describe(newest: Mapping[str, Any]) -> str:
    verb = "undecided" if newest["verdict"] == "skipped" else newest["verdict"]
    return f"{verb} on {newest['version']}"
