"""Reduce the computation that fails in a cell: in other processes if they can have the device, else here."""

import contextlib
import os
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

from jaxshrink.execute import processes
from jaxshrink.execute.confinement import Walls
from jaxshrink.execute.environments import Interpreter
from jaxshrink.execute.machines import DeviceMachine, Host
from jaxshrink.execute.machines.kernel import KernelMachine
from jaxshrink.execute.session import Clock, Log, Options, Session
from jaxshrink.execute.session.start import started
from jaxshrink.probe.check.in_kernel import answer_here
from jaxshrink.recording import GivenRecording, Recording, Subject
from jaxshrink.recording.opening import Stored
from jaxshrink.recording.settings import LISTS_OF_FLAGS, portable_flags

TRY_THE_DEVICE = "import jax; jax.jit(lambda x: x + 1)(1.0); print('platform', jax.devices()[0].platform)"
IN_THE_KERNEL = (
    "This kernel holds the device, so the repro is sought and confirmed here, and not in a new process."
)


class GivenCell(GivenRecording):
    def __init__(self, options: Options, stored: Stored, cells: list[str]) -> None:
        self._cells, self._in_kernel = cells, not _device_is_free(stored.recording.platform)
        # An explainer's changes to flags would have no effect in the kernel.
        super().__init__(replace(options, explain=False) if self._in_kernel else options, stored)

    def started(self, clock: Clock, log: Log) -> contextlib.AbstractContextManager[Session]:
        flags = [f for name in LISTS_OF_FLAGS for f in portable_flags(os.environ.get(name, ""))]
        kernel = partial(KernelMachine, answer_here, [flag.partition("=")[0] for flag in flags])
        if self._in_kernel:
            log.note(IN_THE_KERNEL, shareable=True)
        interpreter = Interpreter(Path(sys.executable), "this kernel's")
        return started(
            self.options, interpreter, clock, log, usual=kernel if self._in_kernel else DeviceMachine
        )

    def subject(self, session: Session) -> Subject:
        return Cells(self._stored.digest, tuple(self._cells), None, Path.cwd(), Path.cwd())

    def _here(self, session: Session, recording: Recording) -> Recording:
        then = recording.environment
        return replace(
            recording, environment=replace(session.environment, platform=then.platform, device=then.device)
        )


class Cells(Subject):
    """Its `args` are the texts of the cells, by their numbers."""

    def line(self, recorded: str, number: int) -> str | None:
        cell = self.cell(recorded, number)
        if cell is None:
            return super().line(recorded, number)
        text = "".join(self.args[cell[0] : cell[0] + 1])
        return "".join(text.splitlines()[number - 1 : number]).strip() or None


def _device_is_free(platform: str | None) -> bool:
    """A backend that is refused its device may fall back on the CPU."""
    variables = Host(Path(sys.executable)).for_candidates
    with processes.scratch_folder() as scratch:
        walls = Walls(processes.best_means(), scratch)
        ending = processes.run(
            [sys.executable, "-c", TRY_THE_DEVICE], walls, cwd=scratch, env=variables, seconds=120
        )
    return ending.status == 0 and f"platform {platform or ''}" in ending.output
