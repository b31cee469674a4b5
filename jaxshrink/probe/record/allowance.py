"""Keep the cost of watching a program to a small share of its time."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from .. import compat
from ..compat import hooks
from ..compat.hooks import Computation

# What a call costs more when it goes through Python, and each array that goes in or out.
CALL_SECONDS, ARRAY_SECONDS = 300e-6, 20e-6
FEW_EQUATIONS = 10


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
        # Operations outside `jit` are many and seldom fail later, so they do not use up the others' time.
        self._eager, self._compiled = Allowance(0.03, 0.002), Allowance(0.12, 0.02)
        self._heard: dict[int, Allowance | None] = {}  # by a computation's number
        self._idle_since = time.monotonic()

    def are_heard(self, computation: Computation) -> bool:
        return self._allowance(computation) is not None

    def charged(self, computation: Computation, proceed: Callable[[], Any]) -> Any:
        started = time.monotonic()
        results = proceed()
        between, self._idle_since = started - self._idle_since, time.monotonic()
        if computation.calls > 1 and (allowance := self._allowance(computation)):
            arrays = len(computation.jaxpr.in_avals) + len(results)
            # Had we not waited, the device would have worked while the program prepared its next call.
            overlap = min(between, self._idle_since - started)
            allowance.spent += CALL_SECONDS + ARRAY_SECONDS * arrays + overlap
            if allowance.is_spent:
                self._heard = {n: None if a is allowance else a for n, a in list(self._heard.items())}
                allowance.renew()
                hooks.choose_paths_again()
        return results

    def _allowance(self, computation: Computation) -> Allowance | None:
        if computation.number not in self._heard:
            is_eager = computation.is_jaxs_own and compat.count_equations(computation.jaxpr) < FEW_EQUATIONS
            self._heard[computation.number] = self._eager if is_eager else self._compiled
        return self._heard[computation.number]
