"""Source text in, verdict out: workers, the cache, time limits and flaky failures."""

from jaxshrink.oracle.criteria import CommandSucceeds, SameFailure
from jaxshrink.oracle.machine import DEVICE_HELD, Machine, Step, device_is_held, read_step
from jaxshrink.oracle.oracle import Oracle
from jaxshrink.oracle.runner import Isolation, Runner
from jaxshrink.oracle.source import Outcome, Source

__all__ = [
    "DEVICE_HELD", "CommandSucceeds", "Isolation", "Machine", "Oracle", "Outcome", "Runner",
    "SameFailure", "Source", "Step", "device_is_held", "read_step",
]  # fmt: skip
