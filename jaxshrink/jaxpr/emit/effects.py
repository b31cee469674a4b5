"""Rules for callbacks, which get a stand-in with the same types and ordering, and for foreign calls."""

from typing import Any

from jaxshrink.jaxpr.emit.expr import Expr, call, dtype, expr, function_of, import_of, pack
from jaxshrink.jaxpr.emit.rules import Site, only_if, prints, shape_and_dtype
from jaxshrink.jaxpr.program import Built

# A callback is given JAX's arrays, so this is a computation. The pause lets the program get ahead.
COMPUTING = Expr("print(time.sleep(0.002) or xs[0] + 1)").needing("import time")


@prints("debug_callback")
def _(at: Site, *operands: Expr, computes: bool = False, **ordering: bool) -> Expr:
    function = function_of(["*xs"], COMPUTING) if computes else Expr("print")
    return call("jax.debug.callback", function, *operands, **ordering)


@prints("debug_print")
def _(at: Site, *operands: Expr, computes: bool = False, **ordering: bool) -> Expr:
    return call("jax.debug.print", Expr(f'"{" ".join("{}" for _ in operands)}"'), *operands, **ordering)


@prints("pure_callback", "io_callback")
def _(at: Site, *operands: Expr, computes: bool = False, **ordering: bool) -> Expr:
    types = [var.type for var in at.equation.results]
    zeros = [call("np.zeros", type.shape, dtype(type.dtype)) for type in types]
    function = "io_callback" if at.primitive == "io_callback" else "jax.pure_callback"
    options: dict[str, Any] = dict(ordering)
    is_mapped = at.primitive == "pure_callback" and at.printer.program.walk("vmap")
    if is_mapped and at.release.has("jax.pure_callback", "vmap_method"):  # an older one loops unasked
        options["vmap_method"] = "sequential"
    stand_in = function_of(["*_"], pack(zeros))
    if computes:
        stand_in = function_of(["*xs"], expr([COMPUTING, pack(zeros)])[1])
    return call(function, stand_in, _result_types(at), *operands, **options)


@prints("ffi_call")
def _(at: Site, *operands: Expr, target_name: str, attributes: Built, packages: Any, **params: Any) -> Expr:
    """The package that made the call registers its target when it is imported."""
    only_if(at.release.has("jax.ffi.ffi_call"))
    function = at.release.call("jax.ffi.ffi_call", target_name, _result_types(at), **params)
    return function.needing(*map(import_of, packages))(*operands, **dict(attributes.fields))


def _result_types(at: Site) -> Any:
    return pack([shape_and_dtype(var.type) for var in at.equation.results])
