"""Rules for jax.experimental.sparse. Its primitives take a matrix's buffers, and its functions a matrix."""

from typing import Any

from jaxshrink.jaxpr.emit.expr import Expr, call, only_set
from jaxshrink.jaxpr.emit.rules import Site, prints
from jaxshrink.jaxpr.program import Built, Dtype


def _matrix(at: Site, buffers: tuple[Expr, ...], info: Built | tuple[int, ...]) -> Expr:
    """`info` is a record of the matrix's properties, or only its shape."""
    fields = dict(info.fields) if isinstance(info, Built) else {"shape": info}
    return call(f"sparse.{at.primitive.split('_')[0].upper()}", buffers, **only_set(**fields))


def _buffers(matrix: Expr) -> Expr:
    return call("jax.tree_util.tree_leaves", matrix)


@prints("bcoo_dot_general", "bcsr_dot_general", "bcoo_spdot_general")
def _(
    at: Site,
    *operands: Expr,
    dimension_numbers: Any,
    lhs_spinfo: Built,
    rhs_spinfo: Built | None = None,
    preferred_element_type: Dtype | None = None,
) -> Expr:
    left = _matrix(at, operands[:2] if rhs_spinfo else operands[:-1], lhs_spinfo)
    right = _matrix(at, operands[2:], rhs_spinfo) if rhs_spinfo else operands[-1]
    options = {"dimension_numbers": dimension_numbers}
    if preferred_element_type not in (None, Dtype(at.operand.dtype)):
        options["preferred_element_type"] = preferred_element_type
    product = call(f"sparse.{at.primitive.split('_')[0]}_dot_general", left, right, **options)
    return _buffers(product) if rhs_spinfo else product


@prints("bcoo_dot_general_sampled", "bcsr_extract")
def _(at: Site, *operands: Expr, **params: Any) -> Expr:
    return call(f"sparse.{at.primitive}", *operands, **params)


@prints("coo_matvec", "coo_matmat", "csr_matvec", "csr_matmat")
def _(at: Site, *operands: Expr, transpose: bool, spinfo: Any = None, shape: Any = None) -> Expr:
    matrix = _matrix(at, operands[:-1], spinfo or shape)
    return call(f"sparse.{at.primitive}", matrix, operands[-1], **only_set(transpose=transpose))


@prints("bcoo_todense", "bcsr_todense", "coo_todense", "csr_todense")
def _(at: Site, *buffers: Expr, spinfo: Any = None, shape: Any = None) -> Expr:
    return _matrix(at, buffers, spinfo or shape).dot("todense")()


@prints("bcoo_fromdense", "bcsr_fromdense", "coo_fromdense", "csr_fromdense")
def _(at: Site, dense: Expr, *, nse: int, index_dtype: Any, **counts: int) -> Expr:
    options = only_set(**counts)
    if (indices := at.equation.results[1].type.dtype) != "int32":
        options["index_dtype"] = Dtype(indices)
    return _buffers(call(f"sparse.{at.primitive}", dense, nse=nse, **options))


@prints("bcoo_sort_indices", "bcoo_sum_duplicates", "bcoo_transpose")
def _(at: Site, *buffers: Expr, spinfo: Built, **params: Any) -> Expr:
    return _buffers(call(f"sparse.{at.primitive}", _matrix(at, buffers, spinfo), **params))


@prints("bcoo_extract")
def _(at: Site, indices: Expr, dense: Expr, *, assume_unique: bool) -> Expr:
    """The function takes the indices from a matrix, whose values it does not read."""
    values = call("jnp.zeros", at.result.shape)
    pattern = _matrix(at, (values, indices), at.equation.operands[1].type.shape)
    return call("sparse.bcoo_extract", pattern, dense, assume_unique=assume_unique).dot("data")


@prints("spsolve")
def _(at: Site, *operands: Expr, tol: float, reorder: int) -> Expr:
    options = {} if (tol, reorder) == (1e-6, 1) else {"tol": tol, "reorder": reorder}
    return call("sparse.linalg.spsolve", *operands, **options)
