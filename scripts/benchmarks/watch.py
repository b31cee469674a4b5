"""Run a command, and watch its time, its memory and its temporary files."""

import contextlib
import json
import math
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

LOOK_SECONDS = 0.1


@dataclass
class Watched:
    seconds: float = 0.0
    own_memory: int = 0  # the most that the command's own process held
    largest_memory: int = 0  # the most that any one process held
    disk: int = 0


def watch(
    command: Sequence[str | Path],
    folder: Path,
    env: Mapping[str, str],
    *,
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
    folder: Path, python: Path, env: Mapping[str, str], jobs: int, out: Path, options: Sequence[str] = ()
) -> tuple[Watched, dict[str, Any]]:
    """Reduce the folder's failing.py into `out`."""
    shutil.rmtree(out, ignore_errors=True)
    command = [sys.executable, "-m", "jaxshrink", "failing.py", "--python", str(python), "--out", str(out)]
    seen = watch([*command, "--jobs", str(jobs), *options], folder, env)
    return seen, json.loads((out / "result.json").read_text())
