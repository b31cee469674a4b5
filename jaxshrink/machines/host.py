"""The interpreter and the environment in which programs run, and how the probe is started there."""

import json
import math
import os
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from jaxshrink.failure import Phase
from jaxshrink.probe.protocol import Message
from jaxshrink.text import decoded

BOOT = Path(__file__).parents[1] / "probe" / "boot.py"
# These belong to the program, not to the machine: a repro sets the ones that it needs by itself.
_FLAG = re.compile(r"XLA_FLAGS|LIBTPU_INIT_ARGS|JAX_(?!PLATFORM|TRACEBACK).*")
_DEVICE_HELD = re.compile(
    r"TPU is already in use|libtpu_lockfile|(?:/dev/(?:accel|vfio)\S*|open\(.*\)).*Device or resource busy"
    r"|CUDA_ERROR_DEVICE_UNAVAILABLE|CUDA-capable device.{0,20}busy|initialize backend.*(?:in use|busy)"
)
DEVICE_HELD = (
    "Another program holds the accelerator, so a new process cannot start JAX's backend.\n"
    "End that program (in a notebook, restart the runtime and do not use JAX in it), then run this again."
)


@dataclass(frozen=True)
class Host:
    python: Path
    environment: Mapping[str, str] = field(default_factory=lambda: dict(os.environ))
    memory: float = math.inf  # bytes, for each program

    @property
    def flags(self) -> dict[str, str]:
        """The variables that the user's program gets, but a candidate must set by itself."""
        return {name: value for name, value in self.environment.items() if _FLAG.fullmatch(name)}

    @property
    def without_flags(self) -> dict[str, str]:
        return {name: value for name, value in self.environment.items() if not _FLAG.fullmatch(name)}

    def probe(self, module: str, message: Message) -> list[str | Path]:
        return [self.python, BOOT, module, decoded(message.line())]


def device_is_held(text: str) -> bool:
    """Whether this is how a backend says that another process has its device."""
    return _DEVICE_HELD.search(text) is not None


@dataclass(frozen=True)
class Step:
    phase: Phase
    computation: int
    call: int
    started: float = 0.0

    @property
    def seconds(self) -> float:
        return time.time() - self.started


def read_step(marker: Path) -> Step | None:
    """The step that the probe is taking, or was taking when it died."""
    try:
        fields = json.loads(marker.read_bytes())
    except (FileNotFoundError, ValueError):  # not written yet, or being written
        return None
    return Step(*fields) if fields else None
