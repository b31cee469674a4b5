"""Rules for the decompositions whose functions do more, or return otherwise, than their primitives."""

from typing import Any

from jaxshrink.jaxpr.emit.expr import LAMBDA, Expr, call, starred
from jaxshrink.jaxpr.emit.rules import Site, Unpacked, only_if, prints


@prints("cholesky", "eigh")
def _(at: Site, x: Expr, **params: Any) -> Expr:
    return at.by_name(x, symmetrize_input=False, **params)


@prints("svd")
def _(at: Site, x: Expr, **params: Any) -> Unpacked:
    return Unpacked(at.by_name(x, **params), (1, 0, 2) if len(at.equation.results) == 3 else 0)


@prints("tridiagonal")
def _(at: Site, x: Expr, *, lower: bool) -> Expr:
    """Older releases return a status too, which their function drops."""
    only_if(len(at.equation.results) == 4)
    return at.by_name(x, lower=lower)


@prints("geqrf")
def _(at: Site, x: Expr) -> Expr:
    """numpy's raw mode gives the reflectors transposed."""
    return Expr("lambda h, tau: (h.mT, tau)", LAMBDA)(starred(call("jnp.linalg.qr", x, "raw")))


@prints("tridiagonal_solve")
def _(at: Site, *operands: Expr, **params: Any) -> Expr:
    """Older releases repeat the operands' types in parameters."""
    options = {name: value for name, value in params.items() if name not in ("m", "n", "ldb", "t")}
    return at.by_name(*operands, **options)
