"""Note what a program takes from outside: the user's own modules, files, and standard input."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Callable
from typing import Any

from ..frames import owner, portable
from ..protocol import MOST_FILES, FileUsed, InputEnded, ModuleRun, Observe
from .journal import Journal

_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/lib", "/usr/share/")


def watch(journal: Journal, how: Observe) -> None:
    seen: set[FileUsed] = set()

    def used(path: Any, reads: bool, changes: bool) -> None:
        if isinstance(path, int) or len(seen) >= MOST_FILES:
            return
        path = os.path.abspath(os.fsdecode(path))
        if owner(path) != "user" or path.startswith((*_SYSTEM, how.folder)) or "__pycache__" in path:
            return
        event = FileUsed(portable(path), reads, changes)
        if event not in seen:
            seen.add(event)
            journal.write(event)

    def opened(path: Any, mode: Any, flags: int) -> None:
        used(path, not flags & (os.O_WRONLY | os.O_TRUNC), bool(flags & (os.O_WRONLY | os.O_RDWR)))

    def executed(code: Any) -> None:
        path = getattr(code, "co_filename", "<")
        if owner(path) == "user":
            for name, module in list(sys.modules.items()):
                if getattr(module, "__dict__", {}).get("__file__") == path and name != "__mp_main__":
                    journal.write(ModuleRun(name, portable(path), module.__package__))

    handlers: dict[str, Callable[..., None]] = {"open": opened, "exec": executed}
    for name in ("os.remove", "os.rename", "os.rmdir", "os.mkdir", "shutil.rmtree"):
        handlers[name] = lambda path, *_: used(path, False, True)

    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event in handlers:
            handlers[event](*arguments)

    sys.addaudithook(hear)


def copy_input(journal: Journal) -> None:
    sys.stdin = io.TextIOWrapper(io.BufferedReader(_CopiedInput(journal)), sys.stdin.encoding)


class _CopiedInput(io.RawIOBase):
    """Standard input. What is read is copied to the file `stdin`, since a pipe gives it only once."""

    name = "<stdin>"

    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 0

    def readinto(self, buffer: Any) -> int:
        data = os.read(0, len(buffer))
        with open(os.path.join(self._journal.folder, "stdin"), "ab") as copy:
            copy.write(data)
        if not data:
            self._journal.write(InputEnded())
        buffer[: len(data)] = data
        return len(data)
