"""Save a call of one of JAX's functions that is given good numbers and returns bad ones."""

from __future__ import annotations

import contextlib
import importlib
import inspect
import itertools
import json
import os
import pkgutil
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from .. import compat, frames
from ..capture import origins
from ..compat import hooks, tracing
from ..protocol import TransformationSaved, log_fault
from ..transform.capture import KeepingCapture
from ..transform.forms import is_array
from ..transform.keeping import PublicCall
from ..values import counterparts
from ..values.nans import nans_in
from .watcher import MOST_DATA, Watcher

COMPARING_SECONDS = 20  # a callback for each call can make a long program endless
_numbers = itertools.count(2_000_000)  # of the computations; no program lowers as many


def _listen(module: str, name: str, hear: Callable[[PublicCall, Any], Any]) -> None:
    """`hear` gets each call from outside JAX with its result, and returns the result."""

    def wrap(real: Any) -> Any:
        def call(*args: Any, **kwargs: Any) -> Any:
            result = real(*args, **kwargs)
            caller = sys._getframe(1).f_code.co_filename
            if frames.owner(caller) == "internal" and not caller.endswith("test_util.py"):
                return result
            try:
                made = PublicCall(f"{module}:{name}", real, args, kwargs)
                is_plain = made.can_be_kept and all(map(is_array, jax.tree_util.tree_leaves(result)))
                return hear(made, result) if is_plain else result
            except Exception:  # a fault of ours must not become the program's
                log_fault(f"watching {module}.{name}")
                return result

        return call

    tracing.replace_function(pkgutil.resolve_name(module), name, wrap)


def _saver(watcher: Watcher, call: PublicCall, count: int, why: str) -> Callable[[int, list[Any]], None]:
    """Under `jit` the values exist only later, and under `vmap` they come one member at a time."""
    shapes, plain = [jax.ShapeDtypeStruct(x.shape, compat.type_of(x).dtype) for x in call.operands], []
    with hooks.unheard():
        for position in range(count):
            jaxpr = jax.make_jaxpr(lambda *xs: jax.tree_util.tree_leaves(call.as_one(xs))[position])(*shapes)  # noqa: B023
            capture = KeepingCapture(watcher.journal.encoder(MOST_DATA))
            plain.append({**capture.whole(jaxpr), **watcher.settings.changes()})

    def save(position: int, operands: list[Any]) -> None:
        number = next(_numbers)
        watcher.journal.write_file(f"{number}.json", json.dumps(plain[position]))
        watcher.save_arguments(hooks.Computation(number, "", None, {}), operands)
        watcher.journal.write(TransformationSaved([number], why))

    return save


def watch_for_a_nan(watcher: Watcher, function: str, line: int) -> None:
    """`function` is a name such as "jax.numpy.linalg.lstsq". Only its calls from that line count."""

    def hear(call: PublicCall, result: Any) -> Any:
        def see(operands: list[Any], results: list[Any]) -> None:
            bad = [position for position, array in enumerate(results) if nans_in(array) is not None]
            if bad and all(nans_in(array) is None for array in operands):
                save(bad[0], operands)
                os._exit(1)

        if (user := origins.here().user) and user[1] == line:
            results = jax.tree_util.tree_leaves(result)
            save = _saver(watcher, call, len(results), "nan in a call")
            jax.debug.callback(see, call.operands, results)
        return result

    module, _, name = function.rpartition(".")
    if inspect.ismodule(pkgutil.resolve_name(module)):  # a method's object could not be saved
        _listen(module, name, hear)


def mend_by_numpy(watcher: Watcher, paths: list[str]) -> None:
    """Where one of these functions, or else any, differs from NumPy's or SciPy's, go on with theirs."""
    differing: set[str] = set()
    deadline = time.monotonic() + COMPARING_SECONDS

    def hear(call: PublicCall, result: Any) -> Any:
        def mended(operands: list[Any], results: list[Any]) -> list[Any]:
            if time.monotonic() > deadline:
                os._exit(1)
            operands, results = jax.tree_util.tree_map(np.asarray, (operands, results))
            if found := counterparts.unlike_numpy(results, counterpart, operands):
                if call.path not in differing:
                    differing.add(call.path)
                    save(found["which"], operands)
                expected = counterparts.quietly(counterpart, operands) or results
                return [x.astype(y.dtype) if x.shape == y.shape else y for x, y in zip(expected, results)]
            return results

        results, tree = jax.tree_util.tree_flatten(result)
        if any(compat.is_key(x.dtype) for x in results):
            return result
        module, _, name = call.path.removeprefix("jax.").partition(":")
        counterpart = call.of(getattr(pkgutil.resolve_name(module), name))
        save = _saver(watcher, call, len(results), "unlike NumPy")
        return tree.unflatten(_on_the_host(mended, call.operands, results))

    for path in paths or _all_with_a_counterpart():
        module, _, name = path.partition(":")
        _listen(module, name, hear)


def _all_with_a_counterpart() -> list[str]:
    stats = vars(importlib.import_module("jax.scipy.stats"))
    distributions = [f"jax.scipy.stats.{name}" for name, value in stats.items() if inspect.ismodule(value)]
    paths = []
    for module in [*counterparts.MODULES, *distributions]:
        with contextlib.suppress(ImportError, AttributeError):  # this SciPy lacks it
            theirs = pkgutil.resolve_name(module.removeprefix("jax."))
            for name, value in vars(importlib.import_module(module)).items():
                has_methods = inspect.isclass(value) or hasattr(
                    value, "accumulate"
                )  # a wrapper would hide them
                if callable(value) and not (has_methods or counterparts.NO_REFERENCE.match(name)):
                    paths += [f"{module}:{name}"] if hasattr(theirs, name) else []
    return paths


def _on_the_host(change: Callable[..., list[Any]], operands: list[Any], results: list[Any]) -> list[Any]:
    """`change(operands, results)`, under any transformation. The derivative stays that of the results."""
    if not any(isinstance(x, tracing.Tracer) for x in [*operands, *results]):
        return [
            x if np.array_equal(x, y, equal_nan=True) else jax.numpy.asarray(y)
            for x, y in zip(results, change(operands, results))
        ]
    if any(compat.type_of(x).weak_type for x in results):  # a callback's would promote otherwise
        return results
    shapes = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in results]
    changed = jax.custom_jvp(
        jax.custom_batching.sequential_vmap(lambda *xs: jax.pure_callback(change, shapes, *xs))
    )
    changed.defjvp(lambda primals, tangents: (changed(*primals), tangents[1]))
    return list(changed(operands, results))
