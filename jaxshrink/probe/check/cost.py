"""What a function costs to compile, in temporary memory, and to run."""

from __future__ import annotations

import statistics
import time
from collections.abc import Sequence
from typing import Any

import jax

from .memory import operations

MOST_CALLS, ENOUGH_SECONDS = 100, 0.05
NEEDS_NO_WARM_UP = 0.25  # seconds; beside a call this long, what only the first one does is nothing


def costs(function: Any, arguments: Sequence[Any], clock: str | None) -> dict[str, Any]:
    """It is run only if there is a `clock`, which names a function of `time`."""
    lowered = function.lower(*arguments)
    started = time.process_time()
    compiled = lowered.compile()
    amounts = {"compile": time.process_time() - started}
    if (analysis := compiled.memory_analysis()) is not None:
        amounts["memory"] = analysis.temp_size_in_bytes
    started = time.monotonic()
    if clock:
        amounts["run"] = statistics.median(timed_calls(compiled, arguments, clock, ENOUGH_SECONDS))
    waited = time.monotonic() - started
    return {"amounts": amounts, "waited": waited, "operations": operations(compiled.as_text() or "")}


def timed_calls(compiled: Any, arguments: Sequence[Any], clock: str, enough: float) -> list[float]:
    now = getattr(time, clock)

    def timed() -> float:
        given = [x.copy() if isinstance(x, jax.Array) else x for x in arguments]  # it may donate them
        given = jax.block_until_ready(jax.device_put(given))
        started = now()
        jax.block_until_ready(compiled(*given))
        return now() - started

    first = timed()
    seconds = [first if first > NEEDS_NO_WARM_UP else timed()]
    while len(seconds) < MOST_CALLS and sum(seconds) < enough:
        seconds.append(timed())
    return seconds
