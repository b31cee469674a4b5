"""Save the function under a transformation as it was before JAX transformed it.

That takes tracing it again, so it is done only after an error, or in a run that is made for the purpose.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import traceback
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from .. import compat
from ..capture import origins
from ..compat import hooks, tracing
from ..protocol import TransformationSaved, log_fault
from ..transform import calls, forms, keeping
from ..transform.calls import Call
from ..transform.capture import KeepingCapture
from ..values.rounding import is_float
from .watcher import MOST_DATA, SMALL_ARRAY, Watcher

FIRST_NUMBER = 1_000_000  # of these computations; no program lowers as many
MOST_ERRORS, MOST_WITH_VALUES = 5, 30
RETURN_A_FUNCTION = ("vjp", "linearize")

Saved = list[tuple[int, list[Any]]]  # the number of each computation, and its arguments
_replaced: list[tuple[Any, str, Any]] = []  # JAX's own functions


def watch(watcher: Watcher, with_values: bool) -> None:
    stop_watching()
    saver = Saver(watcher, with_values)
    calls.listen(saver.make)
    for (module, names), wrap in [
        (tracing.CHECKS_OF_GRADIENTS, saver.around_a_check),
        (tracing.BACKWARD_PASSES, saver.around_a_backward_pass),
    ]:
        for name in names:
            _replaced.append((module, name, getattr(module, name)))
            tracing.replace_function(module, name, wrap)


def stop_watching() -> None:
    calls.listen(lambda call, outer: call.real())
    while _replaced:
        setattr(*_replaced.pop())


class Saver:
    def __init__(self, watcher: Watcher, with_values: bool) -> None:
        self._watcher, self._with_values = watcher, with_values
        self._numbers = itertools.count(FIRST_NUMBER)
        self._errors = self._taps = self._under_way = 0
        self._is_used = False
        self._places: set[Any] = set()  # of the calls whose first arguments are saved
        self._last_vjp: Call | None = None
        self._test: str | None = None

    def make(self, call: Call, outer: tuple[str, ...]) -> Any:
        if not self._is_used and call.name != "shard_map":
            self._is_used = True
            self._watcher.journal.write(TransformationSaved([], "used"))
        self._under_way += 1
        try:
            result = call.real()
        except Exception as error:
            if not outer:
                self._save_failed(call, error)
            raise
        finally:
            self._under_way -= 1
        if call.name == "vjp" and not outer and not jax.config.jax_check_tracer_leaks:
            self._last_vjp = call
        can_be_judged = not outer or (call.name == "vmap" and not {"vmap", "shard_map"} & {*outer})
        if self._with_values and can_be_judged and call.name != "shard_map":
            self._tap(call, result)
        return result

    def around_a_backward_pass(self, real: Any) -> Any:
        """That of `jax.vjp` comes after the call has returned."""

        def backward_pass(*arguments: Any, **keywords: Any) -> Any:
            self._under_way += 1
            try:
                return real(*arguments, **keywords)
            except Exception as error:
                if self._under_way == 1 and self._last_vjp:
                    call, self._last_vjp = self._last_vjp, None
                    self._save_failed(call, error)
                raise
            finally:
                self._under_way -= 1

        return backward_pass

    def around_a_check(self, real: Any) -> Any:
        def check(f: Any, derivative: Any, args: Any, *rest: Any, **keywords: Any) -> Any:
            try:
                return real(f, derivative, args, *rest, **keywords)
            except AssertionError:
                call = Call("vjp", lambda: None, lambda apply: forms.CALLERS["vjp"](apply, f, *args))
                self._announce(self._saved(call, MOST_DATA), "check_grads")
                raise

        return check

    def _save_failed(self, call: Call, error: Exception) -> None:
        files = {frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__)}
        if hooks.__file__ not in files and self._errors < MOST_ERRORS:  # a step's error has its own jaxpr
            self._errors += 1
            numbers = [number for number, _ in self._saved(call, SMALL_ARRAY)]
            self._watcher.journal.write(TransformationSaved(numbers, "raised", type(error).__name__))

    def _tap(self, call: Call, result: Any) -> None:
        """Save its first arguments, and those that give a NaN. Under `jit`, they exist only later."""
        results = [x for x in jax.tree_util.tree_leaves(result) if forms.is_array(x) and is_float(x.dtype)]
        results = [] if call.name in ("vmap", *RETURN_A_FUNCTION) else results
        is_traced = any(isinstance(x, tracing.Tracer) for x in results)
        if (test := os.environ.get("PYTEST_CURRENT_TEST")) != self._test:  # each has arguments of its own
            self._test, self._places, self._taps = test, set(), 0
        place = call.name, origins.here()
        if place in self._places and not is_traced and not _has_nan(results):
            return
        if (place in self._places and not results) or self._taps >= MOST_WITH_VALUES:
            return
        self._taps += 1
        saved = self._saved(call, MOST_DATA)
        numbers = [number for number, _ in saved]

        def see(arguments: list[list[Any]], results: list[Any]) -> None:
            if _has_nan(results):
                self._announce(list(zip(numbers, arguments)), "nan")
                os._exit(1)
            if place not in self._places:
                self._places.add(place)
                self._announce(list(zip(numbers, arguments)), "first call")

        plain = [list(map(compat.without_keys, arguments)) for _, arguments in saved]
        with keeping.applying_all():
            jax.debug.callback(see, plain, results)

    def _announce(self, saved: Saved, why: str) -> None:
        for number, arguments in saved:
            self._watcher.save_arguments(hooks.Computation(number, "", None, {}), arguments)
        self._watcher.journal.write(TransformationSaved([number for number, _ in saved], why))

    def _saved(self, call: Call, array_bytes: int) -> Saved:
        """With the transformations inside it kept, and applied; first without libraries' primitives."""
        settings, saved = self._watcher.settings.changes(), []
        ways = [[keeping.keeping_all, keeping.keeping_public_calls], [keeping.applying_all]]
        for contexts in ways:
            try:
                with hooks.unheard(), contextlib.ExitStack() as stack:
                    for context in contexts:
                        stack.enter_context(context())
                    jaxpr = jax.make_jaxpr(lambda: _derivatives(call))()
                    for expands in (True, False):
                        capture = KeepingCapture(self._watcher.journal.encoder(array_bytes), expands)
                        text, number = json.dumps({**capture.whole(jaxpr), **settings}), next(self._numbers)
                        self._watcher.journal.write_file(f"{number}.json", text)
                        saved.append((not expands, number, compat.opened(jaxpr)[1]))
                        if not capture.has_expanded:
                            break
            except Exception:  # the function does not trace on its own, or the fault is ours
                log_fault(f"tracing the function under {call.name} again")
        return [(number, arguments) for _, number, arguments in sorted(saved, key=lambda row: row[:2])]


def _derivatives(call: Call) -> list[Any]:
    """Make the call, and return what its transformation gives."""
    results: list[Any] = []

    def keep(kept: forms.Kept, operands: Sequence[Any]) -> list[Any]:
        results[:] = keeping.keep(kept, operands)
        return list(results)

    if call.name in ("shard_map", "hessian"):
        return list(filter(forms.is_array, jax.tree_util.tree_leaves(call.in_form(keep))))
    returned = call.in_form(keep)
    if call.name in RETURN_A_FUNCTION:
        returned[1]()
    return results


def _has_nan(arrays: Sequence[Any]) -> bool:
    return any(np.isnan(compat.to_host(array)).any() for array in arrays)
