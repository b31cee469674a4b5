"""What one run of the program showed: a folder of plain data, which docs/recordings.md describes."""

import contextlib
import json
import signal
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from jaxshrink.execute.failure import Failure, Phase, crashed, exceptions_in, from_output, headline, raised
from jaxshrink.execute.machines import Step, read_step
from jaxshrink.execute.processes import Ending
from jaxshrink.execute.session import Run
from jaxshrink.jaxpr.program import DEVICE_COUNT_FLAG, Origin, Program
from jaxshrink.jaxpr.program.decode import decode_origin, decode_param, decode_program, decode_value
from jaxshrink.jaxpr.program.edits import with_values
from jaxshrink.probe import protocol
from jaxshrink.probe.protocol import CallSaved, NanMade, NanMasked, ProgramFailed, PytestItem, StepFailed
from jaxshrink.report import Environment

# The kinds of failure of a process that ended in a step, and we cannot say that the step was at fault.
VANISHED, STOPPED = "vanished", "stopped"
FROM_A_POOL = {"RemoteTraceback", "_RemoteTraceback"}  # the causes of an error that a worker has passed on
E = TypeVar("E", bound=protocol.Message)


class Unreadable(Exception):
    """The probe could not write a computation down."""


@dataclass(frozen=True)
class Culprit:
    """The element of an operand that gave a NaN. Of a gather, the index that is out of bounds."""

    operand: int
    value: Any
    argument: int | None  # of the call, if the element is one of its own that was only moved about
    element: tuple[int, ...]  # of that argument
    infinity: tuple[str, Origin, list[Any]] | None  # if it is one: what made it, where, and of which numbers

    @classmethod
    def decoded(cls, plain: dict[str, Any]) -> "Culprit":
        made = plain["infinity"]
        infinity = made and (made[0], decode_origin(made[1]), list(map(decode_param, made[2])))
        value, element = decode_param(plain["value"]), tuple(plain["element"])
        return cls(plain["operand"], value, plain["argument"], element, infinity)


@dataclass(frozen=True)
class Nan:
    """The equation that made a NaN, saved as a computation of its own."""

    computation: int
    origin: Origin
    histories: list[list[tuple[str, Origin]]]  # for each operand, the operations that made it
    element: tuple[int, ...]
    call: int = 0  # of the computation that holds the equation, counted from 1
    function: str = ""  # that computation's name
    arguments: tuple[str, ...] = ()  # their names, such as "batch['x']", if JAX knows them
    culprits: tuple[Culprit, ...] = ()


class Verdict(NamedTuple):
    failure: Failure | None
    step: Step | None


@dataclass(frozen=True, eq=False)
class Recording:
    """Of one process."""

    folder: Path
    journal: Sequence[protocol.Message]
    ending: Ending
    environment: Environment
    seen_to_end: bool = True  # otherwise `ending` is only that of the process's parent, or made up
    stated: Verdict | None = None  # a stored recording has this in the place of the program's output
    started: float = 0.0
    purpose: str = ""  # of a run after the first

    @classmethod
    def read(
        cls, folder: Path, ending: Ending, environment: Environment, seen_to_end: bool = True
    ) -> "Recording":
        """What the probe has written, with what only the driver knows."""
        path = folder / "journal"
        lines = path.read_bytes().splitlines(keepends=True) if path.exists() else []
        journal = [protocol.parse(line) for line in lines if line.endswith(b"\n")]
        for event in journal:
            if isinstance(event, protocol.BackendStarted):
                environment = replace(environment, platform=event.platform, device=event.device)
        return cls(folder, journal, ending, environment, seen_to_end)

    def events(self, kind: type[E]) -> list[E]:
        return [event for event in self.journal if isinstance(event, kind)]

    def events_of_the_last_test(self, kind: type[E]) -> list[E]:
        """Under pytest, the tests before it have passed. Otherwise, all the events."""
        starts = [number for number, event in enumerate(self.journal) if isinstance(event, PytestItem)]
        return [event for event in self.journal[max(starts, default=0) :] if isinstance(event, kind)]

    def last(self, kind: type[E]) -> E | None:
        return next(reversed(self.events(kind)), None)

    @property
    def failure(self) -> Failure | None:
        return self._verdict.failure

    @property
    def step(self) -> Step | None:
        """The step that failed. None if the failure was outside any, or in a call that was not watched."""
        return self._verdict.step

    @property
    def replacement(self) -> Failure | None:
        """How the program ended, if it caught a step's error and raised something else."""
        end, failure = self.last(ProgramFailed), self.failure
        if not (end and failure and self.step) or end.error == failure.error or self.ending.status <= 0:
            return None
        return from_output(self.ending.status, self.ending.output)

    @property
    def run(self) -> Run:
        """As the evidence of a finding."""
        return Run("the program", "fails" if self.has_failure else "passes", self.purpose)

    @property
    def killed(self) -> bool:
        """Whether it was stopped for its memory, by us or by the system. That is never the failure."""
        return self.ending.limit == "memory" if self.ending.limit else self.ending.status == -signal.SIGKILL

    @property
    def platform(self) -> str | None:
        return self.environment.platform

    @property
    def input_file(self) -> Path | None:
        """Holds what the program read from its standard input."""
        return self.folder / "stdin" if (self.folder / "stdin").exists() else None

    @property
    def computations(self) -> list[int]:
        """The numbers of all that were lowered, the largest first."""
        files = sorted(self.folder.glob("[0-9]*.json"), key=lambda path: (-path.stat().st_size, path.name))
        return [int(path.stem) for path in files]

    @property
    def numbers(self) -> list[int]:
        """Of all that it holds. An operation that made a NaN has a negative one."""
        return [*self.computations, *(int(path.stem) for path in self.folder.glob("-[0-9]*.json"))]

    @property
    def nan(self) -> Nan | None:
        """The maker of the last NaN that a computation returned, and that no later one masked."""
        standing: dict[int, NanMade] = {}
        for event in self.journal:
            if isinstance(event, NanMade | NanMasked):
                standing.pop(event.computation, None)
            if isinstance(event, NanMade):
                standing[event.computation] = event
        if not standing:
            return None
        made = next(reversed(standing.values()))
        histories = [[(name, decode_origin(o)) for name, o in steps] for steps in made.histories]
        culprits = tuple(map(Culprit.decoded, made.culprits))
        call = made.call, made.function, tuple(made.arguments), culprits
        return Nan(made.computation, decode_origin(made.origin), histories, tuple(made.element), *call)

    @property
    def shows_bad_numbers(self) -> bool:
        return bool(self.nan or self.events(protocol.WrongResult))

    @property
    def has_failure(self) -> bool:
        return self.failure is not None or self.shows_bad_numbers

    def has_arguments(self, computation: int) -> bool:
        return computation in self._arguments

    def program(self, computation: int) -> Program:
        """A computation, with its real arguments if this run was made to save them."""
        return self._program(computation, self.plain(str(computation)), self._arguments.get(computation, []))

    def failing_call(self) -> tuple[Program, bool]:
        """The computation of `step`, with its real arguments and constants, and whether it has them all."""
        assert self.step is not None
        number, call = self.step.computation, self.saved_call
        plain = self.plain(self.fullest(number))
        has_arguments = None not in call.values if call else self.step.phase != "run"
        program = self._program(number, plain, call.values if call else [])
        return program, has_arguments and not plain.get("lacks_constants")

    @property
    def saved_call(self) -> CallSaved | None:
        """The arguments at `step`."""
        calls, ahead = self.events(CallSaved), self.folder / "call"
        with contextlib.suppress(FileNotFoundError):
            if (line := ahead.read_bytes()).endswith(b"\n"):
                calls.insert(0, protocol.parse(line))
        place = self.step and self.step.phase == "run" and (self.step.computation, self.step.call)
        return next((call for call in reversed(calls) if (call.computation, call.call) == place), None)

    def fullest(self, computation: int) -> str:
        """After an error, a computation is saved again with its large constants."""
        whole = f"whole-{computation}"
        if (self.folder / f"{whole}.json").exists() and "unreadable" not in self.plain(whole):
            return whole
        return str(computation)

    def plain(self, name: str) -> dict[str, Any]:
        return dict(json.loads((self.folder / f"{name}.json").read_bytes()))

    def _program(self, computation: int, plain: dict[str, Any], arguments: list[Any]) -> Program:
        if "unreadable" in plain:
            raise Unreadable(plain["unreadable"].removeprefix("TooLarge: "))
        backend = self.last(protocol.BackendStarted)
        is_elsewhere = backend is not None and backend.platform != self.platform
        if plain["axes"] and (is_elsewhere or self.events(protocol.JoinedOtherHosts)):
            plain["flags"]["XLA_FLAGS"] = f"{plain['flags'].get('XLA_FLAGS', '')} {DEVICE_COUNT_FLAG}"
        program = decode_program(plain, self.folder)
        options = {event.computation: event.options for event in self.events(protocol.CompilerOptions)}
        context = replace(
            program.context,
            compiler_options=decode_param(options.get(computation, [])),
            lower_for=tuple(plain["platforms"]) if plain["ahead_of_time"] else (),
        )
        values = (decode_value(value, self.folder) for value in arguments)
        return with_values(replace(program, context=context), zip(program.main.inputs, values))

    @cached_property
    def _arguments(self) -> dict[int, list[Any]]:
        return {event.computation: event.values for event in self.events(protocol.ArgumentsSaved)}

    @cached_property
    def _verdict(self) -> Verdict:
        if self.stated:
            return self.stated
        status, step, end = self.ending.status, read_step(self.folder / "step"), self.last(ProgramFailed)
        phase = step.phase if step else "trace"
        if self.events(protocol.WrongResult):
            return Verdict(None, None)
        if not self.seen_to_end:
            if end:
                return self._raised(end)
            if step and self.ending.limit == "time":
                return Verdict(Failure("hang", phase, "hang"), step)
            return Verdict(Failure(VANISHED, phase, "a crash or a kill") if step else None, step)
        if (status == 0 and not (end and end.in_thread)) or self.killed:
            return Verdict(None, None)
        if self.ending.limit:
            return Verdict(Failure("hang", phase, "hang"), step)
        if status < 0:
            return Verdict(crashed(phase, -status, self.ending.output), step)
        if (verdict := self._raised(end)).failure:
            return verdict
        return Verdict(Failure("exit", phase, f"exit status {status}"), step)

    def _raised(self, end: ProgramFailed | None) -> Verdict:
        if error := self._fatal_error(end):
            step = Step(error.phase, error.computation, error.call)  # type: ignore[arg-type]
            return Verdict(_as_failure(step.phase, error), step)
        if end and end.error != "SystemExit":
            return Verdict(_as_failure("trace", end), None)
        return Verdict(None, None)

    def _fatal_error(self, end: ProgramFailed | None) -> StepFailed | None:
        """The last error of a step that the program did not survive, though it may have replaced it."""
        just_exited = end is None or end.error == "SystemExit"
        last_words = end.message if end and not just_exited else self.ending.output
        for index, error in reversed(list(enumerate(self.events(StepFailed)))):
            nothing_after = error.computation == max(self.computations)
            if (headline(error.message) or error.error) in last_words or (just_exited and nothing_after):
                return error
            if end and index in end.caused_by and (nothing_after or error.error == end.error):
                return error
        return None

    @property
    def failed_in_child(self) -> bool:
        if (end := self.last(ProgramFailed)) is None:
            return False
        if {"CalledProcessError", "BrokenProcessPool", *FROM_A_POOL} & {*end.classes}:
            return True
        own_tracebacks = 1 if end.error == "AssertionError" else 0
        passes_it_on = end.error in ("SystemExit", "AssertionError") and end.had_children
        return passes_it_on and len(exceptions_in(self.ending.output)) > own_tracebacks


def _as_failure(phase: Phase, event: StepFailed | ProgramFailed) -> Failure:
    return raised(phase, event.error, event.message, event.origin, event.rule, event.statement)
