"""The listener of --nan. It looks at each call's results, and takes apart only a call that makes a NaN."""

from __future__ import annotations

import math
import time
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from .. import compat
from ..capture import origins
from ..compat import fast_calls, hooks
from ..compat.arrays import is_in_host_memory
from ..compat.hooks import Computation
from ..protocol import NanMade, NanMasked, NanUnexplained, WrongResult, log_fault
from ..values.compare import disagreement
from ..values.evaluate import typed
from ..values.nans import FOREIGN, Maker, NanTracker, masks_nans, nans_in, which_have_nans
from .auditor import SECONDS
from .nan_makers import save_maker
from .watcher import MOST_DATA, Watcher

# Outside `jit`, a `where` may mask a NaN some calls after it was made. Later than this, it counts.
GRACE_CALLS, GRACE_SECONDS = 200, 10


class NanWatcher(Watcher):
    """Journals the first NaN that no `where` has masked, and then lets the program end."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._copies: dict[tuple[int, int], Any] = {}  # by the computation and the argument's position
        self._carried: dict[int, NanMade] = {}  # by the id of a live array that has NaNs
        self._explained: dict[Any, NanMade | None] = {}
        self._standing: list[NanMade] = []
        self._makers: dict[int, int] = {}  # the computation in which each was made
        self._calls_left, self._deadline = math.inf, math.inf
        self.sees_fast_calls = fast_calls.CAN_BE_SEEN and not self._how.every_call
        self._unheard: Counter[Any] = Counter()  # each function's calls since the last that was heard
        self._skipped = 0  # of the function whose call is being repeated

    def hears_later_calls(self, computation: Computation) -> bool:
        """One host cannot repeat a call by itself."""
        cannot_repeat = not self.sees_fast_calls or computation.overwritten or hooks.has_joined_other_hosts()
        return bool(cannot_repeat) or super().hears_later_calls(computation)

    def fast_call(self, function: Any, arguments: Any, keywords: Any, results: Any) -> None:
        """Only a call that takes or gives a NaN is repeated, to be heard."""
        key = getattr(function, "__name__", ""), id(getattr(function, "__wrapped__", function))
        arrays = jax.tree_util.tree_leaves(results)
        given = jax.tree_util.tree_leaves((arguments, keywords)) if self._carried else ()
        with hooks.unheard():
            has_nans = which_have_nans(arrays)
        if not (has_nans or any(id(argument) in self._carried for argument in given)):
            self._unheard[key] += 1
            return self._count_down()
        self._skipped = self._unheard.pop(key, 0)
        twins = jax.tree_util.tree_leaves(fast_calls.through_python(function, arguments, keywords))
        for array, twin in zip(arrays, twins):
            if id(twin) in self._carried:
                self._carry(self._carried[id(twin)], [array])

    def run(self, computation: Computation, arguments: Sequence[Any], proceed: Callable[[], Any]) -> Any:
        computation.calls, self._skipped = computation.calls + self._skipped, 0
        kept = self._outliving(computation, arguments)
        known = [self._carried[id(argument)] for argument in arguments if id(argument) in self._carried]
        stops_at_nan = bool(jax.config.jax_debug_nans)
        with compat.configured(debug_nans=False):
            results = super().run(computation, arguments, proceed)
            if positions := which_have_nans(results):
                if made := self._maker(computation, kept, results, positions, known):
                    self._carry(made, [results[position] for position in positions])
            elif known and masks_nans(computation.jaxpr, results):
                self._mask(known)
        if positions and stops_at_nan:
            error = FloatingPointError("invalid value (nan) encountered")
            self.journal.program_failed(error)
            self.journal.end_program(1)
            raise error
        self._count_down()
        return results

    def _outliving(self, computation: Computation, arguments: Sequence[Any]) -> list[Any]:
        """With a copy of each that the call is about to overwrite."""
        kept = list(arguments)
        for position in computation.overwritten:
            if hasattr(kept[position], "is_deleted") and not kept[position].is_deleted():
                kept[position] = self._copy(kept[position], (computation.number, position))
        return kept

    def _copy(self, array: Any, place: tuple[int, int]) -> Any:
        if not is_in_host_memory(array):
            return jax.numpy.copy(array)
        if place not in self._copies:  # a new one each time would cost more in page faults than the copy
            self._copies[place] = np.empty(array.shape, array.dtype)
        np.copyto(self._copies[place], np.asarray(array))
        return self._copies[place]

    def _count_down(self) -> None:
        self._calls_left -= 1
        if self._calls_left < 0 or time.monotonic() > self._deadline:
            hooks.stop_listening()
            self.journal.end_program(0)

    def _maker(
        self, computation: Computation, kept: Any, results: Any, positions: list[int], known: list[NanMade]
    ) -> NanMade | None:
        """Calls that are alike are taken apart only once, or a harmless NaN would slow every step."""
        inherited = max(known, key=lambda made: made.computation, default=None)  # the earliest
        if inherited and self._makers[inherited.computation] == computation.number:
            return inherited
        key = computation.number, tuple(positions), origins.here(), bool(known)
        if key not in self._explained:
            try:
                self._explained[key] = self._explain(computation, kept, results, bool(known))
            except Exception as error:  # neither a limit nor a fault of ours may become the program's
                log_fault("following a NaN")
                self._explained[key] = None
                self._unexplained(computation, f"it could not be taken apart: {str(error)[:200]}")
        return self._explained[key] or inherited

    def _explain(self, computation: Computation, kept: Any, results: Any, inherits: bool) -> NanMade | None:
        given = [typed(argument, aval) for argument, aval in zip(kept, computation.jaxpr.in_avals)]
        makers: list[Maker] = []
        tracker = NanTracker(SECONDS, makers)
        with np.errstate(all="ignore"):
            outputs = tracker.evaluate(computation.jaxpr, tracker.wrap_arguments(given))
        labels = [output.labels for output in outputs if output.labels is not None]
        if inherits and any((found == FOREIGN).any() for found in labels):
            return None
        if not labels:
            self._blame_the_compiler(computation, given, results)
        elif (earliest := min(int(found.min()) for found in labels)) == FOREIGN:
            self._unexplained(computation, _came_from_outside(computation, given))
        else:
            number = -1 - len(self._makers)
            self._makers[number] = computation.number
            return save_maker(self, makers[earliest], number, computation, given)
        return None

    def _blame_the_compiler(self, computation: Computation, given: list[Any], results: Any) -> None:
        if found := disagreement(computation.jaxpr, given, results, SECONDS):
            self.save(computation, MOST_DATA)
            self.save_arguments(computation, given)
            self.journal.write(WrongResult(computation.number, found))
            self._calls_left = 0
        else:
            self._unexplained(computation, "it gives none when its operations run one at a time")

    def _unexplained(self, computation: Computation, why: str) -> None:
        self.journal.write(NanUnexplained(computation.function, computation.calls, why))

    def _carry(self, made: NanMade, arrays: list[Any]) -> None:
        for array in arrays:
            self._carried[id(array)] = made
            weakref.finalize(array, self._carried.pop, id(array), None)
        if made not in self._standing:
            self._stand([*self._standing, made])

    def _mask(self, known: list[NanMade]) -> None:
        self._stand([made for made in self._standing if made not in known])

    def _stand(self, standing: list[NanMade]) -> None:
        """The journal knows only of the first."""
        before, self._standing = self._standing, standing
        if before[:1] == standing[:1]:
            return
        self._calls_left, self._deadline = math.inf, math.inf
        if before:
            self.journal.write(NanMasked(before[0].computation))
        if standing:
            self.journal.write(standing[0])
            self._calls_left, self._deadline = GRACE_CALLS, time.monotonic() + GRACE_SECONDS


def _came_from_outside(computation: Computation, given: list[Any]) -> str:
    names = computation.argument_names
    for position, argument in enumerate(given):
        if (mask := nans_in(argument)) is not None:
            element = str(np.argwhere(mask)[0].tolist()) if mask.ndim else ""
            name = names[position] if names else f"argument {position}"
            return f"no operation made it: {name}{element} was NaN already"
    return "no operation made it: it is a constant there"
