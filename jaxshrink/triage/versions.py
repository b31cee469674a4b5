"""Run a repro across JAX releases."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from packaging.version import InvalidVersion, Version

from jaxshrink.errors import JaxshrinkError, UsageError
from jaxshrink.execute.environments import Header, borrowing, choose_interpreter, read_header
from jaxshrink.execute.environments.pins import companions
from jaxshrink.execute.failure import Failure, from_output
from jaxshrink.execute.machines import NEEDS_THE_DEVICE, OLDEST_TARGET_JAX, without_device_packages
from jaxshrink.recording.inputs import load
from jaxshrink.triage.bundle import with_neighbours
from jaxshrink.triage.history import Trial, history, next_release
from jaxshrink.triage.launcher import Files, Launcher
from jaxshrink.triage.packages import KNOWN, imported_packages
from jaxshrink.triage.period import build_period, jax_releases
from jaxshrink.triage.reports.claims import alike

HANG = Failure("hang", None, "Timeout")
_OUT_OF_MEMORY = Failure("out-of-memory", None, "MemoryError")
_PAST_A_LIMIT = Failure("exit", None, "Stopped at the sandbox's limit on disk or processes")
_CANNOT_START = ("SyntaxError", "IndentationError", "ModuleNotFoundError")
_TELL_VERSION = "from importlib.metadata import version; print('answer:', version('jax'))"
_TELL_PLATFORM = "import jax; print('answer:', jax.default_backend())"


class NotFailing(JaxshrinkError):
    exit_status = 3


@dataclass(frozen=True)
class Bisected:
    """A script, and how to run it on any release."""

    script: str
    files: Files
    header: Header  # what it needs; only the names count, not the versions
    launcher: Launcher
    seconds: float = 300  # for one run
    hang_after: float | None = None
    match: str | None = None
    attempts: int = 1
    first: Version | None = None
    last: Version | None = None
    every: bool = False  # run each release, not only those that bisection needs

    def interpreter(self, release: Version) -> Path:
        return build_period(release, companions(self.header, release), self.header.python, precompile=False)

    def ask(self, python: Path, question: str) -> str:
        """The answer is empty if the question fails."""
        output = replace(self.launcher, target=None).python(python, ["-c", question], {}, 60).output
        return "".join(re.findall(r"^answer: (\S+)", output, re.MULTILINE))

    def run(self, python: Path) -> Failure | None:
        seconds = self.hang_after or self.seconds
        for _ in range(self.attempts):
            ending = self.launcher.python(python, ["--", self.script], self.files, seconds)
            if ending.limit:
                return {"time": HANG, "memory": _OUT_OF_MEMORY}.get(ending.limit, _PAST_A_LIMIT)
            if failure := from_output(ending.status, ending.output):
                return failure
        return None

    def try_on(self, python: Path, failure: Failure, reworded: bool = False) -> Trial:
        """With `reworded`, a message that is mostly the same counts as the same."""
        if (seen := self.run(python)) is None:
            return Trial("passes")
        if failure.same_as(seen, self.match) or (reworded and alike(failure, seen)):
            return Trial("fails")
        cause = f"{seen.error} {seen.fingerprint}"
        return Trial("skipped", f"fails for another reason: {seen.summary}", cause)


def bisect_file(
    path: Path, launcher: Launcher, python: str | None, fails_on: Version | None, **search: Any
) -> dict[str, Any]:
    """Start from `fails_on`, else where `jaxshrink` would run the file. `search` has fields of `Bisected`."""
    if python and fails_on:
        raise UsageError("--python and --fails-on both say where to start. Drop one.")
    if (first := search["first"]) and (last := search["last"]) and first > last:
        raise UsageError(f"--from {first} is newer than --to {last}.")
    script = load(path)
    header = read_header(script.text, script.path.parent)
    needs = header or Header(None, (*script.requirements, *sorted(imported_packages(script.text) & KNOWN)))
    if launcher.target:
        needs = replace(needs, requirements=without_device_packages(needs.requirements))
        header = header and needs
    files = with_neighbours(path, script.text)
    repro = Bisected(next(iter(files)), files, needs, launcher, **search)
    return bisect(repro, repro.interpreter(fails_on) if fails_on else choose_interpreter(python, header).path)


def bisect(repro: Bisected, python: Path) -> dict[str, Any]:
    """Find where the failure that `repro` has under `python` comes and goes."""
    try:
        own = Version(repro.ask(python, _TELL_VERSION))
    except InvalidVersion:
        raise UsageError(f"Cannot tell which JAX release {python} has.") from None
    failure = repro.run(python)
    if failure is None or (repro.match and not failure.matches(repro.match)):
        how = f"fails with {failure.summary}, not as --match says" if failure else "does not fail"
        raise NotFailing(
            f"With jax {own}, {repro.script} {how}.\n"
            "Name a release on which it fails with --fails-on, or pass such an interpreter with --python."
        )
    if failure == HANG and not repro.hang_after:
        raise UsageError(f"{repro.script} ran out of time. If that is the failure, pass --hang-after.")
    if failure.error in _CANNOT_START:
        raise UsageError(f"{repro.script} cannot start: {failure.summary}")
    if failure.error == NEEDS_THE_DEVICE:
        raise UsageError(f"{repro.script} cannot go on without the device: {failure.message}")
    first, last = repro.first, repro.last
    if repro.launcher.target:
        first = max(filter(None, [first, Version(OLDEST_TARGET_JAX)]))
    releases = jax_releases(first, last)
    if (first or own) <= own <= (last or own):
        releases = sorted({*releases, own})
    if not releases:
        raise UsageError("No JAX release lies between --from and --to.")
    platform = repro.ask(python, _TELL_PLATFORM)
    trials: dict[Version, Trial] = {}
    release: Version | None = own
    while release:
        trials[release] = Trial("fails") if release == own else _try(repro, release, failure, platform)
        repro.launcher.say(f"jax {release}: {trials[release].verdict}")
        untried = (other for other in releases if other not in trials)
        release = next(untried, None) if repro.every else next_release(releases, trials)
    return history(releases, trials, failure.summary, to_the_newest=last is None)


def _try(repro: Bisected, release: Version, failure: Failure, platform: str) -> Trial:
    with borrowing():
        try:
            python = repro.interpreter(release)
            trial = repro.try_on(python, failure)
        except UsageError as error:  # also if this release lacks the target's compiler
            return not_installed(error)
        # JAX falls back to the CPU if its plugin does not start, and a pass there says nothing of the device.
        if trial.verdict == "passes" and platform:
            used = repro.ask(python, _TELL_PLATFORM) or "no platform"
            if used != platform:
                return Trial("skipped", f"runs on {used}, and not on {platform}", "another platform")
        return trial


def not_installed(error: UsageError) -> Trial:
    return Trial("skipped", f"cannot be installed: {str(error).splitlines()[-1]}", "not installed")
