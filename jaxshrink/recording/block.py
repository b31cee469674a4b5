"""Record a block of this very process. It is the one place where the driver's code and the probe meet."""

import contextlib
import functools
import platform
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from jaxshrink.execute.processes import Ending
from jaxshrink.probe.check import release
from jaxshrink.probe.protocol import Observe
from jaxshrink.probe.record import in_process
from jaxshrink.recording import contents, storing
from jaxshrink.recording.recording import Recording
from jaxshrink.recording.storing import Manifest
from jaxshrink.report import Environment


class RecordedBlock:
    """Making one starts to record. If the process dies before `end`, the folder holds what is known."""

    def __init__(self, out: Path, *, nan: bool = False, every_call: bool = False) -> None:
        self._manifest = replace(_manifest(), started=time.time(), nan=nan)
        self.folder = storing.claim(out, self._manifest)
        self.absolute = self.folder.absolute()  # the block may change the current folder
        in_process.begin(Observe(str(self.absolute), nan=nan, every_call=every_call))

    def end(self, error: BaseException | None) -> bool:
        """Whether there is a failure. Otherwise the folder is removed."""
        in_process.end(error)
        ending = Ending(1 if error else 0, "", time.time() - self._manifest.started)
        recording = Recording.read(self.absolute, ending, Environment(sys.executable, "", "", {}))
        if recording.has_failure:
            storing.finish(recording, self._manifest, self.absolute)
            return True
        storing.discard(self.absolute)
        return False


@contextlib.contextmanager
def recorded(out: Path, nan: bool) -> Iterator[None]:
    block, error = RecordedBlock(out, nan=nan), None
    try:
        yield
    except Exception as raised:
        error = raised
        raise
    finally:
        if block.end(error):
            folder = block.folder if block.folder.exists() else block.absolute
            print(contents.outcome(folder)[0], file=sys.stderr)


@functools.cache
def _manifest() -> Manifest:
    system = f"{platform.system()} {platform.machine()}"
    return Manifest(python=platform.python_version(), system=system, packages=release.packages())
