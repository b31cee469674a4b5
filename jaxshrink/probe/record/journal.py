"""The journal of an observed program."""

from __future__ import annotations

import json
import os
import resource
from typing import Any

from .. import frames


class Journal:
    """One JSON object a line, written at once, so that a crash loses nothing."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._file = os.open(os.path.join(folder, "journal"), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        self._process = os.getpid()
        self._errors: list[BaseException] = []

    def write(self, event: str, **details: Any) -> None:
        if os.getpid() == self._process:  # a forked child has no part in it
            os.write(self._file, json.dumps({"event": event, **details}).encode() + b"\n")

    def step_failed(self, error: BaseException, **step: Any) -> None:
        self._errors.append(error)
        self.write("error", **step, **frames.describe(error))

    def program_failed(self, error: BaseException) -> None:
        causes = list(frames.chain(error))
        self.write(
            "end",
            **frames.describe(error),
            caused_by=[i for i, known in enumerate(self._errors) if any(known is c for c in causes)],
            chain=[type(cause).__name__ for cause in causes],
            missing=getattr(error, "name", None) if isinstance(error, ModuleNotFoundError) else None,
            had_children=resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss > 0,
        )
