"""Keep the cost of watching a program to a small share of its time."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from ..compat import hooks
from ..compat.hooks import Computation

# What a call costs more when it goes through Python, and each array that goes in or out.
CALL_SECONDS, ARRAY_SECONDS = 300e-6, 20e-6


class Allowance:
    """Some seconds to begin with, and a share of all that pass."""

    def __init__(self, seconds: float, share: float) -> None:
        self._seconds, self._share = seconds, share
        self.renew()

    def renew(self) -> None:
        self._since, self.spent = time.monotonic(), 0.0

    @property
    def is_spent(self) -> bool:
        return self.spent > self._seconds + self._share * (time.monotonic() - self._since)


class LaterCalls:
    """JAX's fast path hides all calls but a computation's first. It is kept off while that costs little."""

    def __init__(self) -> None:
        self._allowance = Allowance(0.1, 0.02)
        self._newest = self._last_released = -1  # numbers of computations
        self._idle_since = time.monotonic()

    def are_heard(self, computation: Computation) -> bool:
        return computation.number > self._last_released

    def charged(self, computation: Computation, proceed: Callable[[], Any]) -> Any:
        started = time.monotonic()
        results = proceed()
        between, self._idle_since = started - self._idle_since, time.monotonic()
        self._newest = max(self._newest, computation.number)
        if computation.calls > 1 and self.are_heard(computation):
            arrays = len(computation.jaxpr.in_avals) + len(results)
            # Had we not waited, the device would have worked while the program prepared its next call.
            overlap = min(between, self._idle_since - started)
            self._allowance.spent += CALL_SECONDS + ARRAY_SECONDS * arrays + overlap
            if self._allowance.is_spent:
                self._last_released = self._newest
                self._allowance.renew()
                hooks.choose_paths_again()
        return results
