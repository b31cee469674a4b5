"""The one place where a process starts: within walls, and under limits on time, memory and output."""

import contextlib
import enum
import math
import os
import re
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import psutil

from jaxshrink.execute.confinement import Walls, Witness
from jaxshrink.execute.processes.lifetime import REAPER, forget, keep
from jaxshrink.text import decoded

# Enough for an error that dumps its module; a program that prints gigabytes loses the start.
OUTPUT_KEPT = 4 << 20
ERROR_STARTS, ERROR_KEPT = (b"Traceback (most recent call last)", b"Check failed"), 1 << 18
# Looking for descendants reads the whole process table, so it is not done at every turn.
CENSUS_SECONDS = 0.5
POLL_SECONDS = 0.05
THROUGH_A_SHELL = ["/bin/sh", "-c", 'exec "$@"', "sh"]
_STARTING = threading.Lock()

Limit = Literal["time", "memory"]


@dataclass(frozen=True)
class Ending:
    status: int  # as subprocess gives it: negative for a signal
    output: str  # the end of stdout and stderr together
    seconds: float
    limit: Limit | None = None  # the limit that made us end it
    tries: tuple[str, ...] = ()  # to reach beyond its walls, as phrases


class Free(enum.Enum):
    """The only reasons to start a process without walls."""

    THE_REAL_RUN = "the first run of the user's program, which is their own"
    THE_USERS_CHECK = "the command of --check, on a file that holds none of the user's code"
    A_TOOL = "uv, ruff, a part of jaxshrink, or a question to an interpreter; none runs the user's code"


def _start(command: Sequence[str | Path], **how: Any) -> "subprocess.Popen[bytes]":
    """Without core dumps, and without a shell, which on macOS would lose the DYLD_ variables."""
    import resource  # here, since Windows lacks it and must still get as far as being told so

    with _STARTING:
        limits = resource.getrlimit(resource.RLIMIT_CORE)
        resource.setrlimit(resource.RLIMIT_CORE, (0, limits[1]))  # a child inherits it
        try:
            return subprocess.Popen(command, **how)
        except OSError:  # a shell says in its output why the command cannot be run
            return subprocess.Popen([*THROUGH_A_SHELL, *command], **how)
        finally:
            resource.setrlimit(resource.RLIMIT_CORE, limits)


class Child:
    """A process in a group of its own. Use it in a `with`, or `close` it."""

    def __init__(
        self,
        command: Sequence[str | Path],
        walls: Walls | Free,
        *,
        cwd: Path,
        env: Mapping[str, str] | None = None,
        stdin: int = subprocess.DEVNULL,
        pass_fds: Sequence[int] = (),
        shown: bool = False,
    ) -> None:
        """If it is `shown`, it prints where we do, and only its standard error is kept as well."""
        self._shown, self._witness, self._is_real = shown, None, walls is Free.THE_REAL_RUN
        env = {**(os.environ if env is None else env), "PWD": os.path.abspath(cwd)}
        if isinstance(walls, Walls):
            if walls.means.witnessed:
                self._witness = Witness(walls, env)
                pass_fds = [*pass_fds, self._witness.channel]
            command = walls.around(
                sys.executable, command, env, self._witness.channel if self._witness else None
            )
            env = walls.environment(env)
        self._process = _start(
            command,
            cwd=cwd,
            env=env,
            stdin=stdin,
            stdout=None if shown else subprocess.PIPE,
            stderr=subprocess.PIPE if shown else subprocess.STDOUT,
            pass_fds=pass_fds,
            start_new_session=True,
        )
        self.pid = self._process.pid
        keep(self.pid)
        if self._witness:
            self._witness.attend(self.pid)
        pipe = self._process.stdout or self._process.stderr
        assert pipe is not None
        self._pipe = pipe
        os.set_blocking(self._pipe.fileno(), False)
        self._output = bytearray()
        self._output_open = True
        self._groups = {self._process.pid}
        self._next_census = time.monotonic() + CENSUS_SECONDS

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def status(self) -> int | None:
        return self._process.poll()

    def send(self, number: int) -> None:
        """Give a signal to its whole group, as a terminal or a scheduler would."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, number)

    def pump(self, *others: int) -> list[int]:
        """Wait a moment for output or for one of `others`. Return those that can be read."""
        own = [self._pipe.fileno()] if self._output_open else []
        ready = select.select([*own, *others], [], [], POLL_SECONDS if own or others else 0.002)[0]
        self._read()
        return [descriptor for descriptor in ready if descriptor in others]

    def has_printed(self, pattern: re.Pattern[bytes]) -> bool:
        """Whether the end of the output that is not yet taken has this."""
        return pattern.search(self._output, max(len(self._output) - ERROR_KEPT, 0)) is not None

    def take_output(self) -> str:
        """What was printed since the last call."""
        self._read()
        output, self._output = self._output, bytearray()
        return decoded(output)

    def take_tries(self) -> tuple[str, ...]:
        """What it tried beyond its walls since the last call, where the kernel tells."""
        return self._witness.take_tries() if self._witness else ()

    def uses_more_than(self, memory: float) -> bool:
        """Whether the process and its descendants held more than `memory` bytes at a recent look."""
        if time.monotonic() < self._next_census:
            return False
        self._next_census = time.monotonic() + CENSUS_SECONDS
        return self._census() > memory

    def close(self) -> None:
        """End the process and all that it started. What a finished real run leaves behind goes on."""
        if self._pipe.closed:
            return
        if is_running := self.status is None:
            self._census()
        for group in self._groups:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                if is_running or not self._is_real:
                    os.killpg(group, signal.SIGKILL)
            forget(group)
        self._process.wait()
        if self._witness:
            self._witness.close()
        self._read()
        self._output_open = False
        self._pipe.close()

    def _read(self) -> None:
        for _ in range(64):  # bounded, or a program that never stops printing would outrun its limits
            try:
                data = os.read(self._pipe.fileno(), 1 << 20) if self._output_open else b""
            except BlockingIOError:
                return
            if not data:
                self._output_open = False
                return
            self._output += data
            if self._shown:
                with contextlib.suppress(OSError):  # a job goes on when its terminal is gone
                    sys.stderr.buffer.write(data)
                    sys.stderr.buffer.flush()
            if len(self._output) > 2 * OUTPUT_KEPT:
                self._shorten()

    def _shorten(self) -> None:
        """Keep the end, and the start of the last error before it, whose message may be megabytes long."""
        cut = len(self._output) - OUTPUT_KEPT
        start = max(self._output.rfind(words, 0, cut) for words in ERROR_STARTS)
        start = self._output.rfind(b"\n", 0, start) + 1 if start >= 0 else cut
        self._output[:cut] = self._output[start : min(start + ERROR_KEPT, cut)] + b"\n"

    def _census(self) -> int:
        """Note the groups that descendants have founded, and return the memory that all of them hold."""
        total = 0
        with contextlib.suppress(psutil.Error):
            root = psutil.Process(self._process.pid)
            for process in [root, *root.children(recursive=True)]:
                with contextlib.suppress(psutil.Error, ProcessLookupError):
                    total += process.memory_info().rss
                    is_new = os.getpgid(process.pid) == process.pid and process.pid not in self._groups
                    # The reaper of an inner jaxshrink is a descendant for a moment, and must outlive it.
                    if is_new and REAPER not in process.cmdline():
                        self._groups.add(process.pid)
                        keep(process.pid)
        return total


def run(
    command: Sequence[str | Path],
    walls: Walls | Free,
    *,
    cwd: Path,
    env: Mapping[str, str] | None = None,
    stdin: int = subprocess.DEVNULL,
    seconds: float = math.inf,
    memory: float = math.inf,
    watch: Callable[[], bool | None] = lambda: False,
    before_ending: Callable[[Child], None] = lambda child: None,
) -> Ending:
    """Run a command to its end. `watch` is called many times a second; True counts as the time limit.

    If `watch` raises, `before_ending` may let the child end by itself.
    """
    started = time.monotonic()
    limit: Limit | None = None
    with Child(command, walls, cwd=cwd, env=env, stdin=stdin) as child:
        try:
            while child.status is None and limit is None:
                child.pump()
                if child.uses_more_than(memory):
                    limit = "memory"
                elif watch() or time.monotonic() - started > seconds:
                    limit = "time"
        except BaseException:
            before_ending(child)
            raise
    assert child.status is not None
    return Ending(child.status, child.take_output(), time.monotonic() - started, limit, child.take_tries())
