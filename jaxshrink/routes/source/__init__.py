"""Reduce the program's Python source."""

from jaxshrink.routes.source.reduction import reduce

__all__ = ["reduce"]
