"""The two ways to tell that a source shows the failure."""

import shlex
from dataclasses import dataclass, field, replace
from pathlib import Path

from jaxshrink import processes
from jaxshrink.failure import Failure, Phase, exceptions_in
from jaxshrink.oracle.runner import Runner
from jaxshrink.oracle.source import Outcome, Source

# A repro of a hang must be clearly over the limit, on a quieter or a faster machine too.
# The search asks for more than the confirmation, so that it never ends on the edge.
HANG_MARGIN, CONFIRMED_MARGIN = 1.6, 1.2
MOST_OTHERS = 20


@dataclass
class SameFailure:
    """Runs the source, and compares its failure with the program's."""

    target: Failure
    match: str | None = None
    hang_after: float | None = None
    replacement: Failure | None = None  # the exception that the program put in the target's place
    others: dict[tuple[str, str], Failure] = field(default_factory=dict)  # met on the way
    _startup_seconds: float = 0.0

    def check(
        self, runner: Runner, source: Source, seconds: float, last_phase: Phase | None
    ) -> Outcome | None:
        limit = self.hang_after and self.hang_after * HANG_MARGIN
        outcome = runner.run(source, seconds + (limit or 0), last_phase=last_phase, hang_after=limit)
        failure = outcome.failure
        if failure and self.target.same_as(failure, self.match):
            return outcome
        if failure and failure.phase != "trace" and len(self.others) < MOST_OTHERS:
            self.others.setdefault((failure.error, failure.fingerprint), failure)
        return None

    def confirm(self, runner: Runner, source: Source, seconds: float) -> Outcome | None:
        if self.target.kind == "hang":
            assert self.hang_after is not None
            self._startup_seconds = (
                self._startup_seconds or runner.run_plainly(Source("import jax"), 60).seconds
            )
            outcome = runner.run_plainly(source, self._startup_seconds + self.hang_after * CONFIRMED_MARGIN)
            return outcome if outcome.limit == "time" else None
        outcome = runner.run_plainly(source, seconds)
        if outcome.failure is None:
            return None
        # A library may have replaced the exception, and then its traceback is further up.
        for failure in [outcome.failure, *exceptions_in(outcome.output)]:
            if self.target.same_as(failure, self.match):
                return replace(outcome, failure=failure)
        # With `from None` it is not, and only the check in a worker has seen it.
        return outcome if self.replacement and self.replacement.same_as(outcome.failure) else None


@dataclass
class CommandSucceeds:
    """Runs the user's command with the source's path. Exit status 0 means that the failure is there."""

    command: str
    folder: Path

    def check(
        self, runner: Runner, source: Source, seconds: float, last_phase: Phase | None
    ) -> Outcome | None:
        return self.confirm(runner, source, seconds)

    def confirm(self, runner: Runner, source: Source, seconds: float) -> Outcome | None:
        runner.release_device()
        with runner.folder_with(source) as path:
            ending = processes.run(
                ["/bin/sh", "-c", f"{self.command} {shlex.quote(str(path))}"],
                cwd=self.folder,
                env=runner.machine.without_flags,
                seconds=seconds,
                memory=runner.machine.memory,
                watch=runner.tick,
            )
        return Outcome(seconds=ending.seconds) if ending.status == 0 and not ending.limit else None
