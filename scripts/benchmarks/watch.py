"""Run a command, and watch its time, its memory, its temporary files and the file that it reduces."""

import contextlib
import json
import math
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

from jaxshrink.text import count_tokens

LOOK_SECONDS = 0.1


@dataclass
class Watched:
    seconds: float = 0.0
    own_memory: int = 0  # the most that the command's own process held
    largest_memory: int = 0  # the most that any one process held
    disk: int = 0
    trace: list[tuple[float, int]] = field(default_factory=list)  # seconds and tokens, at each change


def watch(
    command: Sequence[str | Path],
    folder: Path,
    env: Mapping[str, str],
    *,
    reduced: Path | None = None,
    seconds: float = math.inf,
) -> Watched:
    seen, started = Watched(), time.monotonic()
    with tempfile.TemporaryDirectory() as temporary:
        quiet: dict[str, Any] = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
        process = psutil.Popen(command, cwd=folder, env={**env, "TMPDIR": temporary}, **quiet)
        running = True
        while running:
            with contextlib.suppress(psutil.TimeoutExpired):
                process.wait(LOOK_SECONDS)
                running = False
            seen.seconds = time.monotonic() - started
            with contextlib.suppress(psutil.Error, OSError):
                tokens = count_tokens(reduced.read_text(errors="replace")) if reduced else 0
                if tokens and tokens != (seen.trace[-1][1] if seen.trace else None):
                    seen.trace.append((round(seen.seconds, 1), tokens))
            with contextlib.suppress(psutil.Error, OSError):
                family = [process, *process.children(recursive=True)]
                if seen.seconds > seconds:
                    for member in family:
                        member.send_signal(signal.SIGKILL)
                memory = [member.memory_info().rss for member in family]
                seen.own_memory = max(seen.own_memory, memory[0])
                seen.largest_memory = max(seen.largest_memory, *memory)
                files = (Path(root, name) for root, _, names in os.walk(temporary) for name in names)
                seen.disk = max(seen.disk, sum(path.lstat().st_size for path in files))
    return seen


def shrink(
    folder: Path, python: Path, env: Mapping[str, str], jobs: int, options: Sequence[str] = ()
) -> tuple[Watched, dict[str, Any]]:
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "out")
        command = [
            sys.executable,
            "-m",
            "jaxshrink",
            "failing.py",
            "--python",
            str(python),
            "--out",
            str(out),
        ]
        seen = watch([*command, "--jobs", str(jobs), *options], folder, env, reduced=out / "repro.py")
        return seen, json.loads((out / "result.json").read_text())
