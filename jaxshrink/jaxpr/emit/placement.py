"""Rules for layouts, and for calls that run elsewhere, carry metadata or go through an export."""

from typing import Any

from jaxshrink.jaxpr.emit.expr import Expr, call, expr, imported, pack
from jaxshrink.jaxpr.emit.rules import Site, only_if, prints, shape_and_dtype
from jaxshrink.jaxpr.program import Built, Named


@prints("layout_constraint")
def _(at: Site, x: Expr, *, layout: Built) -> Expr:
    return imported("jax.experimental.layout:with_layout_constraint")(x, layout)


@prints("compute_on")
def _(at: Site, *operands: Expr, function: Named, compute_type: str, **options: Any) -> Expr:
    inner = at.function("inner")
    if "out_memory_spaces" not in options:  # the older form, a context that serves as a decorator
        return expr(function)(compute_type)(call("jax.jit", inner))(*operands)
    options = {"out_memory_spaces": pack(options.pop("out_memory_spaces")), **options}
    return expr(function)(inner, compute_type=compute_type, **options)(*operands)


@prints("xla_metadata_call")
def _(at: Site, *operands: Expr, **params: Any) -> Expr:
    """Older releases hold each item of the metadata as a parameter of its own."""
    only_if(params.pop("ad_metadata", "same") == "same")
    params.pop("jaxpr", None)
    metadata = dict(params.get("xla_metadata", params))
    with_metadata = imported("jax.experimental.xla_metadata:xla_metadata_call")
    return with_metadata(at.function("inner"), **metadata)(*operands)


@prints("call_exported")
def _(at: Site, *operands: Expr, platforms: Any = ()) -> Expr:
    only_if(at.release.has("jax.export.export"))
    exporter = at.release.export(call("jax.jit", at.function("inner")), platforms)
    return exporter(*(shape_and_dtype(atom.type) for atom in at.equation.operands)).dot("call")(*operands)
