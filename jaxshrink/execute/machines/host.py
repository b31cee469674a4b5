"""The interpreter and the environment in which programs run, and how the probe is started there."""

import json
import math
import os
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from jaxshrink.errors import JaxshrinkError
from jaxshrink.execute.confinement import Means, Walls
from jaxshrink.execute.failure import Phase
from jaxshrink.execute.processes import best_means, run
from jaxshrink.probe.protocol import Message
from jaxshrink.text import decoded

BOOT = Path(__file__).parents[2] / "probe" / "boot.py"
# These belong to the program, not to the machine: a repro sets the ones that it needs by itself.
_FLAG = re.compile(r"XLA_FLAGS|LIBTPU_INIT_ARGS|JAX_(?!PLATFORM|TRACEBACK).*")
# But this one of XLA's says where the machine has CUDA, without which no GPU kernel is compiled.
_CUDA_FOLDER = re.compile(r"--xla_gpu_cuda_data_dir=\S+")
_DEVICE_HELD = re.compile(
    r"TPU is already in use|libtpu_lockfile|(?:/dev/(?:accel|vfio)\S*|open\(.*\)).*Device or resource busy"
    r"|CUDA_ERROR_DEVICE_UNAVAILABLE|CUDA-capable device.{0,20}busy|initialize backend.*(?:in use|busy)"
    r"|open\(/dev/(?:accel|vfio)\S*\): Operation not permitted"
    r"|no supported devices found for platform (?:CUDA|ROCM)"
)
# After one of these, every later call to the device fails, for as long as the process lives.
_DEVICE_SPOILT = re.compile(
    r"(?:CUDA_ERROR_|cudaError|hipError|HIP_ERROR_)(?i:illegal|misaligned|launch|assert|hardware|invalid_?(?:pc|address)"
    r"|ecc|unknown)|illegal (?:memory access|instruction)|misaligned address|unspecified launch failure"
    r"|device-side assert|CU(?:BLAS|DNN)_STATUS_EXECUTION_FAILED|[Cc]ore halted"
)
NO_MEANS = (
    "This system cannot confine a process, so your code is not run a second time; "
    "in a throwaway container, pass --unconfined."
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
    unconfined: bool = False  # the user has lifted the walls

    @property
    def means(self) -> Means:
        return best_means(self.unconfined)

    @property
    def may_run_users_code(self) -> bool:
        return self.means.confines or self.unconfined

    def walls(self, scratch: Path, ours: bool) -> Walls:
        """Every run but the real one gets its walls here. With no means, only code of `ours` may run."""
        if not (ours or self.may_run_users_code):
            raise JaxshrinkError(NO_MEANS)
        return Walls(self.means, scratch)

    def lets_a_run_write_in(self, folder: Path, scratch: Path) -> bool:
        """An overlay refuses in a folder of another group, or with a mount below it."""
        if self.means.name != "overlay":
            return not self.means.refuses_writes
        trial = ["/bin/sh", "-c", ": > .jaxshrink-$$"]
        return run(trial, Walls(self.means, scratch), cwd=folder, env=self.environment).status == 0

    @property
    def flags(self) -> dict[str, str]:
        """The variables that the user's program gets, but a candidate must set by itself."""
        return {name: value for name, value in self.environment.items() if _FLAG.fullmatch(name)}

    @property
    def without_flags(self) -> dict[str, str]:
        kept = {name: value for name, value in self.environment.items() if not _FLAG.fullmatch(name)}
        cuda = _CUDA_FOLDER.findall(self.environment.get("XLA_FLAGS", ""))
        return {**kept, "XLA_FLAGS": cuda[-1]} if cuda else kept

    def keeping_own_flags(self, code: str) -> str:
        """Where `code` replaces XLA_FLAGS, the machine's flag stays. No line moves."""
        own = self.without_flags.get("XLA_FLAGS")
        return (
            re.sub(r"environ\[.XLA_FLAGS.\] = ", lambda set_: f"{set_[0]}{own + ' '!r} + ", code)
            if own
            else code
        )

    @property
    def for_candidates(self) -> dict[str, str]:
        """A candidate takes only as much of a GPU's memory as it needs."""
        return {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", **self.without_flags}

    def probe(self, module: str, message: Message) -> list[str | Path]:
        return [self.python, BOOT, module, decoded(message.line())]


def device_is_held(text: str) -> bool:
    """Whether this is how a backend says that another process has its device."""
    return _DEVICE_HELD.search(text) is not None


def device_is_spoilt(text: str) -> bool:
    """Whether the process that said this can do nothing more on its device."""
    return _DEVICE_SPOILT.search(text) is not None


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
