"""Rules for mutable references."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from jaxshrink.jaxpr.emit.expr import Expr, call, expr, imported, pack
from jaxshrink.jaxpr.emit.indexing import EVERYTHING, span, trimmed
from jaxshrink.jaxpr.emit.rules import Site, Unpacked, only_if, prints
from jaxshrink.jaxpr.program import Built, Named

COMPUTED = -1  # the size of a slice that an operand gives


def _index(indexer: Any, computed: Iterator[Expr]) -> list[Expr]:
    def part(index: Any) -> Expr:
        if index is None:
            return EVERYTHING
        start, size, stride = index
        first = next(computed) if start is None else expr(start)
        if size is None:
            return first
        if start is None or size == COMPUTED:
            count = next(computed) if size == COMPUTED else size
            return call("pl.ds", first, count, *([stride] if stride != 1 else []))
        return span(start, start + (size - 1) * stride + 1, stride, -1)

    return trimmed([part(index) for index in indexer]) or [Expr("...")]


def view(ref: Expr, indexers: Any, computed: Iterator[Expr]) -> Expr:
    """A part of a reference, maybe reshaped or bitcast. `computed` gives the indices that are operands."""
    for indexer in indexers:
        if not isinstance(indexer, Built):
            ref = ref.dot("at")[_index(indexer, computed)]
        elif indexer["bitcast"]:
            ref = ref.dot("bitcast")(indexer["bitcast"])
        else:
            ref = ref.dot("reshape")(indexer["reshape"])
    return ref


def _indexed(ref: Expr, indexers: Any, computed: Iterator[Expr]) -> tuple[Expr, list[Expr]]:
    """A view, and the last index into it."""
    if not indexers or isinstance(indexers[-1], Built):
        return view(ref, indexers, computed), [Expr("...")]
    return view(ref, indexers[:-1], computed), _index(indexers[-1], computed)


@prints("get", "swap", "addupdate")
def _(at: Site, ref: Expr, *operands: Expr, indexers: Any) -> Expr:
    ref, index = _indexed(ref, indexers, iter(operands[0 if at.primitive == "get" else 1 :]))
    if at.primitive == "get":
        return ref[index]
    if at.primitive == "swap" and not any(map(at.printer.times_used, at.equation.results)):
        target = ref[index]
        return replace(target, text=f"{target.text} = {operands[0].text}").needing(*operands[0].imports)
    function = f"jax.ref.{at.primitive}"
    if not at.release.has(function):
        only_if(at.primitive == "swap")
        function = "pl.swap"
    return call(function, ref, imported("numpy:s_")[index], operands[0])


@prints("get", "swap")
def _(at: Site, ref: Expr, *operands: Expr, indexers: Any, masked_by: Named) -> Expr:
    """After the indices come the mask, and any value for the elements that a load leaves out."""
    rest = iter(operands)
    values = [next(rest)] if at.primitive == "swap" else []
    function = expr(masked_by)
    if function.text.startswith("pl."):  # these take the index, and those of one platform a view
        ref, index = _indexed(ref, indexers, rest)
        place = [ref, imported("numpy:s_")[index]]
    else:
        place = [view(ref, indexers, rest)]
    return function(*place, *values, **dict(zip(["mask", "other"], rest)))


@prints("run_state")
def _(at: Site, *operands: Expr, function: Named) -> Unpacked:
    """An operand that is a reference already is one that the function has closed over."""
    (block,) = at.equation.blocks
    arrays = [i for i, atom in enumerate(at.equation.operands) if not atom.type.ref]
    for inner, result, operand in zip(block.inputs, at.equation.results, operands):
        at.printer.bound[inner.id] = at.printer.bound[result.id] = operand
    block = replace(block, inputs=tuple(block.inputs[i] for i in arrays))
    stateful = at.printer.function("stateful", block, [pack(block.inputs)], None)
    return Unpacked(expr(function)(stateful)(pack([operands[i] for i in arrays])), pack(arrays))


@prints("new_ref")
def _(at: Site, x: Expr, **_: Any) -> Expr:
    return at.release.call("jax.new_ref", x)


@prints("freeze")
def _(at: Site, ref: Expr) -> Expr:
    return at.release.call("jax.ref.freeze", ref)
