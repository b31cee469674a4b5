"""Rules for elementwise operations, shapes, reductions and products."""

from typing import Any

from jaxshrink.jaxpr.emit.expr import Expr, binary, call, dtype, expr, name, pack, unary
from jaxshrink.jaxpr.emit.rules import Site, Unpacked, only_if, prints, prints_as
from jaxshrink.jaxpr.program import Built, Dtype, Named, Style, Var
from jaxshrink.jaxpr.program.model import CUSTOM_RULES

OPERATORS = {"add": "+", "add_any": "+", "sub": "-", "mul": "*", "div": "/", "pow": "**"}
OPERATORS |= {"and": "&", "or": "|", "xor": "^"}
OPERATORS |= {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
# jax.numpy widens narrower dtypes before it reduces them.
UNWIDENED = ("float32", "float64", "complex64", "complex128")
REDUCTIONS = {"sum": "add", "prod": "mul", "max": "max", "min": "min"}
REDUCTIONS |= {"and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor"}


@prints(*OPERATORS, style=Style.OPERATORS)
def _(at: Site, x: Expr, y: Expr) -> Expr:
    only_if(any(isinstance(atom, Var) for atom in at.equation.operands))  # or the operator would be numpy's
    only_if(at.primitive not in ("div", "pow") or at.equation.operands[1].type.is_float)
    return binary(x, OPERATORS[at.primitive], y)


@prints("neg", "not", style=Style.OPERATORS)
def _(at: Site, x: Expr) -> Expr:
    only_if(at.wants_a_method)
    return unary("-" if at.primitive == "neg" else "~", x)


@prints("integer_pow", style=Style.OPERATORS)
def _(at: Site, x: Expr, *, y: int) -> Expr:
    only_if(at.wants_a_method)
    return binary(x, "**", expr(y))


@prints("broadcast_in_dim", "reduce_sum", style=Style.OPERATORS)
def _(at: Site, x: Expr, **_: Any) -> Expr:
    """Inside a custom rule no pass removes one that has lost its axes."""
    only_if(at.operand == at.result and bool(at.printer.program.walk(*CUSTOM_RULES)))
    return x


@prints("polynomial")
def _(at: Site, x: Expr, *coefficients: Expr, **params: Any) -> Expr:
    return at.by_name(x, list(coefficients), **params)


@prints("empty2")
def _(at: Site, *, dtype: Dtype, memory_space: Named) -> Expr:
    only_if(memory_space.last == "Device")
    return at.release.call("lax.empty", (), dtype)


prints_as("copy", "jnp.copy")


@prints("conj")
def _(at: Site, x: Expr, **_: Dtype) -> Expr:
    return call("lax.conj", x)


@prints("select_n", style=Style.OPERATORS)
def _(at: Site, which: Expr, *cases: Expr) -> Expr:
    only_if(len(cases) == 2 and at.operand.dtype == "bool")
    return call("lax.select", which, cases[1], cases[0])


@prints("convert_element_type")
def _(at: Site, x: Expr, *, new_dtype: Dtype, weak_type: bool = False, sharding: Any = None) -> Expr:
    if at.wants_a_method:
        return x.dot("astype")(new_dtype)
    return call("lax.convert_element_type", x, new_dtype)


def _placed(sharding: Expr | None, at: Site) -> dict[str, Expr]:
    """The `out_sharding` of a result that explicit mesh axes split."""
    return {"out_sharding": sharding} if sharding and at.result.sharding else {}


@prints("broadcast_in_dim")
def _(at: Site, x: Expr, *, shape: Any, broadcast_dimensions: Any, sharding: Any = None) -> Expr:
    added = len(shape) - len(broadcast_dimensions)
    trailing = broadcast_dimensions == tuple(range(added, len(shape))) and shape[added:] == at.operand.shape
    if trailing and added and not _placed(sharding, at):
        return call("lax.broadcast", x, shape[:added])
    return at.by_name(x, shape, broadcast_dimensions, **_placed(sharding, at))


@prints("reshape")
def _(at: Site, x: Expr, *, new_sizes: Any, dimensions: Any = None, sharding: Any = None) -> Expr:
    plain = new_sizes and not dimensions and not _placed(sharding, at)
    if plain and at.wants_a_method:
        return x.dot("reshape")(*new_sizes)
    return at.by_name(x, new_sizes, dimensions=dimensions, **_placed(sharding, at))


@prints("transpose", style=Style.OPERATORS)
def _(at: Site, x: Expr, *, permutation: tuple[int, ...]) -> Expr:
    only_if(at.wants_a_method and permutation == tuple(reversed(range(len(permutation)))))
    return x.dot("T")


@prints("iota")
def _(at: Site, *, dtype: Dtype, shape: Any, dimension: int, sharding: Any = None) -> Expr:
    if len(shape) == 1 and not _placed(sharding, at):
        return call("lax.iota", dtype, shape[0])
    return at.release.call("lax.broadcasted_iota", dtype, shape, dimension, **_placed(sharding, at))


@prints("concatenate", "stack")
def _(at: Site, *parts: Expr, **axis: int) -> Expr:
    return at.by_name(list(parts), **axis)


@prints("split", "unstack", "eig", "schur")
def _(at: Site, x: Expr, **params: Any) -> Unpacked:
    return Unpacked(at.by_name(x, **params), tuple(range(len(at.equation.results))))


@prints("sort", "optimization_barrier")
def _(at: Site, *operands: Expr, **params: Any) -> Expr:
    if operands and params.get("dimension") == len(at.operand.shape) - 1:
        del params["dimension"]
    return at.by_name(pack(operands), **params)


@prints("top_k")
def _(at: Site, x: Expr, *, k: int, axis: int = -1, **params: Any) -> Expr:
    return at.by_name(x, k, axis=None if axis in (-1, len(at.operand.shape) - 1) else axis, **params)


@prints("approx_top_k")
def _(at: Site, x: Expr, *, is_max_k: bool, **params: Any) -> Expr:
    return at.release.call(f"lax.approx_{'max' if is_max_k else 'min'}_k", x, **params)


@prints("argmax", "argmin")
def _(at: Site, x: Expr, *, axes: tuple[int], index_dtype: Dtype) -> Expr:
    return call(f"lax.{at.primitive}", x, axes[0], index_dtype)


@prints(*(f"reduce_{kind}" for kind in REDUCTIONS))
def _(at: Site, x: Expr, *, axes: tuple[int, ...], out_sharding: Any = None) -> Expr:
    kind, type = at.primitive.removeprefix("reduce_"), at.operand
    same_in_numpy = type.dtype == "bool" if kind in ("and", "or") else kind in ("max", "min")
    if axes and not type.weak and (same_in_numpy or type.dtype in UNWIDENED):
        function = {"and": "all", "or": "any"}.get(kind, kind)
        along = [] if len(axes) == len(type.shape) else [pack(axes)]
        if at.wants_a_method:
            return x.dot(function)(*along)
        return call(f"jnp.{function}", x, *along)
    if at.release.has(f"lax.reduce_{kind}"):
        return call(f"lax.reduce_{kind}", x, axes)
    return call("lax.reduce", x, identity(kind, at), name(f"lax.{REDUCTIONS[kind]}"), axes)


def identity(kind: str, at: Site) -> Expr:
    """The start value by which `lax.reduce` and `lax.reduce_window` know a plain reduction."""
    type = at.operand
    value: Any = {"prod": 1, "and": True, "min": True}.get(kind, 0)
    if kind in ("max", "min") and type.is_float:
        value = float("-inf" if kind == "max" else "inf")
    elif kind in ("max", "min") and type.is_int:
        value = call("jnp.iinfo", dtype(type.dtype)).dot("min" if kind == "max" else "max")
    elif kind == "and" and type.is_int:
        return call("np.array", -1).dot("astype")(dtype(type.dtype))
    return call("np.array", value, dtype(type.dtype))


def _product_options(at: Site, params: dict[str, Any]) -> dict[str, Any]:
    precision = params.get("precision")
    if isinstance(precision, tuple) and precision[0] == precision[1] and isinstance(precision[0], Named):
        params["precision"] = precision[0].last.lower()
    dtypes = {Dtype(atom.type.dtype) for atom in at.equation.operands[:2]}
    if dtypes == {params.get("preferred_element_type")}:
        del params["preferred_element_type"]
    return params


@prints("dot_general")
def _(at: Site, x: Expr, y: Expr, *, dimension_numbers: Any, **params: Any) -> Expr:
    options = _product_options(at, params)
    left, right = (atom.type for atom in at.equation.operands)
    is_plain = dimension_numbers == (((len(left.shape) - 1,), (0,)), ((), ()))
    if is_plain and max(len(left.shape), len(right.shape)) <= 2 and "out_sharding" not in options:
        if at.wants_a_method and not options and left.dtype == right.dtype:  # `@` promotes by other rules
            return binary(x, "@", y)
        return at.release.call("lax.dot", x, y, **options)
    return at.by_name(x, y, dimension_numbers, **options)


def without_idle_dilations(params: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in params.items() if not key.endswith("dilation") or set(value) - {1}}


@prints("conv_general_dilated")
def _(at: Site, x: Expr, kernel: Expr, *, dimension_numbers: Built, padding: Any, **params: Any) -> Expr:
    specs = [spec for _, spec in dimension_numbers.fields]
    spatial = "DHW"[5 - len(specs[0]) :] if len(specs[0]) <= 5 else "0123456789"
    layouts = tuple(
        "".join((letters + spatial)[spec.index(axis)] for axis in range(len(spec)))
        for letters, spec in zip(["NC", "OI", "NC"], specs)
    )
    params = without_idle_dilations(_product_options(at, params))
    if any(spec != tuple(sorted(spec)) for spec in specs):
        params["dimension_numbers"] = layouts
    return at.by_name(x, kernel, padding=padding, **params)


@prints("fft")
def _(at: Site, x: Expr, *, fft_type: Named, fft_lengths: tuple[int, ...]) -> Expr:
    whole_last_axis = fft_lengths == at.operand.shape[-1:] and fft_type.last != "IRFFT"
    if whole_last_axis and at.wants(Style.OPERATORS):
        return call(f"jnp.fft.{fft_type.last.lower()}", x)
    return call("lax.fft", x, fft_type.last, fft_lengths)
