"""How far honest rounding can move a result: evaluate in float64, with and without injected error."""

from __future__ import annotations

import contextlib
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .. import compat
from .evaluate import Evaluator, bind_unsharded

# Error injected at each operation, in units of its dtype's epsilon. Fast-math functions are this bad.
ULPS = 4
# Each addition may lose half an ulp of the total. In a longer sum than this, even roundings that all go one
# way lose a quarter of that: on average half as much, of a partial sum that is half as large.
SHORT_SUM = 256
# These compute nothing, or nothing that can be rounded.
EXACT = {"broadcast_in_dim", "reshape", "squeeze", "transpose", "rev", "slice", "dynamic_slice", "gather"}
EXACT |= {"concatenate", "pad", "dynamic_update_slice", "scatter", "select_n", "neg", "abs", "sign", "copy"}
EXACT |= {
    "max",
    "min",
    "reduce_max",
    "reduce_min",
    "clamp",
    "floor",
    "ceil",
    "round",
    "sort",
    "top_k",
    "iota",
}
EXACT |= {"stop_gradient", "real", "imag", "complex", "split", "stack", "unstack", "tile", "name", "stage"}
# These are defined by the bits of their dtype, or hold a jaxpr that is.
NARROW = {"bitcast_convert_type", "nextafter", "reduce_precision", "pure_callback", "ffi_call"}
SUMS = {"reduce_sum", "cumsum", "reduce_window_sum", "scatter-add", "dot_general", "conv_general_dilated"}
PRODUCTS = {"dot_general", "conv_general_dilated"}
UNSPECIFIED = {"empty", "empty2", "rng_uniform", "rng_bit_generator", "approx_top_k"}


def is_float(dtype: Any) -> bool:
    return not compat.is_key(dtype) and bool(jnp.issubdtype(dtype, jnp.inexact))


def wide(dtype: Any) -> Any:
    return np.dtype(np.complex128 if jnp.issubdtype(dtype, jnp.complexfloating) else np.float64)


def widen(value: Any) -> Any:
    return np.asarray(value).astype(wide(value.dtype)) if is_float(getattr(value, "dtype", bool)) else value


class Precise(Evaluator):
    """Evaluates in float64. With `sign` 1 or -1 it adds the error that each operation may make.

    Two runs with one seed and opposite signs push each near tie both ways, so that a comparison, an
    argmax or a sort that rounding could flip does flip in one of them.
    """

    def __init__(self, seconds: float, seed: int = 0, sign: int = 0) -> None:
        super().__init__(seconds)
        self._random, self._sign = np.random.default_rng(seed), sign
        self._accelerated = jax.default_backend() != "cpu"

    def wrap(self, array: Any) -> Any:
        return widen(array)

    def apply(self, equation: Any, operands: list[Any]) -> list[Any]:
        results = self._in_float64(equation, operands)
        if not self._sign:
            return results
        if _undefined(equation, operands):
            return list(map(self._scrambled, results))
        if equation.primitive.name in EXACT:
            return results
        return [
            result + self._error(equation, operands, result, v.aval.dtype)
            if is_float(result.dtype)
            else result
            for result, v in zip(results, equation.outvars)
        ]

    def _in_float64(self, equation: Any, operands: list[Any]) -> list[Any]:
        name = equation.primitive.name
        if name in NARROW or (any(compat.inner_jaxprs(equation)) and name != "scatter-add"):
            dtypes = [atom.aval.dtype for atom in equation.invars]
            narrow = [np.asarray(x).astype(d) if is_float(d) else x for x, d in zip(operands, dtypes)]
            return list(map(widen, bind_unsharded(equation, narrow)))
        with _on_the_cpu():  # Metal has no float64, and a TPU only imitates it
            return self._widened(equation, operands)

    def _widened(self, equation: Any, operands: list[Any]) -> list[Any]:
        if equation.primitive.name == "scatter-add":
            params = {key: equation.params[key] for key in ("dimension_numbers", "mode")}
            return [widen(jax.lax.scatter_add(*map(jnp.asarray, operands), **params))]
        changes = {
            key: wide(value)
            for key, value in equation.params.items()
            if isinstance(value, np.dtype) and is_float(value)
        }
        if equation.primitive.name in PRODUCTS:
            changes["precision"] = None  # or an algorithm would round the operands again
        return list(map(widen, bind_unsharded(equation, operands, **changes)))

    def _error(self, equation: Any, operands: list[Any], result: Any, dtype: Any) -> Any:
        name, info = equation.primitive.name, jnp.finfo(dtype)
        epsilon = float(info.eps)
        # Half-width types are computed in float32 and rounded once. Denormals may be flushed.
        bound = np.abs(result) * epsilon * (ULPS if info.bits > 16 else 1)
        bound = bound + np.where(np.abs(result) < float(info.tiny), np.abs(result), 0)
        if name in SUMS:
            sizes = [np.abs(x).astype(x.dtype) if is_float(x.dtype) else x for x in operands]
            total = np.abs(self._in_float64(equation, sizes)[0])
            if name in PRODUCTS:
                precision = equation.params.get("precision")
                bound = bound + total * _operand_error(precision, self._accelerated and info.bits <= 32)
                epsilon = min(epsilon, 2.0**-23)
            terms = _terms(equation)
            bound = bound + total * min(min(terms, SHORT_SUM + terms / 4) * epsilon / 2, 1.0)
        size = self._random.uniform(0.5, 1, result.shape) * self._random.choice([-1, 1], result.shape)
        return self._sign * size * np.where(np.isfinite(bound), bound, 0)

    def _scrambled(self, result: Any) -> Any:
        if compat.is_key(result.dtype):
            return result
        change = self._random.integers(1, 100, result.shape) * self._sign
        return np.asarray(~result if result.dtype == bool else result * 2 + change).astype(result.dtype)


def _on_the_cpu() -> Any:
    try:
        return jax.default_device(jax.devices("cpu")[0])
    except RuntimeError:  # JAX_PLATFORMS leaves it out
        return contextlib.nullcontext()


def _operand_error(precision: Any, takes_short_cuts: bool) -> float:
    """How coarsely a product may round its operands. Accelerators use 8 or 10 bits unless told otherwise."""
    if hasattr(precision, "lhs_precision_type"):  # a DotAlgorithm, which holds on every backend
        return max(
            float(jnp.finfo(t).eps) for t in (precision.lhs_precision_type, precision.rhs_precision_type)
        )
    levels = precision if isinstance(precision, tuple) else [precision]
    names = {getattr(level, "name", "DEFAULT") for level in levels}
    if names <= {"HIGHEST", "F32_F32_F32", "F64_F64_F64"}:
        return 0
    if names <= {"DEFAULT", "HIGH", "HIGHEST"}:
        return (2.0**-8 if "DEFAULT" in names else 2.0**-10) if takes_short_cuts else 0
    return 2.0**-2 if any("F8" in name for name in names) else 2.0**-8


def _terms(equation: Any) -> int:
    """How many numbers at most are added up for one element of the result."""
    name, params, shape = equation.primitive.name, equation.params, equation.invars[0].aval.shape
    if name == "dot_general":
        return math.prod(shape[axis] for axis in params["dimension_numbers"][0][0])
    if name == "reduce_sum":
        return math.prod(shape[axis] for axis in params["axes"])
    if name == "cumsum":
        return int(shape[params["axis"]])
    if name == "reduce_window_sum":
        return math.prod(params["window_dimensions"])
    other = equation.invars[1].aval.shape
    if name == "scatter-add":
        return math.prod(other[:-1])
    return math.prod(other) // other[params["dimension_numbers"].rhs_spec[0]]


def _undefined(equation: Any, operands: list[Any]) -> bool:
    """Whether JAX or XLA leaves the result for these operands to the implementation."""
    name = equation.primitive.name
    if name == "gather" or name.startswith("scatter"):
        return _breaks_a_promise(equation, np.asarray(operands[1]))
    if name in ("div", "rem") and not is_float(operands[1].dtype):
        return not np.all(operands[1])
    if name == "convert_element_type" and is_float(operands[0].dtype):
        target = equation.params["new_dtype"]
        if jnp.issubdtype(target, jnp.integer):
            limits, values = jnp.iinfo(target), np.real(operands[0])
            return not np.all((values > limits.min - 1.0) & (values < limits.max + 1.0))
    return name in UNSPECIFIED


def _breaks_a_promise(equation: Any, indices: Any) -> bool:
    params, shape = equation.params, equation.invars[0].aval.shape
    numbers, gathers = params["dimension_numbers"], equation.primitive.name == "gather"
    if indices.size == 0:
        return False
    rows = indices.reshape(-1, indices.shape[-1])
    axes = numbers.start_index_map if gathers else numbers.scatter_dims_to_operand_dims
    last = [shape[axis] - (params["slice_sizes"][axis] if gathers else 1) for axis in axes]
    if "PROMISE" in str(params["mode"]) and ((rows < 0) | (rows > last)).any():
        return True
    if getattr(numbers, "operand_batching_dims", ()):
        return False
    if params["indices_are_sorted"] and (np.diff(rows[:, 0].astype(np.int64)) < 0).any():
        return True
    order_matters = equation.primitive.name == "scatter" or (params["unique_indices"] and not gathers)
    return order_matters and len(np.unique(rows, axis=0)) < len(rows)
