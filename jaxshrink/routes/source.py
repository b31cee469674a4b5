"""Reduce the program's Python source."""

from jaxshrink.observe import Observation
from jaxshrink.routes import Declined
from jaxshrink.run import Run


def reduce(run: Run, seen: Observation) -> None:
    raise Declined("its source cannot be reduced yet")
