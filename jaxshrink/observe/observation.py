"""What one observed run showed, read from the probe's journal."""

import json
import signal
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from jaxshrink.failure import Failure, crashed, exceptions_in, from_output, headline, raised
from jaxshrink.oracle import Step
from jaxshrink.processes import Ending
from jaxshrink.program import Origin, Program
from jaxshrink.program.decode import decode_origin, decode_param, decode_program, decode_value
from jaxshrink.program.edits import with_values

Event = dict[str, Any]


class Unreadable(Exception):
    """The probe could not write a computation down."""


@dataclass(frozen=True)
class Nan:
    """The equation that made a NaN, saved as a computation of its own."""

    computation: int
    origin: Origin
    histories: list[list[tuple[str, Origin]]]  # for each operand, the operations that made it
    element: tuple[int, ...]


@dataclass(frozen=True)
class Observation:
    folder: Path
    ending: Ending
    last_step: Step | None  # the one under way when the process ended
    complaint: "Observation | None" = None  # of an audit: the run that ended in the program's own assertion

    @cached_property
    def _journal(self) -> list[Event]:
        path = self.folder / "journal"
        lines = path.read_text().splitlines(keepends=True) if path.exists() else []
        return [json.loads(line) for line in lines if line.endswith("\n")]

    def events(self, name: str) -> list[Event]:
        return [event for event in self._journal if event["event"] == name]

    def last(self, name: str) -> Event:
        return next(reversed(self.events(name)), {})

    @property
    def failure(self) -> Failure | None:
        return self._verdict[0]

    @property
    def step(self) -> Step | None:
        """The step that failed. None if the failure was outside any, or in one that went unheard."""
        return self._verdict[1]

    @property
    def replacement(self) -> Failure | None:
        """How the program ended, if it caught a step's error and raised something else."""
        end, failure = self.last("end"), self.failure
        if not (end and failure and self.step) or end["error"] == failure.error or self.ending.status <= 0:
            return None
        return from_output(self.ending.status, self.ending.output)

    @property
    def killed(self) -> bool:
        """Whether it was stopped for its memory, by us or by the system. That is never the failure."""
        return self.ending.limit == "memory" or (
            not self.ending.limit and self.ending.status == -signal.SIGKILL
        )

    @property
    def platform(self) -> str | None:
        return self.last("backend").get("platform")

    @property
    def computations(self) -> list[int]:
        """The numbers of all that were lowered, the largest first."""
        files = sorted(self.folder.glob("[0-9]*.json"), key=lambda path: (-path.stat().st_size, path.name))
        return [int(path.stem) for path in files]

    @property
    def nan(self) -> Nan | None:
        """The maker of the last NaN that a computation returned, and that no later one masked."""
        standing: list[Event] = []
        for event in self._journal:
            if event["event"] in ("nan", "masked"):
                standing = [other for other in standing if other["computation"] != event["computation"]]
                standing += [event] * (event["event"] == "nan")
        if not standing:
            return None
        event = standing[-1]
        histories = [[(name, decode_origin(o)) for name, o in steps] for steps in event["histories"]]
        return Nan(event["computation"], decode_origin(event["origin"]), histories, tuple(event["element"]))

    def has_arguments(self, computation: int) -> bool:
        return bool(self._about("arguments", computation))

    def program(self, computation: int) -> Program:
        """A computation, with its real arguments if this run saved them."""
        plain = json.loads((self.folder / f"{computation}.json").read_text())
        if "unreadable" in plain:
            raise Unreadable(plain["unreadable"].removeprefix("TooLarge: "))
        program = decode_program(plain)
        context = replace(
            program.context,
            compiler_options=decode_param(self._about("options", computation).get("options", [])),
            lower_for=tuple(plain["platforms"]) if plain["ahead_of_time"] else (),
        )
        values = map(decode_value, self._about("arguments", computation).get("values", []))
        return with_values(replace(program, context=context), zip(program.main.inputs, values))

    def _about(self, name: str, computation: int) -> Event:
        return next((e for e in reversed(self.events(name)) if e["computation"] == computation), {})

    @cached_property
    def _verdict(self) -> tuple[Failure | None, Step | None]:
        status, step = self.ending.status, self.last_step
        phase = step.phase if step else "trace"
        if status == 0 or self.killed:
            return None, None
        if self.ending.limit:
            return Failure("hang", phase, "hang"), step
        if status < 0:
            return crashed(phase, -status, self.ending.output), step
        if error := self._fatal_error():
            failure = raised(error["phase"], error["error"], error["message"], error["origin"])
            return failure, Step(error["phase"], error["computation"], error["call"])
        if (end := self.last("end")) and end["error"] != "SystemExit":
            return raised("trace", end["error"], end["message"], end["origin"]), None
        return Failure("exit", phase, f"exit status {status}"), step

    def _fatal_error(self) -> Event | None:
        """The last error of a step that the program did not survive, though it may have replaced it."""
        end, errors = self.last("end"), self.events("error")
        quiet_exit = end.get("error", "SystemExit") == "SystemExit"
        for index, error in reversed(list(enumerate(errors))):
            nothing_after = error["computation"] == max(self.computations)
            words = headline(error["message"]) or error["error"]
            if words in (self.ending.output if quiet_exit else end["message"]):
                return error
            if index in end.get("caused_by", []) and (nothing_after or error["error"] == end["error"]):
                return error
            if quiet_exit and nothing_after:
                return error
        return None

    @property
    def failed_in_child(self) -> bool:
        end = self.last("end")
        relays = {"CalledProcessError", "BrokenProcessPool", "RemoteTraceback", "_RemoteTraceback"}
        if relays.intersection(end.get("chain", [])):
            return True
        quiet = end.get("error") in ("SystemExit", "AssertionError") and end["had_children"]
        return bool(quiet and len(exceptions_in(self.ending.output)) > (end["error"] == "AssertionError"))
