"""Rules for Pallas kernels."""

from typing import Any

from jaxshrink.emit.expr import Expr, call, dtype, expr, pack
from jaxshrink.emit.rules import Site, only_if, prints, shape_and_dtype
from jaxshrink.program import ZEROS, Atom, Block, Const

BLOCK_SHAPE_FIRST = (0, 4, 31)  # before this release, BlockSpec took the index map first


@prints("program_id", "num_programs")
def _(at: Site, *, axis: int) -> Expr:
    return call(f"pl.{at.equation.primitive}", axis)


@prints("pallas_call")
def _(at: Site, *operands: Expr, **params: Any) -> Expr:
    only_if("block_shapes" in params)
    (kernel, *index_maps), printer = at.equation.blocks, at.printer
    arrays = [*at.equation.operands, *at.equation.results]
    spaces = params["memory_spaces"]
    specs = [_spec(at, *given) for given in zip(arrays, params["block_shapes"], index_maps, spaces)]
    printer.in_kernel = True
    function = printer.function("kernel", kernel, kernel.inputs, None)
    printer.in_kernel = False

    options: dict[str, Any] = {"grid": params["grid"]} if params["grid"] else {}
    sides = {"in_specs": specs[: len(operands)], "out_specs": specs[len(operands) :]}
    for side, given in sides.items():
        if any(given):
            whole = call("pl.BlockSpec") if at.release.version >= BLOCK_SHAPE_FIRST else None
            filled = [spec or whole for spec in given]
            options[side] = filled if side == "in_specs" else pack(filled)
    if scratch := list(zip(kernel.inputs, spaces))[len(arrays) :]:
        options["scratch_shapes"] = [
            expr(space)(ref.type.shape, dtype(ref.type.dtype)) for ref, space in scratch
        ]
    if aliases := params.get("input_output_aliases"):
        options["input_output_aliases"] = Expr(str(dict(aliases)))
    options |= {name: params[name] for name in ("interpret", "compiler_params") if params.get(name)}
    results = pack([shape_and_dtype(var.type) for var in at.equation.results])
    return call("pl.pallas_call", function, results, **options)(*operands)


def _spec(at: Site, array: Atom, shape: Any, index_map: Block, space: Any) -> Expr | None:
    """None for a block that is the whole array, in the default memory."""
    memory = {"memory_space": space} if space else {}
    at_origin = all(isinstance(atom, Const) and atom.value == ZEROS for atom in index_map.outputs)
    if shape is None or (shape == array.type.shape and at_origin):
        return call("pl.BlockSpec", **memory) if memory else None
    index = at.printer.function("index", index_map, index_map.inputs, index_map.outputs)
    if at.release.version >= BLOCK_SHAPE_FIRST:
        return call("pl.BlockSpec", shape, index, **memory)
    return call("pl.BlockSpec", block_shape=shape, index_map=index, **memory)
