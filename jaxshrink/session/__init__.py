"""What stays the same throughout one run: its options, its clock, its machine, and where it reports."""

from jaxshrink.session.clock import Clock
from jaxshrink.session.log import Log, Progress
from jaxshrink.session.options import Options
from jaxshrink.session.session import Session

__all__ = ["Clock", "Log", "Options", "Progress", "Session"]
