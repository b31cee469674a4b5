"""Rules for mutable references."""

from collections.abc import Iterator
from typing import Any

from jaxshrink.emit.expr import Expr, call, imported
from jaxshrink.emit.indexing import EVERYTHING, span, trimmed
from jaxshrink.emit.rules import Site, only_if, prints


def _index(indexer: Any, starts: Iterator[Expr]) -> list[Expr]:
    def part(index: Any) -> Expr:
        if index is None:
            return EVERYTHING
        start, size, stride = index
        if size is None:
            return next(starts) if start is None else Expr(str(start))
        if start is None:
            return call("pl.ds", next(starts), size, *([stride] if stride != 1 else []))
        return span(start, start + (size - 1) * stride + 1, stride, -1)

    return trimmed([part(index) for index in indexer]) or [Expr("...")]


def view(ref: Expr, indexers: Any, starts: Iterator[Expr]) -> Expr:
    """A part of a reference. `starts` gives the indices that are computed."""
    for indexer in indexers:
        ref = ref.dot("at")[_index(indexer, starts)]
    return ref


@prints("get", "swap", "addupdate")
def _(at: Site, ref: Expr, *operands: Expr, indexers: Any) -> Expr:
    primitive = at.equation.primitive
    starts = iter(operands[0 if primitive == "get" else 1 :])
    ref = view(ref, indexers[:-1], starts)
    index = _index(indexers[-1] if indexers else (), starts)
    if primitive == "get":
        return ref[index]
    if primitive == "swap" and not any(at.printer.times_used(var) for var in at.equation.results):
        target = ref[index]
        return Expr(f"{target.text} = {operands[0].text}", imports=target.imports | operands[0].imports)
    function = f"jax.ref.{primitive}"
    if not at.release.has(function):
        only_if(primitive == "swap")
        function = "pl.swap"
    return call(function, ref, imported("numpy:s_")[index], operands[0])


@prints("new_ref")
def _(at: Site, x: Expr, **_: Any) -> Expr:
    return at.release.call("jax.new_ref", x)


@prints("freeze")
def _(at: Site, ref: Expr) -> Expr:
    return at.release.call("jax.ref.freeze", ref)
