"""Trace a function without applying its transformations: each becomes one equation that holds a jaxpr."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax

from .. import compat, frames
from ..capture.encode import Encoder, is_opaque
from ..compat import tracing
from . import calls
from .forms import Kept, is_array

# A wrong derivative of one of these is JAX's to mend, so a repro must call it, and not copy what it does.
WHOLE_MODULES = ("jax.nn", "jax.numpy.linalg", "jax.scipy.special", "jax.scipy.linalg", "jax.scipy.signal")
OF_NUMPY = ("logaddexp", "logaddexp2", "sinc", "i0", "hypot", "frexp", "ldexp", "std", "interp", "arctan2")
kept_p = tracing.primitive_for_tracing("kept")


def keep(kept: Kept, operands: Sequence[Any]) -> list[Any]:
    """The first operands of the equation are what the function has closed over."""
    closed_over = compat.opened(kept.jaxpr)[1]
    return list(kept_p.bind(*closed_over, *operands, kept=kept))


def keeping_all() -> Any:
    calls.install()
    return calls.changed(keep, calls.TRANSFORMATIONS, caches=0)


def applying_all() -> Any:
    return calls.changed(keep, (), caches=1)


@contextlib.contextmanager
def keeping_public_calls() -> Iterator[None]:
    """Inside, a call of one of JAX's composite functions is one equation too."""
    wrappers = {id(function): _kept_call(path, function) for path, function in _composite_functions()}
    replaced = []
    for name, module in list(sys.modules.items()):
        names = getattr(module, "__dict__", {})
        if name.startswith("jax._src") or not isinstance(names, dict):
            continue
        replaced += [(names, key, value) for key, value in list(names.items()) if id(value) in wrappers]
    for names, key, value in replaced:
        names[key] = wrappers[id(value)]
    real_get = tracing.IndexedArray.get
    tracing.IndexedArray.get = _kept_lookup(real_get)
    try:
        yield
    finally:
        tracing.IndexedArray.get = real_get
        for names, key, value in replaced:
            names[key] = value


def _composite_functions() -> list[tuple[str, Any]]:
    """Where a function has two names, the one that people use comes last."""
    found = [(f"jax.numpy:{name}", getattr(jax.numpy, name)) for name in OF_NUMPY]
    for module in reversed(WHOLE_MODULES):
        for name, value in vars(sys.modules.get(module, jax.errors)).items():
            if callable(value) and not inspect.isclass(value) and not name.startswith("_"):
                found.append((f"{module}:{name}", value))
    return found


def _kept_call(path: str, function: Any) -> Any:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs) if _is_called_by_jax() else _as_one(path, function, args, kwargs)

    return call


def _kept_lookup(real_get: Any) -> Any:
    """`x.at[i].get(mode=...)` promises what an index out of bounds does. Its primitives do not."""

    def look_up(array: Any, *index: Any, **options: Any) -> Any:
        return real_get(array.at[index], **options)

    def get(place: Any, **options: Any) -> Any:
        index = place.index if isinstance(place.index, tuple) else (place.index,)
        by_numbers = all(is_array(part) and part.dtype.kind in "iu" for part in index)
        if options.get("mode") and by_numbers and not _is_called_by_jax():
            return _as_one("jax.numpy:at.get", look_up, (place.array, *index), options)
        return real_get(place, **options)

    return get


def _is_called_by_jax() -> bool:
    """Whether the function that asks is."""
    return frames.owner(sys._getframe(2).f_code.co_filename) == "internal"


def _as_one(path: str, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Call the function as one equation, if its arguments allow that."""
    call = PublicCall(path, function, args, kwargs)
    if call.can_be_kept and any(isinstance(operand, tracing.Tracer) for operand in call.operands):
        return call.as_one(call.operands)
    return function(*args, **kwargs)


class PublicCall:
    """A call of one of JAX's functions. Its arrays are operands, and its other arguments are fixed."""

    def __init__(self, path: str, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        self.path, self._function, self._count, self._keywords = path, function, len(args), list(kwargs)
        self._values = [*args, *kwargs.values()]
        self.operands = list(filter(is_array, self._values))
        # Each is a keyword, and then a value unless it is the next operand.
        given = zip([""] * len(args) + self._keywords, self._values)
        self._arguments = [[key] if is_array(x) else [key, Encoder().value(x)] for key, x in given]
        has_lists = any(isinstance(x, (list, tuple)) and any(map(is_array, x)) for x in self._values)
        self.can_be_kept = not (has_lists or is_opaque(self._arguments))

    def as_one(self, operands: Sequence[Any]) -> Any:
        jaxpr, shapes = jax.make_jaxpr(self.of(self._function), return_shape=True)(*operands)
        params = {"path": self.path, "arguments": self._arguments}
        kept = Kept("public_call", None, list(jaxpr.out_avals), params)
        return jax.tree_util.tree_structure(shapes).unflatten(kept_p.bind(*operands, kept=kept))

    def of(self, function: Any) -> Callable[..., Any]:
        """The same call of any function, as a function of the operands."""

        def call(*arrays: Any) -> Any:
            rest = iter(arrays)
            values = [next(rest) if is_array(value) else value for value in self._values]
            return function(*values[: self._count], **dict(zip(self._keywords, values[self._count :])))

        return call
