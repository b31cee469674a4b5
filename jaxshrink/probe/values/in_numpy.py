"""The operations whose every bit NumPy gives as XLA does. XLA would first compile each for some 50 ms."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from ..compat.arrays import is_in_host_memory
from ..compat.tracing import Tracer

LARGEST = 1 << 20  # elements; beside the work on more, compiling is nothing
DTYPES = {np.dtype(code) for code in "?bhilqBHILQfd"}  # booleans, integers, float32 and float64


def _broadcast(params: Mapping[str, Any], x: Any) -> Any:
    sizes = dict(zip(params["broadcast_dimensions"], x.shape))
    return np.broadcast_to(x.reshape([sizes.get(i, 1) for i in range(len(params["shape"]))]), params["shape"])


def _reshape(params: Mapping[str, Any], x: Any) -> Any:
    return (x if params["dimensions"] is None else x.transpose(params["dimensions"])).reshape(
        params["new_sizes"]
    )


def _slice(params: Mapping[str, Any], x: Any) -> Any:
    strides = params["strides"] or [1] * x.ndim
    return x[tuple(map(slice, params["start_indices"], params["limit_indices"], strides))]


def _convert(params: Mapping[str, Any], x: Any) -> Any:
    """What a float that is too large becomes as an integer is left to the implementation."""
    new = params["new_dtype"]
    return x.astype(new) if new in DTYPES and (x.dtype.kind != "f" or np.dtype(new).kind == "f") else None


def _select(params: Mapping[str, Any], which: Any, *cases: Any) -> Any:
    return np.where(which, cases[1], cases[0]) if which.dtype == bool and len(cases) == 2 else None


def _plain(function: Callable[..., Any]) -> Callable[..., Any]:
    """For an operation that has no parameters in most releases. Any that it is given may change it."""
    return lambda params, *operands: (
        None if any(v is not None for v in params.values()) else function(*operands)
    )


# Each may return None, which leaves the case to XLA.
RULES: dict[str, Callable[..., Any]] = {
    "broadcast_in_dim": _broadcast,
    "reshape": _reshape,
    "slice": _slice,
    "convert_element_type": _convert,
    "select_n": _select,
    "squeeze": lambda params, x: x.squeeze(tuple(params["dimensions"])),
    "transpose": lambda params, x: x.transpose(params["permutation"]),
    "rev": lambda params, x: np.flip(x, tuple(params["dimensions"])),
    "concatenate": lambda params, *parts: np.concatenate(parts, params["dimension"]),
    "add": _plain(np.add),
    "add_any": _plain(np.add),
    "sub": _plain(np.subtract),
    "mul": _plain(np.multiply),
    "neg": _plain(np.negative),
    "and": _plain(np.bitwise_and),
    "or": _plain(np.bitwise_or),
    "not": _plain(np.invert),
    "eq": _plain(np.equal),
    "ne": _plain(np.not_equal),
    "lt": _plain(np.less),
    "le": _plain(np.less_equal),
    "gt": _plain(np.greater),
    "ge": _plain(np.greater_equal),
}


def result_of(equation: Any, operands: Sequence[Any], params: Mapping[str, Any]) -> Any:
    """The equation's one result, or None if only XLA can tell."""
    rule = RULES.get(equation.primitive.name)
    if rule is None or not all(map(_is_at_hand, operands)) or equation.outvars[0].aval.size > LARGEST:
        return None
    arrays = [np.asarray(operand) for operand in operands]
    with np.errstate(all="ignore"):
        result = rule(params, *arrays)
        if result is None or any(map(_has_subnormals, [*arrays, result])):
            return None
    return np.array(result)


def _is_at_hand(operand: Any) -> bool:
    if isinstance(operand, Tracer) or not isinstance(operand, (np.ndarray, np.generic, jax.Array)):
        return False
    on_host = not isinstance(operand, jax.Array) or is_in_host_memory(operand)
    return operand.dtype in DTYPES and operand.size <= LARGEST and on_host


def _has_subnormals(array: Any) -> bool:
    """XLA takes them for zero."""
    return array.dtype.kind == "f" and bool(((abs(array) < np.finfo(array.dtype).tiny) & (array != 0)).any())
