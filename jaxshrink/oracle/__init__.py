"""Source text in, verdict out: the cache, time limits and flaky failures."""

from jaxshrink.oracle.criterion import SameFailure
from jaxshrink.oracle.oracle import Oracle

__all__ = ["Oracle", "SameFailure"]
