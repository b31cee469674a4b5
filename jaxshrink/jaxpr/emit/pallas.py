"""Rules for Pallas kernels."""

from collections.abc import Iterator, Sequence
from typing import Any

from jaxshrink.jaxpr.emit.expr import Expr, call, dictionary, dtype, expr, name, only_set, pack
from jaxshrink.jaxpr.emit.refs import view
from jaxshrink.jaxpr.emit.rules import Site, prints, prints_as, shape_and_dtype
from jaxshrink.jaxpr.program import ZEROS, Atom, Block, Const, Named, Var

# Before this release, BlockSpec took the index map first, and only a grid spec took scratch buffers.
BLOCK_SHAPE_FIRST = (0, 4, 31)
SEMAPHORES = {"dma_sem": "DMA", "semaphore": "REGULAR", "barrier_semaphore": "BARRIER"}

prints_as("program_id", "pl.program_id", "axis")
prints_as("num_programs", "pl.num_programs", "axis")
prints_as("broadcast_to", "pl.broadcast_to", "shape")


@prints("multiple_of")
def _(at: Site, x: Expr, *, values: tuple[int, ...]) -> Expr:
    return call("pl.multiple_of", x, pack(values))


@prints("roll")
def _(at: Site, x: Expr, shift: Expr, *, axis: int, **strides: int) -> Expr:
    return call("pltpu.roll", x, shift, axis, **strides)


@prints("bitcast")
def _(at: Site, x: Expr, *, ty: Any, dim: int = -2) -> Expr:
    options = {} if dim in (-2, len(at.operand.shape) - 2) else {"dim": dim}
    return call("pltpu.bitcast", x, ty, **options)


@prints("prng_seed", "prng_random_bits", "get_barrier_semaphore", "with_memory_space_constraint")
def _(at: Site, *operands: Expr, **params: Any) -> Expr:
    return call(f"pltpu.{at.primitive}", *operands, **params)


def _device(parts: Iterator[Expr], device_axes: Any = None, **kind: Named) -> dict[str, Any]:
    """The keywords that name another device: by one number, by its place in the mesh, or by named axes."""
    if device_axes is None:
        return {}
    if not device_axes:
        return {"device_id": next(parts), **kind}
    if device_axes[0] is None:
        return {"device_id": tuple(parts), **kind}
    return {"device_id": dictionary(zip(device_axes, parts)), **kind}


@prints("dma_start", "dma_wait")
def _(at: Site, *operands: Expr, views: Any, sent: bool = False, **params: Any) -> Expr:
    options = {name: params.pop(name) for name in ("priority", "add") if name in params}
    rest = iter(operands[len(views) :])
    source, target, *semaphores = [view(ref, part, rest) for ref, part in zip(operands, views)]
    kind, wait = "copy", "wait"
    if len(semaphores) > 1:
        kind, wait = "remote_copy", "wait_send" if sent else "wait_recv"
    copy = call(f"pltpu.make_async_{kind}", source, target, *semaphores[::-1], **_device(rest, **params))
    return copy.dot("start" if at.primitive == "dma_start" else wait)(**options)


@prints("semaphore_signal", "semaphore_wait", "semaphore_read")
def _(
    at: Site, ref: Expr, *operands: Expr, function: Named, views: Any, on_core: bool = False, **params: Any
) -> Expr:
    rest = iter(operands)
    arguments = [view(ref, views[0], rest)]
    if at.primitive != "semaphore_read":
        arguments.append(next(rest))
    options = {"decrement": params.pop("decrement")} if "decrement" in params else {}
    if on_core:
        options["core_index"] = next(rest)
    return expr(function)(*arguments, **_device(rest, **params), **options)


@prints("run_scoped")
def _(at: Site, *, memory_spaces: Any) -> Expr:
    runner = "pl.run_scoped" if at.release.version >= BLOCK_SHAPE_FIRST else "pltpu.run_scoped"
    return call(runner, at.function("scoped"), *_buffers(at.equation.blocks[0].inputs, memory_spaces))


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
    for side, given in [("in_specs", specs[: inputs - scalars]), ("out_specs", specs[inputs - scalars :])]:
        if any(given):
            whole = call("pl.BlockSpec") if at.release.version >= BLOCK_SHAPE_FIRST else None
            filled = [spec or whole for spec in given]
            options[side] = filled if side == "in_specs" else pack(filled)
    if scratch := _buffers(kernel.inputs[len(arrays) :], memory_spaces[len(arrays) :]):
        options["scratch_shapes"] = scratch
    if scalars or (scratch and at.release.version < (0, 4, 34)):
        options = {"grid_spec": call("pltpu.PrefetchScalarGridSpec", scalars, **options)}
    if aliases := params.get("input_output_aliases"):
        options["input_output_aliases"] = dictionary(aliases)
    options |= only_set(interpret=params.get("interpret"), compiler_params=params.get("compiler_params"))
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
