"""Tell the reaper what it must remove if the driver is killed."""

import contextlib
import functools
import json
import select
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

REAPER = str(Path(__file__).with_name("reaper.py"))
_LOCK = threading.Lock()
SIGNAL_SECONDS = 0.2  # a scheduler signals the processes of a job one after another


@functools.cache
def _reaper() -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        [sys.executable, "-I", "-S", REAPER],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        cwd="/",
        start_new_session=True,
    )


def _tell(action: str, item: int | str) -> None:
    with _LOCK, contextlib.suppress(BrokenPipeError):  # the run goes on if someone has killed the reaper
        pipe = _reaper().stdin
        assert pipe is not None
        pipe.write(json.dumps([action, item]).encode() + b"\n")


def whole_job_got(number: int) -> bool:
    """Whether a signal that we got went to our children too, as Slurm sends it. The reaper gets it then."""
    pipe = _reaper().stdout
    assert pipe is not None
    return bool(select.select([pipe], [], [], SIGNAL_SECONDS)[0]) and number in pipe.read(64)


keep = functools.partial(_tell, "keep")
forget = functools.partial(_tell, "forget")


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder that is removed even after SIGKILL."""
    with tempfile.TemporaryDirectory(prefix="jaxshrink-", ignore_cleanup_errors=True) as name:
        keep(name)
        yield Path(name).resolve()
    forget(name)
