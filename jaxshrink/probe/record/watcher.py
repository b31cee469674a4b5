"""The listener of an observed program: it records each computation, and each step that fails."""

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

from ..capture import origins
from ..capture.computation import StartupSettings, capture_computation
from ..capture.encode import Encoder
from ..compat import hooks
from ..compat.hooks import Computation
from ..protocol import ArgumentsSaved, BackendStarted, Compiled, CompilerOptions, Observe, RanAhead, log_fault
from ..steps import Marker
from .allowance import LaterCalls
from .arguments import AFTER_AN_ERROR, Arguments
from .journal import Journal

SMALL_ARRAY = 64 << 10  # constants up to this size are recorded at once; a model's weights are not
MOST_DATA = 1 << 30  # of one call's real arguments
RECURSION = 10_000


class Watcher(hooks.Listener):
    def __init__(self, journal: Journal, settings: StartupSettings, how: Observe) -> None:
        self.journal, self.settings, self._how = journal, settings, how
        self._marker = Marker(os.path.join(journal.folder, "step"))
        self._has_run_ahead = False
        self.follow = self._follow if how.runs_ahead else None
        self._arguments, self._later_calls = Arguments(journal), LaterCalls()
        self._backend_noted = False
        self._lowering_seconds = 0.0  # of the latest computation
        self._lacks_constants: dict[int, int] = {}  # in bytes, for each computation that is saved

    def close(self) -> None:
        self._marker.close()
        self.journal.close()

    def hears_later_calls(self, computation: Computation) -> bool:
        return self._how.every_call or self._later_calls.are_heard(computation)

    def lower(self, computation: Computation, proceed: Callable[[], Any]) -> Any:
        wanted = any(number == computation.number for number, _ in self._how.wanted)
        self.save(computation, MOST_DATA if wanted else SMALL_ARRAY)
        started = time.monotonic()
        lowered = self._step("lower", computation, proceed)
        self._lowering_seconds = time.monotonic() - started
        return lowered

    def compile(self, computation: Computation, backend: Any, proceed: Callable[[], Any]) -> Any:
        self._catch_up(computation)
        self._note_compiler(computation)
        started = time.monotonic() - self._lowering_seconds
        executable = self._step("compile", computation, proceed)
        seconds, origin = time.monotonic() - started, list(origins.here())
        self.journal.write(Compiled(computation.function, origin, seconds, self._marker.is_in_a_step))
        return executable

    def run(self, computation: Computation, arguments: Sequence[Any], proceed: Callable[[], Any]) -> Any:
        self._catch_up(computation)
        if any(n in (None, computation.number) and call == computation.calls for n, call in self._how.wanted):
            self.save_arguments(computation, arguments)
        with self._arguments.kept(computation, arguments):
            if self._how.every_call:
                return self._step("run", computation, proceed)
            return self._later_calls.charged(computation, lambda: self._step("run", computation, proceed))

    def save(self, computation: Computation, array_bytes: int, prefix: str = "") -> None:
        limit, encoder = sys.getrecursionlimit(), self.journal.encoder(array_bytes)
        sys.setrecursionlimit(max(limit, RECURSION))
        try:
            plain = capture_computation(computation, encoder)
            text = json.dumps({**plain, **self.settings.changes(), "lacks_constants": encoder.left_out > 0})
        except Exception as error:  # a fault of ours must not become the program's
            log_fault("capturing a computation")
            text = json.dumps({"unreadable": f"{type(error).__name__}: {error}"})
        finally:
            sys.setrecursionlimit(limit)
        self._lacks_constants[computation.number] = encoder.left_out
        self.journal.write_file(f"{prefix}{computation.number}.json", text)

    def save_arguments(self, computation: Computation, arguments: Sequence[Any]) -> None:
        size = sum(getattr(argument, "nbytes", 0) for argument in arguments)
        if size <= MOST_DATA:
            encoder = self.journal.encoder(MOST_DATA)
            values = [encoder.array(argument) for argument in arguments]
            self.journal.write(ArgumentsSaved(computation.number, values))

    def _follow(self, *call: Any) -> None:
        if not self._has_run_ahead:
            self._has_run_ahead = True
            self.journal.write(RanAhead())
        self._marker.follow(*call)

    def _catch_up(self, computation: Computation) -> None:
        """It may have been lowered while another test or cell was being recorded."""
        if computation.number not in self._lacks_constants:
            self.save(computation, SMALL_ARRAY)
            self._note_compiler(computation)

    def _note_compiler(self, computation: Computation) -> None:
        if computation.backend and not self._backend_noted:
            self._backend_noted = True
            self.journal.write(BackendStarted(*computation.backend))
        if computation.compiler_options:
            options = Encoder().value(list(computation.compiler_options.items()))
            self.journal.write(CompilerOptions(computation.number, options))

    def _step(self, phase: str, computation: Computation, proceed: Callable[[], Any]) -> Any:
        with self._marker.step(phase, computation.number, computation.calls):
            try:
                return proceed()
            except Exception as error:
                step = {"phase": phase, "computation": computation.number, "call": computation.calls}
                self.journal.step_failed(error, **step)
                if 0 < self._lacks_constants[computation.number] <= AFTER_AN_ERROR:
                    self.save(computation, MOST_DATA, "whole-")
                raise
