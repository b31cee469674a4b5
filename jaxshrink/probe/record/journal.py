"""The journal of an observed program."""

from __future__ import annotations

import contextlib
import os
import resource
import sys
from typing import Any

from .. import frames
from ..protocol import Message, ProgramFailed, StepFailed


class Journal:
    """One event a line, written at once, so that a crash loses nothing."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._file = os.open(os.path.join(folder, "journal"), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        self._process = os.getpid()
        self._errors: list[BaseException] = []

    def write(self, event: Message) -> None:
        if os.getpid() == self._process:  # a forked child has no part in it
            os.write(self._file, event.line())

    def end_program(self, status: int) -> None:
        """What was sought is in the journal, so the rest of the program need not be waited for."""
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(OSError, ValueError):
                stream.flush()
        os._exit(status)

    def step_failed(self, error: BaseException, **step: Any) -> None:
        self._errors.append(error)
        self.write(StepFailed(**step, **frames.describe(error)))

    def program_failed(self, error: BaseException, in_thread: bool = False) -> None:
        causes = list(frames.chain(error))
        self.write(
            ProgramFailed(
                **frames.describe(error),
                caused_by=[i for i, known in enumerate(self._errors) if any(known is c for c in causes)],
                classes=[base.__name__ for cause in causes for base in type(cause).__mro__],
                had_children=resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss > 0,
                in_thread=in_thread,
            )
        )
