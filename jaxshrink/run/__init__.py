"""One run's options and shared state: its clock, its oracle, and its best repro so far."""

from jaxshrink.run.clock import Clock, OutOfTime
from jaxshrink.run.options import Options
from jaxshrink.run.progress import Progress
from jaxshrink.run.repro import Repro
from jaxshrink.run.run import Run

__all__ = ["Clock", "Options", "OutOfTime", "Progress", "Repro", "Run"]
