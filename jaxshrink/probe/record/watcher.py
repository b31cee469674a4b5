"""The listener of an observed program: it records each computation, and each step that fails."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

from ..capture.computation import StartupSettings, capture_computation
from ..capture.encode import Encoder
from ..compat import hooks
from ..compat.hooks import Computation
from ..protocol import ArgumentsSaved, BackendStarted, CompilerOptions, log_fault
from ..steps import Marker
from .journal import Journal

SMALL_ARRAY = 64 << 10  # constants up to this size are recorded at once; a model's weights are not
MOST_DATA = 1 << 30  # of one call's real arguments
RECURSION = 10_000


class Watcher(hooks.Listener):
    """`wanted` names the calls whose real arguments are saved, as [computation or None, call]."""

    def __init__(self, journal: Journal, machine: dict[str, str], wanted: list[list[Any]]) -> None:
        self.journal, self._wanted = journal, wanted
        self._marker = Marker(os.path.join(journal.folder, "step"))
        self.settings = StartupSettings(machine)
        self._backend_noted = False

    def lower(self, computation: Computation, proceed: Callable[[], Any]) -> Any:
        wanted = any(number == computation.number for number, _ in self._wanted)
        self.save(computation, MOST_DATA if wanted else SMALL_ARRAY)
        return self._step("lower", computation, proceed)

    def compile(self, computation: Computation, backend: Any, proceed: Callable[[], Any]) -> Any:
        if not self._backend_noted:
            self._backend_noted = True
            device = backend.devices()[0].device_kind
            self.journal.write(BackendStarted(backend.platform, device))
        if computation.compiler_options:
            options = Encoder().value(list(computation.compiler_options.items()))
            self.journal.write(CompilerOptions(computation.number, options))
        return self._step("compile", computation, proceed)

    def run(self, computation: Computation, arguments: Sequence[Any], proceed: Callable[[], Any]) -> Any:
        if any(n in (None, computation.number) and call == computation.calls for n, call in self._wanted):
            self.save_arguments(computation, arguments)
        return self._step("run", computation, proceed)

    def save(self, computation: Computation, array_bytes: int) -> None:
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(max(limit, RECURSION))
        try:
            plain = capture_computation(computation, Encoder(self.journal.folder, array_bytes))
            text = json.dumps({**plain, **self.settings.changes()})
        except Exception as error:  # a fault of ours must not become the program's
            log_fault("capturing a computation")
            text = json.dumps({"unreadable": f"{type(error).__name__}: {error}"})
        finally:
            sys.setrecursionlimit(limit)
        with open(os.path.join(self.journal.folder, f"{computation.number}.json"), "w") as file:
            file.write(text)

    def save_arguments(self, computation: Computation, arguments: Sequence[Any]) -> None:
        size = sum(getattr(argument, "nbytes", 0) for argument in arguments)
        if size <= MOST_DATA:
            encoder = Encoder(self.journal.folder, MOST_DATA)
            values = [encoder.array(argument) for argument in arguments]
            self.journal.write(ArgumentsSaved(computation.number, values))

    def _step(self, phase: str, computation: Computation, proceed: Callable[[], Any]) -> Any:
        with self._marker.step(phase, computation.number, computation.calls):
            try:
                return proceed()
            except Exception as error:
                step = {"phase": phase, "computation": computation.number, "call": computation.calls}
                self.journal.step_failed(error, **step)
                raise
