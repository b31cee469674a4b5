"""The output folder: used by one run at a time, and written so that each file is always whole."""

import contextlib
import fcntl
import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from jaxshrink.errors import JaxshrinkError, UsageError

OURS = re.compile(r"repro\.py|report\.md|result\.json|data-\w+\.npy|\.partial")
LITTER = (".DS_Store", "__pycache__")


class OutputFolder:
    """Use it in a `with`. An earlier run's files stay until this run has something to put in their place."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def __enter__(self) -> "OutputFolder":
        self._created = not self.path.exists()
        with self._explaining(UsageError):
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock = os.open(self.path, os.O_RDONLY)
        try:
            self._claim()
        except BaseException:
            os.close(self._lock)
            raise
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(OSError):
            (self.path / ".partial").unlink(missing_ok=True)
            if self._created:
                self.path.rmdir()  # only if it is still empty
        os.close(self._lock)

    def earlier_result(self) -> dict[str, Any] | None:
        try:
            stored = json.loads((self.path / "result.json").read_bytes())
        except (OSError, ValueError):
            return None
        return (
            stored if isinstance(stored, dict) and {"format", "status", "checks"} <= stored.keys() else None
        )

    def save(self, files: Mapping[str, bytes]) -> None:
        """Write these files in order, then remove the others of ours."""
        with self._explaining(JaxshrinkError):
            for name, content in files.items():
                (self.path / ".partial").write_bytes(content)
                (self.path / ".partial").replace(self.path / name)
            for path in self.path.iterdir():
                if path.name not in files and OURS.fullmatch(path.name):
                    path.unlink()

    def _claim(self) -> None:
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(
                f"Another jaxshrink is writing to {self.path}. Choose another folder with --out."
            ) from None
        names = sorted(path.name for path in self.path.iterdir() if path.name not in (*LITTER, ".partial"))
        foreign = [name for name in names if not OURS.fullmatch(name)] if self.earlier_result() else names
        if foreign:
            raise UsageError(
                f"{self.path} holds files that jaxshrink did not write, such as {foreign[0]}.\n"
                "Choose a new or empty folder with --out."
            )
        with self._explaining(UsageError):
            (self.path / ".partial").touch()
            (self.path / ".partial").unlink()

    @contextlib.contextmanager
    def _explaining(self, error: type[JaxshrinkError]) -> Iterator[None]:
        try:
            yield
        except OSError as cause:
            kept = " The last good repro.py is still there." if (self.path / "repro.py").exists() else ""
            raise error(f"Cannot write to {self.path}: {cause.strerror}.{kept}") from None
