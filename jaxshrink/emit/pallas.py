"""Rules for Pallas kernels."""

from collections.abc import Sequence
from typing import Any

from jaxshrink.emit.expr import Expr, call, dtype, expr, name, pack
from jaxshrink.emit.refs import view
from jaxshrink.emit.rules import Site, prints, shape_and_dtype
from jaxshrink.program import ZEROS, Atom, Block, Const, Named, Var

# Before this release, BlockSpec took the index map first, and only a grid spec took scratch buffers.
BLOCK_SHAPE_FIRST = (0, 4, 31)
SEMAPHORES = {"dma_sem": "DMA", "semaphore": "REGULAR", "barrier_semaphore": "BARRIER"}


@prints("program_id", "num_programs")
def _(at: Site, *, axis: int) -> Expr:
    return call(f"pl.{at.equation.primitive}", axis)


@prints("multiple_of")
def _(at: Site, x: Expr, *, values: tuple[int, ...]) -> Expr:
    return call("pl.multiple_of", x, pack(values))


@prints("roll")
def _(at: Site, x: Expr, shift: Expr, *, axis: int, **strides: int) -> Expr:
    return call("pltpu.roll", x, shift, axis, **strides)


@prints("dma_start", "dma_wait")
def _(at: Site, *operands: Expr, views: Any, priority: int = 0, add: bool = False) -> Expr:
    starts = iter(operands[len(views) :])
    copy = call("pltpu.make_async_copy", *(view(ref, part, starts) for ref, part in zip(operands, views)))
    options = {key: value for key, value in {"priority": priority, "add": add}.items() if value}
    return copy.dot(at.equation.primitive.removeprefix("dma_"))(**options)


@prints("run_scoped")
def _(at: Site, *, memory_spaces: Any) -> Expr:
    (block,) = at.equation.blocks
    function = at.printer.function("scoped", block, block.inputs, pack(block.outputs))
    runner = "pl.run_scoped" if at.release.version >= BLOCK_SHAPE_FIRST else "pltpu.run_scoped"
    return call(runner, function, *_buffers(block.inputs, memory_spaces))


@prints("pallas_call")
def _(at: Site, *operands: Expr, grid: Any, scalars: int, memory_spaces: Any, **params: Any) -> Expr:
    (kernel, *index_maps), printer = at.equation.blocks, at.printer
    computed, sizes = grid.count(None), iter(operands)
    arrays, inputs = [*at.equation.operands[computed:], *at.equation.results], len(operands) - computed
    printer.in_kernel = True
    function = printer.function("kernel", kernel, kernel.inputs, None)
    described = list(zip(arrays, params["block_shapes"], index_maps, memory_spaces))
    specs = [_spec(at, *given) for given in described[scalars:]]
    printer.in_kernel = False

    options: dict[str, Any] = {}
    if grid:
        options["grid"] = tuple(next(sizes) if size is None else size for size in grid)
    for side, given in {
        "in_specs": specs[: inputs - scalars],
        "out_specs": specs[inputs - scalars :],
    }.items():
        if any(given):
            whole = call("pl.BlockSpec") if at.release.version >= BLOCK_SHAPE_FIRST else None
            filled = [spec or whole for spec in given]
            options[side] = filled if side == "in_specs" else pack(filled)
    if scratch := _buffers(kernel.inputs[len(arrays) :], memory_spaces[len(arrays) :]):
        options["scratch_shapes"] = scratch
    if scalars or (scratch and at.release.version < (0, 4, 34)):
        options = {"grid_spec": call("pltpu.PrefetchScalarGridSpec", scalars, **options)}
    if aliases := params.get("input_output_aliases"):
        options["input_output_aliases"] = Expr(str(dict(aliases)))
    options |= {key: params[key] for key in ("interpret", "compiler_params") if params.get(key)}
    results = pack([shape_and_dtype(var.type) for var in at.equation.results]) or ()
    return call("pl.pallas_call", function, results, **options)(*operands[computed:])


def _space(space: Any) -> Expr:
    """`pltpu.VMEM` has kept its name while the enumeration that holds it has changed its own."""
    full = expr(space)
    is_short = isinstance(space, Named) and full.text.startswith("pltpu.") and space.last in ("VMEM", "SMEM")
    return name(f"pltpu.{space.last}") if is_short else full


def _buffers(refs: Sequence[Var], spaces: Sequence[Any]) -> list[Expr]:
    def buffer(ref: Var, space: Any) -> Expr:
        if ref.type.dtype not in SEMAPHORES:
            return _space(space)(ref.type.shape, dtype(ref.type.dtype))
        kind = name(f"pltpu.SemaphoreType.{SEMAPHORES[ref.type.dtype]}")
        return kind(ref.type.shape) if ref.type.shape else kind

    return list(map(buffer, refs, spaces))


def _spec(at: Site, array: Atom, shape: Any, index_map: Block, space: Any) -> Expr | None:
    """None for a block that is the whole array, in the default memory."""
    is_default = space is None or (isinstance(space, Named) and space.last == "DEFAULT")
    memory = {} if is_default else {"memory_space": _space(space)}
    at_origin = all(isinstance(atom, Const) and atom.value == ZEROS for atom in index_map.outputs)
    if shape is None or (shape == array.type.shape and at_origin):
        return call("pl.BlockSpec", **memory) if memory else None
    index = at.printer.function("index", index_map, index_map.inputs, index_map.outputs)
    if at.release.version >= BLOCK_SHAPE_FIRST:
        return call("pl.BlockSpec", shape, index, **memory)
    return call("pl.BlockSpec", block_shape=shape, index_map=index, **memory)
