"""The folder of built environments: what it holds, which of them are in use, and its size limit."""

import contextlib
import fcntl
import os
import shutil
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import IO

import platformdirs

from jaxshrink.errors import UsageError

DEFAULT_LIMIT_GB = 20
# The open files whose shared locks say "in use". Outside `borrowing`, they last as long as the process.
_HELD_BY_PROCESS: dict[Path, IO[str]] = {}
_held: ContextVar[dict[Path, IO[str]]] = ContextVar("held", default=_HELD_BY_PROCESS)


@dataclass(frozen=True)
class CachedEnvironment:
    home: Path
    size: int  # in bytes
    last_used: datetime

    @property
    def python(self) -> str:
        """Such as "3.11", or "" if the build was cut short."""
        return "".join(folder.name.removeprefix("python") for folder in self.home.glob("lib/python3*"))

    @property
    def packages(self) -> dict[str, str]:
        records = sorted(self.home.glob("lib/python*/site-packages/*.dist-info"))
        return {name: version for name, _, version in (record.stem.partition("-") for record in records)}


def cache_folder() -> Path:
    if chosen := os.environ.get("JAXSHRINK_CACHE"):
        return Path(chosen).expanduser().absolute()
    # On macOS, only recent releases of platformdirs read this variable.
    if caches := os.environ.get("XDG_CACHE_HOME"):
        return Path(caches).absolute() / "jaxshrink"
    return platformdirs.user_cache_path("jaxshrink")


def size_limit() -> float:
    """In bytes."""
    text = os.environ.get("JAXSHRINK_CACHE_GB") or str(DEFAULT_LIMIT_GB)
    with contextlib.suppress(ValueError):
        if float(text) >= 0:
            return float(text) * 1e9
    raise UsageError(f"JAXSHRINK_CACHE_GB must be a number of gigabytes, such as 20, not {text!r}.")


def hold(home: Path) -> None:
    """Keep any process from removing this environment, and note that it was used now."""
    held = _held.get()
    if home not in held:
        held[home] = home.with_suffix(".used").open("a+")  # NFS gives a shared lock only to a reader
        fcntl.flock(held[home], fcntl.LOCK_SH)
    os.utime(held[home].fileno())


@contextlib.contextmanager
def borrowing() -> Iterator[None]:
    """Let go, at the end of this block, of the environments that this thread builds or finds in it."""
    held: dict[Path, IO[str]] = {}
    token = _held.set(held)
    try:
        yield
    finally:
        _held.reset(token)
        for file in held.values():
            file.close()


def cached_environments() -> list[CachedEnvironment]:
    """The most recently used first."""
    found = []
    for home in (cache_folder() / "environments").glob("[0-9a-f]" * 16):
        with contextlib.suppress(FileNotFoundError):  # another process has just removed it
            used = home.with_suffix(".used")
            seconds = (used if used.exists() else home).stat().st_mtime
            found.append(CachedEnvironment(home, _size(home), datetime.fromtimestamp(seconds)))
    return sorted(found, key=lambda environment: environment.last_used, reverse=True)


def prune(limit: float) -> list[CachedEnvironment]:
    """Remove the least recently used environments until the rest fit in `limit` bytes. Return them."""
    environments = cached_environments()
    total = sum(environment.size for environment in environments)
    removed = []
    for environment in reversed(environments):
        if (total > limit or limit == 0) and _remove_unless_used(environment.home):
            total -= environment.size
            removed.append(environment)
    return removed


def _remove_unless_used(home: Path) -> bool:
    with home.with_suffix(".used").open("a") as used:
        try:
            fcntl.flock(used, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        (home / "ready").unlink(missing_ok=True)  # first, in case we are interrupted
        shutil.rmtree(home, ignore_errors=True)
    return True


def _size(home: Path) -> int:
    """A finished environment is measured once, since that takes a look at 10,000 files."""
    note = home / "size"
    with contextlib.suppress(OSError, ValueError):
        return int(note.read_text())
    finished = (home / "ready").exists()
    size = sum(os.lstat(Path(folder, name)).st_size for folder, _, names in os.walk(home) for name in names)
    if finished:
        with contextlib.suppress(OSError):
            note.write_text(str(size))
    return size
