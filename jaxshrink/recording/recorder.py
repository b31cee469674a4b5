"""Run the program once, as it would run without jaxshrink, and keep a recording."""

import contextlib
import signal
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from jaxshrink.errors import UsageError
from jaxshrink.execute.failure import Failure
from jaxshrink.execute.machines import read_step
from jaxshrink.execute.processes import Child, Ending, Free, scratch_folder
from jaxshrink.execute.processes.lifetime import whole_job_got
from jaxshrink.execute.session import Clock, Environment, Log, Options, Progress, Session
from jaxshrink.probe.protocol import ProgramFailed
from jaxshrink.recording import storing
from jaxshrink.recording.blame import at_fault
from jaxshrink.recording.given import Given
from jaxshrink.recording.opening import is_a_recording, open_one
from jaxshrink.recording.recording import STOPPED, Recording, Verdict
from jaxshrink.recording.storing import Manifest
from jaxshrink.recording.subject import Subject
from jaxshrink.text import count_tokens

# How a terminal or a scheduler asks a job to end, and how a scheduler warns it.
ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGXCPU)
WARNING = (signal.SIGUSR1, signal.SIGUSR2)
LONG_STEP_SECONDS = 3


def record(options: Options, every_call: bool, progress: Progress) -> Path:
    """Returns the recording's folder. Given a recording, this makes a copy, which may be private."""
    manifest = Manifest(time.time(), nan=options.nan, compare=options.compare, private=options.private)
    if not options.module and is_a_recording(Path(options.script)):
        return _copy(options)
    given = Given(options)
    with given.started(Clock(None), Log(progress, options.private)) as session:
        subject = given.subject(session)
        manifest = replace(manifest, tokens=count_tokens(subject.text))
        folder = storing.claim(options.out, manifest).absolute()
        _Run(session, manifest, folder).record(subject, every_call)
    return options.out / folder.relative_to(options.out.absolute())


def _copy(options: Options) -> Path:
    with scratch_folder() as scratch:
        stored = open_one(Path(options.script), scratch)
        manifest = replace(stored.manifest, private=options.private or stored.manifest.private)
        folder = storing.claim(options.out, Manifest(private=manifest.private))
        storing.finish(stored.recording, manifest, folder)
    return folder


class _Run:
    def __init__(self, session: Session, manifest: Manifest, folder: Path) -> None:
        self._session, self._manifest, self._folder = session, manifest, folder
        # What the probe writes is not private, so then it stays out of the folder.
        self._raw = session.scratch / "raw" if manifest.private else folder
        self._signals: list[int] = []

    def record(self, subject: Subject, every_call: bool) -> None:
        options, machine = self._session.options, self._session.machine
        watch = {"every_call": every_call, "audit": options.compare, "nan": options.nan, "unhindered": True}
        command, variables = subject.command(self._session, self._raw, real=True, **watch)
        self._raw.mkdir(exist_ok=True)
        with Child(command, Free.THE_REAL_RUN, cwd=subject.cwd, env=variables, stdin=0, shown=True) as child:
            with self._passing_signals_to(child):
                self._note_the_environment()
                machine.restart_workers()
                self._wait_for(child)
            status = child.status
        assert status is not None
        self._finish(status, child.take_output())

    def _note_the_environment(self) -> None:
        try:
            found = self._environment()
        except BaseException:
            storing.discard(self._folder)
            raise
        known = {"python": found.python, "system": found.system, "packages": found.packages}
        self._manifest = replace(self._manifest, **known)  # type: ignore[arg-type]
        if self._manifest.private:
            self._finish(-signal.SIGKILL)
        else:
            self._manifest.write(self._folder)

    def _environment(self) -> Environment:
        try:
            return self._session.environment
        except UsageError:
            if not self._signals:
                raise
            return self._session.environment  # a signal to the whole job has ended the worker that was asked

    def _wait_for(self, child: Child) -> None:
        """A private recording is kept as it would be if the whole job were killed in a long step."""
        noted = None
        while child.status is None:
            child.pump()
            step = read_step(self._raw / "step") if self._manifest.private else None
            step = step if step and step.seconds > LONG_STEP_SECONDS else None
            if step != noted:
                noted = step
                self._finish(-signal.SIGKILL)

    @contextlib.contextmanager
    def _passing_signals_to(self, child: Child) -> Iterator[None]:
        """It may want to save a checkpoint. Python cannot heed Ctrl-C inside XLA, so a second one kills."""

        def pass_on(number: int, _: object) -> None:
            is_repeated = number == signal.SIGINT and number in self._signals
            self._signals.append(number)
            if is_repeated or not whole_job_got(number):
                child.send(signal.SIGKILL if is_repeated else number)

        with contextlib.ExitStack() as stack:
            for number in (*ENDING, *WARNING):
                if signal.getsignal(number) != signal.SIG_IGN:  # as by nohup
                    stack.callback(signal.signal, number, signal.signal(number, pass_on))
            yield

    def _finish(self, status: int, output: str = "") -> None:
        ending = Ending(status, output, time.time() - self._manifest.started)
        recording = Recording.read(self._raw, ending, self._session.environment)
        if name := self._stopped_by(recording):
            step = read_step(self._raw / "step")
            failure = Failure(STOPPED, step.phase if step else "trace", name)
            recording = replace(recording, stated=Verdict(failure, step))
        storing.finish(at_fault(recording), self._manifest, self._folder)

    def _stopped_by(self, recording: Recording) -> str | None:
        """The signal, if it came from outside. A program that has failed may have waited for one."""
        status, end = recording.ending.status, recording.last(ProgramFailed)
        numbers = [number for number in self._signals if number in ENDING]
        if -status in (*ENDING, *WARNING, signal.SIGKILL):
            numbers.append(-status)
        has_failed = end and end.error not in ("KeyboardInterrupt", "SystemExit")
        return signal.Signals(numbers[0]).name if numbers and not has_failed else None
