"""The stricter walls for a stranger's code: it sees only the system, its interpreter and jaxshrink."""

import contextlib
import os
import re
import site
import stat
import sys
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import psutil

from jaxshrink.errors import UsageError
from jaxshrink.execute.confinement import Walls
from jaxshrink.execute.processes import means_for_a_stranger
from jaxshrink.execute.processes.means import SYSTEM

PACKAGE = Path(__file__).parents[1]
# XLA picks its kernels by what it reads in the last of these.
SETTINGS = map(Path, ["/etc/alternatives", "/etc/localtime", "/sys/devices/system/cpu"])
ALWAYS_READABLE = (*SYSTEM, *SETTINGS, PACKAGE)
MOST_PROCESSES = 256
LOOK_EVERY_SECONDS = 0.5
# What an empty file or folder counts for, so that a million of them pass the limit too.
SMALLEST_FILE = 4096


def why_unavailable() -> str | None:
    """Why nothing can be sandboxed on this machine, if that is so."""
    if means_for_a_stranger().confines:
        return None
    return "that needs Linux with user namespaces, or Linux 6.12 with Landlock"


def environment(home: Path) -> dict[str, str]:
    return {
        "PATH": "/usr/bin:/bin",
        "HOME": str(home),
        "LANG": "C.UTF-8",
        "PYTHONUSERBASE": site.getuserbase(),
    }


def walls(scratch: Path, pythons: Iterable[Path], folders: Iterable[Path], disk: float) -> Walls:
    """jaxshrink's own installation shows too, since the whole search runs inside."""
    installations = [part for python in [*pythons, Path(sys.executable)] for part in _installation(python)]
    readable = [*ALWAYS_READABLE, *installations]
    if site.ENABLE_USER_SITE:
        readable.append(Path(site.getusersitepackages()))
    readable += [folder for folder in folders if not folder.is_relative_to(scratch)]
    for folder in readable:
        if Path.home().resolve().is_relative_to(folder.resolve()):
            raise UsageError(f"The sandbox cannot show {folder}, because the home folder is in it.")
    return Walls(means_for_a_stranger(), scratch, tuple(dict.fromkeys(readable)), disk)


def _installation(python: Path) -> Iterator[Path]:
    """What an interpreter needs to start. Not its whole prefix, which may be the user's project."""
    prefixes = {python.parents[1], python.resolve().parents[1]}
    settings = python.parents[1] / "pyvenv.cfg"
    if settings.exists() and (home := re.search(r"^home *= *(.+)", settings.read_text(), re.MULTILINE)):
        prefixes.add(Path(home[1]).parent)
    for prefix in prefixes:
        yield from (prefix / part for part in ("bin", "lib", "lib64", "pyvenv.cfg"))


@dataclass
class Watch:
    """Measures how much disk and how many processes a sandbox uses."""

    scratch: Path  # holds every folder that the sandbox can write to
    disk: float  # in bytes
    passed: str | None = None  # the limit that was passed
    _next_look: float = 0

    def __call__(self) -> bool:
        """Whether the sandbox must be stopped."""
        if time.monotonic() >= self._next_look:
            self.look()
            self._next_look = time.monotonic() + LOOK_EVERY_SECONDS
        return self.passed is not None

    def look(self) -> None:
        processes = self._processes()
        sizes = (max(about.st_size, SMALLEST_FILE) for about in self._files(processes))
        if len(processes) > MOST_PROCESSES:
            self.passed = "process"
        elif any(used >= self.disk for used in accumulate(sizes)):
            self.passed = "disk"

    def _processes(self) -> list[psutil.Process]:
        """The child of ours that works in this scratch folder, and all that it has started."""
        for child in psutil.Process().children():
            with contextlib.suppress(psutil.Error):
                if child.environ().get("PWD") == str(self.scratch / "work"):
                    return [child, *child.children(recursive=True)]
        return []

    def _files(self, processes: list[psutil.Process]) -> Iterator[os.stat_result]:
        for folder, folders, names in os.walk(self.scratch):
            for name in [*folders, *names]:
                with contextlib.suppress(OSError):
                    yield os.lstat(os.path.join(folder, name))
        deleted = {about.st_ino: about for process in processes for about in _open_files(process)}
        yield from (about for about in deleted.values() if about.st_nlink == 0)


def _open_files(process: psutil.Process) -> Iterator[os.stat_result]:
    """A file takes room for as long as it is open, also if it has no name, as a temporary file has none."""
    with contextlib.suppress(OSError):
        for link in list(Path(f"/proc/{process.pid}/fd").iterdir()):
            with contextlib.suppress(OSError):
                about = link.stat()
                if stat.S_ISREG(about.st_mode):
                    yield about
