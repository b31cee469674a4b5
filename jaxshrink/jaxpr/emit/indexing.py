"""Rules for slices, gathers and scatters."""

from dataclasses import replace
from typing import Any

import numpy as np

from jaxshrink.jaxpr.emit.expr import Expr, call, constructor, expr
from jaxshrink.jaxpr.emit.rules import Site, only_if, prints
from jaxshrink.jaxpr.program import Atom, Built, Const, Data, Fill, Named, Style, Var

SCATTERS = {"scatter": "set", "scatter-add": "add", "scatter-sub": "subtract", "scatter-mul": "mul"}
SCATTERS |= {"scatter-min": "min", "scatter-max": "max"}
MODES = {"CLIP": "clip", "FILL_OR_DROP": "fill", "PROMISE_IN_BOUNDS": "promise_in_bounds"}
EVERYTHING = Expr(":")


def span(start: int, stop: int, stride: int, size: int) -> Expr:
    first, last = expr(start).text if start else "", expr(stop).text if stop != size else ""
    return Expr(f"{first}:{last}" if stride == 1 else f"{first}:{last}:{expr(stride).text}")


def trimmed(parts: list[Expr]) -> list[Expr]:
    while len(parts) > 1 and parts[-1] == EVERYTHING:
        parts.pop()
    return parts


def _known(atom: Atom) -> list[int] | None:
    """The elements of a constant index, if none of them is negative."""
    if not isinstance(atom, Const) or not isinstance(atom.value, Fill | Data) or atom.type.size > 16:
        return None
    value = atom.value.array if isinstance(atom.value, Data) else np.full(atom.type.shape, atom.value.scalar)
    return value.astype(int).ravel().tolist() if (value >= 0).all() else None


@prints("slice", style=Style.OPERATORS)
def _(at: Site, x: Expr, *, start_indices: Any, limit_indices: Any, strides: Any = None) -> Expr:
    only_if(start_indices and at.wants_a_method and not set(strides or ()) - {1})
    return x[trimmed([span(a, b, 1, n) for a, b, n in zip(start_indices, limit_indices, at.operand.shape)])]


@prints("slice")
def _(at: Site, x: Expr, *, start_indices: Any, limit_indices: Any, strides: Any = None) -> Expr:
    steps = [strides] if set(strides or ()) - {1} else []
    return call("lax.slice", x, start_indices, limit_indices, *steps)


@prints("pad")
def _(at: Site, x: Expr, value: Expr, *, padding_config: Any) -> Expr:
    return call("lax.pad", x, value, list(padding_config))


@prints("dynamic_slice", "dynamic_update_slice")
def _(at: Site, *operands: Expr, **sizes: Any) -> Expr:
    """The public functions wrap a negative index around, where the primitives clamp it."""
    function, first = f"lax.{at.primitive}", 1 if sizes else 2
    never_negative = all(_known(i) or i.type.dtype.startswith("uint") for i in at.equation.operands[first:])
    can_clamp = at.release.has(function, "allow_negative_indices")
    wrapping = {"allow_negative_indices": False} if can_clamp and not never_negative else {}
    indices = operands[first:]
    if not can_clamp and not never_negative:  # an index that is still negative must not wrap around again
        wrapped = {equation.results[0] for equation in at.printer.program.walk("select_n")}
        pairs = zip(indices, at.equation.operands[first:])
        indices = tuple(call("jnp.maximum", index, 0) if atom in wrapped else index for index, atom in pairs)
    return at.release.call(function, *operands[:first], indices, **sizes, **wrapping)


def _numbers(numbers: Built) -> Expr:
    values = [value for _, value in numbers.fields]
    return constructor(numbers.path)(*(values if any(values[3:]) else values[:3]))


def _mode(mode: Named | None, default: str) -> Any:
    return None if mode is None or mode.last == default else MODES.get(mode.last, mode)


@prints("gather")
def _(at: Site, x: Expr, indices: Expr, *, dimension_numbers: Built, mode: Any = None, **params: Any) -> Expr:
    if params.get("fill_value") != params.get("fill_value"):  # NaN is the default
        del params["fill_value"]
    mode = _mode(mode, "PROMISE_IN_BOUNDS")
    return at.by_name(x, indices, _numbers(dimension_numbers), mode=mode, **params)


@prints(*SCATTERS, style=Style.INDEXING)
def _(at: Site, x: Expr, indices: Expr, updates: Expr, *, dimension_numbers: Built, **_: Any) -> Expr:
    """One whole row or element, at a constant index."""
    operand, index, update = at.equation.operands
    position = _known(index) if len(index.type.shape) == 1 else None
    leading = tuple(range(len(position or ())))
    only_if(position and isinstance(operand, Var) and update.type.shape == operand.type.shape[len(leading) :])
    axes = dimension_numbers["inserted_window_dims"], dimension_numbers["scatter_dims_to_operand_dims"]
    only_if(axes == (leading, leading))
    in_bounds = all(i < size for i, size in zip(position or (), operand.type.shape))
    only_if(in_bounds and not _applies_a_function(at))
    return x.dot("at")[position].dot(SCATTERS[at.primitive])(updates)


@prints(*SCATTERS)
def _(at: Site, *operands: Expr, dimension_numbers: Built, mode: Any = None, **params: Any) -> Expr:
    params = {name: value for name, value in params.items() if not name.startswith("update_")}
    numbers, params["mode"] = _numbers(dimension_numbers), _mode(mode, "FILL_OR_DROP")
    if not _applies_a_function(at):
        return at.release.call(f"lax.{at.primitive.replace('-', '_')}", *operands, numbers, **params)
    (block,), shape = at.equation.blocks, at.equation.operands[2].type.shape
    only_if(not at.printer.times_used(block.inputs[1]))
    block = replace(block, inputs=block.inputs[:1])
    update = at.printer.function("update", block, block.inputs, block.outputs[0])
    return at.release.call("lax.scatter_apply", *operands[:2], update, numbers, update_shape=shape, **params)


def _applies_a_function(at: Site) -> bool:
    return at.primitive == "scatter" and any(b.outputs != b.inputs[1:] for b in at.equation.blocks)
