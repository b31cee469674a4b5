"""The listener that checks each call's results: against a reference, and for NaNs."""

from __future__ import annotations

import collections
import os
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from .. import compat
from ..compat.hooks import Computation
from ..protocol import NanMade, NanMasked, NotAudited, WrongResult, log_fault
from ..values.compare import disagreement
from ..values.evaluate import bind_unsharded, typed
from ..values.nans import FOREIGN, Maker, NanTracker, Tracked, healed, nans_in
from ..values.rounding import is_float
from .watcher import MOST_DATA, Watcher

SECONDS = 120  # for evaluating one call
# After this much time on one computation, only its calls 2, 4, 8 and so on are compared.
SECONDS_FOR_EVERY_CALL = 10


class Auditor(Watcher):
    """Stops at the first wrong result. Journals the maker of the latest NaN whenever that changes."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._spent: dict[int, float] = collections.defaultdict(float)
        self._makers: list[Maker] = []
        self._tracked: dict[int, Tracked] = {}  # by the id of a live array that has NaNs
        self._latest: int | None = None

    def run(self, computation: Computation, arguments: Sequence[Any], proceed: Callable[[], Any]) -> Any:
        avals = computation.jaxpr.in_avals
        if [np.shape(argument) for argument in arguments] != [getattr(aval, "shape", ()) for aval in avals]:
            return super().run(computation, arguments, proceed)  # an older pmap's: one replica's jaxpr
        copies = [typed(argument, aval) for argument, aval in zip(arguments, avals)]
        known = [self._tracked.get(id(argument)) for argument in arguments]
        stops_at_nan = bool(jax.config.jax_debug_nans)
        with compat.configured(debug_nans=False):
            results = super().run(computation, arguments, proceed)
            has_nans = any(nans_in(result) is not None for result in results)
            try:
                self._compare(computation, copies, results)
                if has_nans:
                    self._follow_nans(computation, copies, known, results)
                elif any(known):
                    self._note_masking(computation, known, results)
            except Exception as error:  # neither a limit nor a fault of ours may become the program's
                self._spent[computation.number] = float("inf")
                log_fault("auditing a call")
                self.journal.write(NotAudited(str(error)[:200]))
        if has_nans and stops_at_nan:
            self.journal.program_failed(FloatingPointError("invalid value (nan) encountered"))
            os._exit(1)
        return results

    def _compare(self, computation: Computation, arguments: list[Any], results: list[Any]) -> None:
        spent, calls = self._spent[computation.number], computation.calls
        if spent == float("inf") or (spent > SECONDS_FOR_EVERY_CALL and calls & (calls - 1)):
            return
        alone = compat.count_equations(computation.jaxpr) < 2 and computation.options["num_partitions"] == 1
        if alone or len(results) != len(computation.jaxpr.out_avals):
            return
        started = time.monotonic()
        found = disagreement(computation.jaxpr, arguments, results, SECONDS)
        self._spent[computation.number] += time.monotonic() - started
        if found:
            self.save(computation, MOST_DATA)
            self.save_arguments(computation, arguments)
            self.journal.write(WrongResult(computation.number, found))
            os._exit(1)

    def _follow_nans(
        self, computation: Computation, arguments: list[Any], known: list[Any], results: list[Any]
    ) -> None:
        tracker = NanTracker(SECONDS, self._makers)
        given = [
            tracker.wrap(array) if old is None else Tracked(array, old.labels, old.history)
            for array, old in zip(arguments, known)
        ]
        with np.errstate(all="ignore"):
            outputs = tracker.evaluate(computation.jaxpr, given)
        earliest = FOREIGN
        for result, output in zip(results, outputs):
            if output.labels is not None:
                earliest = min(earliest, int(output.labels.min()))
                self._tracked[id(result)] = Tracked(None, output.labels, output.history)
                weakref.finalize(result, self._tracked.pop, id(result), None)
        if earliest not in (FOREIGN, self._latest):
            self._latest = earliest
            self._journal_maker(computation, self._makers[earliest], -1 - earliest)

    def _note_masking(self, computation: Computation, known: list[Any], results: list[Any]) -> None:
        """NaNs went in, and a `where` gave numbers in their place, so they are not what the program found."""
        selects = any(compat.holds(equation, "select_n") for equation in computation.jaxpr.eqns)
        if selects and any(is_float(result.dtype) for result in results):
            self._latest = None
            for label in {int(tracked.labels.min()) for tracked in filter(None, known)}:
                self.journal.write(NanMasked(-1 - label))

    def _journal_maker(self, computation: Computation, maker: Maker, number: int) -> None:
        """Save the one equation as a computation of its own, under a number that no other has."""
        avals = [atom.aval for atom in maker.equation.invars]
        operands = [healed(typed(operand, aval)) for operand, aval in zip(maker.operands, avals)]
        jaxpr = jax.make_jaxpr(lambda *given: bind_unsharded(maker.equation, list(given)))(*operands)
        plain = {"arg_shardings": None, "result_shardings": None, "donated_args": (), "num_const_args": 0}
        alone = Computation(number, computation.name, jaxpr, {**computation.options, **plain})
        self.save(alone, MOST_DATA)
        self.save_arguments(alone, operands)
        element = [int(i) for i in np.argwhere(maker.where)[0]]
        self.journal.write(NanMade(number, list(maker.origin), maker.histories, element))
