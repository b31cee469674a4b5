"""`%load_ext jaxshrink`, and then `%%jaxshrink` on the cell that fails."""

import contextlib
import os
import re
import shlex
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click
from IPython.display import Markdown, display

from jaxshrink import processes
from jaxshrink.cli.display import live_progress, print_result
from jaxshrink.cli.shrink import shrink
from jaxshrink.errors import JaxshrinkError, UsageError
from jaxshrink.machines import DeviceMachine, Host
from jaxshrink.machines.kernel import KernelMachine
from jaxshrink.pipeline import explaining_system_errors, shrink_given
from jaxshrink.probe import frames
from jaxshrink.probe.check.in_kernel import answer_here
from jaxshrink.probe.record import in_process
from jaxshrink.recording import GivenRecording, Recording, Subject, storing
from jaxshrink.recording.block import Block
from jaxshrink.recording.opening import Stored, open_one
from jaxshrink.recording.settings import LISTS_OF_FLAGS, portable_flags
from jaxshrink.report import Result
from jaxshrink.session import Clock, Log, Options, Session
from jaxshrink.session.start import started

RECORDING = Path("jaxshrink-recording")
OPTIONS = ("out", "max_time", "jobs", "match", "nan", "private", "explain", "stats", "verbose")
TRY_THE_DEVICE = "import jax; jax.jit(lambda x: x + 1)(1.0); print('platform', jax.devices()[0].platform)"
IN_THE_KERNEL = (
    "This kernel holds the device, so the repro is sought and confirmed here, and not in a new process."
)
NO_COMPUTATION = (
    "It fails outside any computation that JAX has traced, so only its source can be reduced.\n"
    "That runs the cells before it again: save the notebook and run `!jaxshrink NOTEBOOK.ipynb`."
)


def shrink_cell(shell: Any, line: str, cell: str) -> None:
    try:
        with explaining_system_errors():
            options, stats = _options(line)
            block = Block(RECORDING, nan=options.nan, every_call=True)
            folder = block.folder.absolute()
            print(f"If the kernel dies, restart it and run `!jaxshrink {block.folder}`.", flush=True)
            error = _run(shell, cell, block)
            result = _reduced(shell, options, folder) if (folder / "journal").exists() else None
    except JaxshrinkError as refusal:
        print(refusal, file=sys.stderr)
        return
    if result:
        with contextlib.redirect_stderr(sys.stdout):
            print_result(result, stats)
        if result.repro:
            display(Markdown((result.folder / "report.md").read_text(encoding="utf-8")))
            return
    if error:
        raise error
    print("The cell did not fail." + ("" if options.nan else " If it gives a NaN, use `%%jaxshrink --nan`."))


def _options(line: str) -> tuple[Options, bool]:
    parameters = [parameter for parameter in shrink.params if parameter.name in OPTIONS]
    try:
        command = click.Command("%%jaxshrink", params=parameters, add_help_option=False)
        given = command.make_context(None, shlex.split(line)).params
    except (click.ClickException, ValueError) as error:
        raise UsageError(f"%%jaxshrink: {error}\n`%%jaxshrink?` lists the options.") from None
    stats = given.pop("stats")
    return Options("The cell", python=sys.executable, **given), stats


def _run(shell: Any, cell: str, block: Block) -> Exception | None:
    """With the notebook's own variables. Its lines count from the one that says `%%jaxshrink`."""
    error = None
    try:
        blank = re.match(r"(?:[ \t]*\n)*", cell)[0].count("\n")  # type: ignore[index]
        source = "\n" * (1 + blank) + shell.transform_cell(cell)
        name = shell.compile.cache(source, len(shell.history_manager.input_hist_raw) - 1)
        frames.name_cells(getattr(shell.compile, "_filename_map", {}))
        exec(compile(source, name, "exec"), shell.user_global_ns, shell.user_ns)
    except Exception as raised:
        error = raised
    finally:
        block.end(error)
    return error


def _reduced(shell: Any, options: Options, folder: Path) -> Result | None:
    """The recording stays if that gives no repro."""
    with processes.scratch_folder() as scratch, contextlib.redirect_stderr(sys.stdout):
        stored = open_one(folder, scratch)
        if not stored.recording.numbers:
            storing.discard(folder)
            print(NO_COMPUTATION)
            return None
        try:
            with live_progress() as progress:
                result = shrink_given(
                    GivenCell(options, stored, shell.history_manager.input_hist_raw), progress
                )
        finally:
            in_process.resume()
    if result.repro:
        storing.discard(folder)
    return result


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
        return started(self.options, None, clock, log, usual=kernel if self._in_kernel else DeviceMachine)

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
        return (
            "".join("".join(self.args[cell[0] : cell[0] + 1]).splitlines()[number - 1 : number]).strip()
            or None
        )


def _device_is_free(platform: str | None) -> bool:
    """A backend that is refused its device may fall back on the CPU."""
    variables = Host(Path(sys.executable)).for_candidates
    ending = processes.run([sys.executable, "-c", TRY_THE_DEVICE], cwd=Path("/"), env=variables, seconds=120)
    return ending.status == 0 and f"platform {platform or ''}" in ending.output
