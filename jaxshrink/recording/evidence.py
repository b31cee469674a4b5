"""A recording of the failure, and the further runs of the program that a closer look takes."""

import re
import shlex
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

from jaxshrink.execute.failure import Failure
from jaxshrink.execute.machines import NO_MEANS
from jaxshrink.execute.session import Session
from jaxshrink.probe.protocol import (
    FileUsed,
    JoinedOtherHosts,
    ModuleRun,
    NanUnexplained,
    NotAudited,
    ProgramFailed,
    RanAhead,
    WrongResult,
)
from jaxshrink.recording.first_words import own_error
from jaxshrink.recording.inputs import read_text
from jaxshrink.recording.patches import Patches, without_statement
from jaxshrink.recording.recording import Recording
from jaxshrink.recording.refusals import refuse_what_is_no_bug
from jaxshrink.recording.subject import Subject
from jaxshrink.report import Place
from jaxshrink.text import count_tokens, decoded

# Without --attempts, a program that passes is tried this often, but only twice if that takes long.
ATTEMPTS, ATTEMPT_SECONDS = 5, 30
COST_SECONDS = 5  # in their place if its cost may be the failure
MOST_LEFT_OUT = 8  # statements; finding each takes a run
_NAN = re.compile(r"(?<![A-Za-z_/.])(?:nan|NaN|NAN)(?![A-Za-z_/])")
_COMPLAINS_OF_A_NAN = re.compile(rf"\A(?!\s*Not equal to)[\s\S]*(?:{_NAN.pattern}|finite)")
_TEST = re.compile(r"^ *def test_", re.MULTILINE)
NAN_ONLY_WHEN_COMPILED = Failure("nan", "run", "FloatingPointError", "a NaN that only compiled code gives")


class DidNotFail(Exception):
    """Says how the program ended instead."""


class Evidence:
    """Making one runs the program until it fails. If the first run passes, `after_a_pass` is called."""

    suspects: tuple[Place, ...] = ()  # the lines that the diagnosis has named, the likeliest first
    must_stay: tuple[str, ...] = ()  # the expressions whose mending has cured the program
    is_explained = False  # by the diagnosis, so its numbers need no audit

    def __init__(
        self, session: Session, subject: Subject, after_a_pass: Callable[["Evidence"], None]
    ) -> None:
        self.session, self._program, self.subject = session, subject, subject
        self.can_run_again = subject.ours or session.machine.host.may_run_users_code
        self.patches: Patches = {}  # that take out the statements which cannot run within the walls
        self._left_out = 0
        self._first: Recording | None = None
        self.seeks_a_nan = session.options.nan  # it is asked for, or the program has printed one
        self.recording, attempts = self._until_it_fails(after_a_pass)
        if self.failure and self.failure.is_from_backend and self._may_have_missed_it():
            self._find_the_step(attempts)
        self.subject = subject.of_the_process(self.recording)
        self.prepare()

    def prepare(self) -> None:
        if self.recording.platform not in (None, "cpu"):
            self.session.machine.use_one_process()
        if self.recording.events(JoinedOtherHosts):
            self.session.log.note(
                "It ran under jax.distributed. Here one process stands in for all the hosts.", shareable=True
            )

    @property
    def failure(self) -> Failure | None:
        """With --check, the user's command has the only say."""
        if self.seeks_a_nan and self.recording.events(WrongResult):
            return NAN_ONLY_WHEN_COMPILED
        return None if self.session.options.check else self.recording.failure

    @property
    def is_users_fault(self) -> bool:
        return any(finding.blames == "user" for finding in self.session.log.findings)

    @property
    def complaint(self) -> str:
        """The message with which the program ended, and the line of its own that it came from."""
        end = self.recording.last(ProgramFailed)
        line = self.subject.line(*end.place[0][:2]) if end and end.place else None
        return f"{end.message} {line or ''}" if end else ""

    @cached_property
    def tokens(self) -> int:
        """Of the script, and of the user's modules that ran."""
        script = self.subject.script
        ran = [event for event in self.recording.events(ModuleRun) if not script or event.name != "__main__"]
        paths = {self.subject.path(event.path) for event in ran}
        texts = [decoded(path.read_bytes()) for path in paths if path.exists()]
        return sum(map(count_tokens, [*texts, script.text] if script else texts))

    @cached_property
    def audit(self) -> Recording:
        """A run in which each call's results were checked."""
        audit = self.recording
        if not (self.session.options.compare or audit.shows_bad_numbers):
            audit = self._audited()
        for event in audit.events(NotAudited):
            self.session.log.note(f"A computation's results were not checked, because {event.why}.")
        return audit

    def again(self, why: str, **watch: Any) -> Recording:
        """A confined run, or the first run's recording if there can be none. `watch` is for `Observe`."""
        if not self.can_run_again:
            self.session.log.note(NO_MEANS, shareable=True)
            return self.recording
        self.session.log.say(f"Running the program again, {why}.", shareable=True)
        activity = self.session.log.ledger.current
        try:
            recording = self._record(**watch)
        finally:
            self.session.log.doing(activity)
        return replace(recording, purpose=f"run again, {why}")

    def passed(self, tried: str = "") -> str:
        """Says that the program did not fail."""
        return _ran_to_the_end(self.session, self.recording, tried)

    def _audited(self) -> Recording:
        """Looking for a NaN alone takes a fraction of the time."""
        failure = self.recording.failure
        if failure and _COMPLAINS_OF_A_NAN.search(failure.message) and not self.seeks_a_nan:
            watched = self.again("to find the first NaN (--nan would save this run)", nan=True)
            if watched.shows_bad_numbers:
                return watched
        return self.again("to check the results of each computation", audit=True)

    @property
    def first(self) -> Recording:
        return self._first or self.recording

    def _record(self, patches: Patches | None = None, **watch: Any) -> Recording:
        if self._first is None:
            self._first = self.recording = self._program.record(self.session, **watch)
            refuse_what_is_no_bug(self.session, self._first)
            return self._first
        while True:
            texts = {**self.patches, **(patches or {})}
            recording = self._program.record(self.session, self._first, patches=texts, **watch)
            if patches or not self._leave_out_what_stopped(recording):
                return recording

    def was_stopped_by_the_walls(self, later: Recording) -> bool:
        """Whether it ended in an error that the real run did not have, after a try to reach outside."""
        failure, own = later.failure, self.first.failure
        if not failure or later.step or failure.kind != "trace-error" or (own and own.same_as(failure)):
            return False
        return bool(later.ending.tries or self.patches or not self.session.machine.host.means.witnessed)

    def _leave_out_what_stopped(self, later: Recording) -> bool:
        """A program that posts its metrics must still get as far as its failure."""
        end = later.last(ProgramFailed)
        if (
            not (self.was_stopped_by_the_walls(later) and end and end.place)
            or self._left_out >= MOST_LEFT_OUT
        ):
            return False
        file, line, _ = end.place[0]
        path = self._program.path(file).resolve()
        if patched := without_statement(self.patches.get(str(path)) or read_text(path), line):
            self.patches[str(path)], self._left_out = patched, self._left_out + 1
            self.session.log.say(f"Line {line} of {file} cannot run within the walls, so later runs skip it.")
        return patched is not None

    def _until_it_fails(self, after_a_pass: Callable[["Evidence"], None]) -> tuple[Recording, int]:
        """The first run that fails, and how many more it is worth making to see that again."""
        options, most = self.session.options, self.session.options.attempts or ATTEMPTS
        for attempt in range(1, most + 1):
            recording = self._record(audit=options.compare, nan=options.nan)
            if attempt > 1:
                self._refuse_what_repeating_caused(recording)
            if options.check or options.compare or _fails_as_asked(recording, options.match):
                if recording.failure and not options.resume:
                    self.session.log.found(own_error(self._program.of_the_process(recording), recording))
                return recording, most if attempt == 1 else max(most, 5 * attempt)
            if attempt == 1 and not (options.nan or options.match) and _NAN.search(recording.ending.output):
                self.seeks_a_nan = True
                recording = self.again("because it printed a NaN (--nan would save this run)", nan=True)
            if self.seeks_a_nan and recording.shows_bad_numbers:
                return recording, most
            if attempt == 1 and not (recording.failure or options.seeks_a_cost):
                after_a_pass(self)
            if self.seeks_a_nan and not options.attempts:
                break
            if not self.can_run_again and attempt < most:
                self.session.log.note(NO_MEANS, shareable=True)
                break
            if options.seeks_a_cost and not options.attempts and self.session.clock.elapsed > COST_SECONDS:
                break
            if attempt > 1 and not options.attempts and self.session.clock.elapsed > ATTEMPT_SECONDS:
                break
        if options.seeks_a_cost and not self.first.failure:
            return self.first, 0
        if recording.failure and options.match:
            how = "." if options.private else f": {recording.failure.summary[:200]}"
            raise DidNotFail(f"{options.name} fails, but not as --match says{how}")
        tried = f" in {attempt} attempts" if attempt > 1 else ""
        advice = "If it fails in another environment, pass that interpreter with --python."
        if self.subject.script and _TEST.search(self.subject.text) and not recording.computations:
            command = f"jaxshrink -m pytest -- {shlex.quote(options.name)}"
            advice = f"It computes nothing. To run its tests, use: {command}"
        if self.seeks_a_nan:
            advice = why_no_nan(recording, options.private)
        if recording.failure:  # only when it was run again
            assert self._first is not None
            recording = self._first
        raise DidNotFail(f"{_ran_to_the_end(self.session, recording, tried)}\n{advice}")

    def _refuse_what_repeating_caused(self, later: Recording) -> None:
        """A program that uses up a file, a port or a name passes once. That is no flaky failure."""
        first, end = self._first, later.last(ProgramFailed)
        assert first is not None
        changed = any(event.changes for event in first.events(FileUsed))
        if (
            later.failure
            and not later.step
            and (changed or later.ending.tries or self.patches or (end and "OSError" in end.classes))
        ):
            how = "" if self.session.options.private else f" ({later.failure.summary[:200]})"
            before = "did not fail as --match says" if first.failure else "ran to the end without failing"
            raise DidNotFail(
                f"{self.session.options.name} {before}. It fails when it is run again{how},\n"
                "but that may come from what the first run changed, or from being confined, "
                "so it is not taken for the bug."
            )
        refuse_what_is_no_bug(self.session, later)

    def _may_have_missed_it(self) -> bool:
        recording, step = self.recording, self.recording.step
        is_known = step and not (step.phase == "run" and recording.events(RanAhead))
        return not (is_known or recording.shows_bad_numbers or self.session.options.compare)

    def _find_the_step(self, attempts: int) -> None:
        """The failure may have been in a call that was left to JAX's fast path, or was not waited for."""
        for _ in range(attempts):
            closer = self.again(
                "to see which call fails, since watching all of them would have slowed it", every_call=True
            )
            if closer.failure:
                self.recording = closer if closer.step else self.recording
                return


def _fails_as_asked(recording: Recording, match: str | None) -> bool:
    failure = recording.failure
    if failure is None or not match:
        return failure is not None
    return failure.matches(match) or replace(failure, message=recording.ending.output).matches(match)


def why_no_nan(recording: Recording, private: bool) -> str:
    if not (events := recording.events(NanUnexplained)):
        return "No computation returned a NaN, but for any that a `where` masked."
    if private:
        return "A computation returned a NaN, but no operation was found that made it."
    return f"Call {events[0].call} of {events[0].function} returned a NaN, but {events[0].why}."


def _ran_to_the_end(session: Session, recording: Recording, tried: str) -> str:
    where = f"jax {recording.environment.packages.get('jax', '')}"
    if recording.platform:
        where += f" on {recording.platform}"
    facts = f"exit status 0, {recording.ending.seconds:.1f} s, {where}"
    return f"{session.options.name} ran to the end without failing{tried} ({facts})."
