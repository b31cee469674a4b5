"""Rules for reductions over windows or with a function of their own, and for the derivatives of pooling."""

from typing import Any

from jaxshrink.jaxpr.emit.arithmetic import REDUCTIONS, identity, without_idle_dilations
from jaxshrink.jaxpr.emit.expr import Expr, call, function_of, name, pack
from jaxshrink.jaxpr.emit.rules import Site, only_if, prints
from jaxshrink.jaxpr.program import Named


def _window(params: dict[str, Any]) -> dict[str, Any]:
    padding = params["padding"] if any(map(any, params["padding"])) else "VALID"
    window = {key: value for key, value in params.items() if key.startswith(("window_", "base_"))}
    return without_idle_dilations({**window, "padding": padding})


@prints("reduce_window_sum", "reduce_window_max", "reduce_window_min")
def _(at: Site, x: Expr, **params: Any) -> Expr:
    return _pooled(at, at.primitive.removeprefix("reduce_window_"), x, params)


def _pooled(at: Site, kind: str, x: Expr, params: dict[str, Any]) -> Expr:
    combine = name(f"lax.{REDUCTIONS[kind]}")
    return at.release.call("lax.reduce_window", x, identity(kind, at), combine, **_window(params))


@prints("select_and_scatter_add", "select_and_gather_add")
def _(at: Site, derivative: Expr, x: Expr, *, select_prim: Named, **params: Any) -> Expr:
    """Only differentiation makes these."""
    only_if(at.result.is_float)
    kind = "max" if select_prim.last == "ge_p" else "min"
    pool = function_of(["image"], _pooled(at, kind, Expr("image"), params))
    if at.primitive == "select_and_gather_add":
        return call("jax.jvp", pool, [x], [derivative])[1]
    return call("jax.vjp", pool, x)[1](derivative)[0]


@prints("reduce", "reduce_window")
def _(at: Site, *operands: Expr, **params: Any) -> Expr:
    (block,), half = at.equation.blocks, len(operands) // 2
    sides = [pack(block.inputs[:half]), pack(block.inputs[half:])]
    combine = at.printer.function("combine", block, sides, pack(block.outputs))
    rest = {"dimensions": params["dimensions"]} if "dimensions" in params else _window(params)
    return at.by_name(pack(operands[:half]), pack(operands[half:]), combine, **rest)
