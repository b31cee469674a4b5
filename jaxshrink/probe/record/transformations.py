"""Save the function under a transformation that fails, before JAX has transformed it."""

from __future__ import annotations

from .watcher import Watcher


def watch(watcher: Watcher, with_values: bool) -> None:
    """Nothing is saved yet, so such failures go by the source route."""
