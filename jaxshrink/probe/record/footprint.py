"""Note which of the user's own modules a program imports, and which files it opens."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import Any

from ..frames import owner

MOST_FILES = 10_000
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/lib", "/usr/share/")


def watch(write: Callable[..., None]) -> None:
    seen: set[tuple[str, bool]] = set()

    def opened(path: Any, mode: Any, flags: int) -> None:
        if isinstance(path, int) or len(seen) >= MOST_FILES:
            return
        path, reads = os.path.abspath(os.fsdecode(path)), not flags & (os.O_WRONLY | os.O_TRUNC)
        is_data = owner(path) == "user" and not path.startswith(_SYSTEM) and "__pycache__" not in path
        if is_data and (path, reads) not in seen:
            seen.add((path, reads))
            write("file", path=path, reads=reads)

    def executed(code: Any) -> None:
        path = getattr(code, "co_filename", "<")
        if owner(path) == "user":
            for name, module in list(sys.modules.items()):
                if getattr(module, "__dict__", {}).get("__file__") == path:
                    write("module", name=name, path=os.path.abspath(path), package=module.__package__)

    handlers: dict[str, Callable[..., None]] = {"open": opened, "exec": executed}

    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event in handlers:
            handlers[event](*arguments)

    sys.addaudithook(hear)
