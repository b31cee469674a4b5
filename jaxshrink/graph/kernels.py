"""Passes on the references, the grid and the blocks of a Pallas call."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from jaxshrink.graph.surgery import grouped, rebuilt, with_params, without
from jaxshrink.program import ZEROS, Atom, Block, Const, Equation, Program
from jaxshrink.program.edits import retype
from jaxshrink.search import in_chunks, one_at_a_time


def _calls(program: Program) -> list[Equation]:
    return [equation for equation in program.walk("pallas_call") if "block_shapes" in equation.params]


def _without_refs(equation: Equation, gone: set[int]) -> Equation:
    (kernel, *index_maps), params = equation.blocks, equation.params
    shorter = replace(
        equation,
        operands=without(equation.operands, gone),
        results=without(equation.results, [position - len(equation.operands) for position in gone]),
        blocks=(replace(kernel, inputs=without(kernel.inputs, gone)), *without(index_maps, gone)),
    )
    lists = {name: without(params[name], gone) for name in ("block_shapes", "memory_spaces")}
    return with_params(shorter, **lists, input_output_aliases=())


def _drop_refs(program: Program, edits: Sequence[tuple[Equation, int]]) -> Program:
    chosen = {equation.id: set(gone) for equation, gone in grouped(edits).items()}
    return rebuilt(program, lambda e: [_without_refs(e, chosen[e.id]) if e.id in chosen else e], sweep=True)


@in_chunks(_drop_refs)
def drop_kernel_refs(program: Program) -> Iterator[tuple[Equation, int]]:
    """Drop an operand, a result or a scratch buffer that the kernel does not use."""
    for equation in _calls(program):
        yield from (
            (equation, i) for i, ref in enumerate(equation.blocks[0].inputs) if ref.id not in program.used
        )


def _one_block(program: Program, call: Equation) -> Program:
    kernel, arrays = call.blocks[0], [*call.operands, *call.results]
    shapes = {atom: ref.type.shape for atom, ref in zip(arrays, kernel.inputs)}
    positions = {e.id: e.results[0] for e in kernel.walk() if e.primitive in ("program_id", "num_programs")}
    zeros: dict[int, Atom] = {var.id: Const(var.type, ZEROS) for var in positions.values()}

    def change(equation: Equation) -> list[Equation]:
        if equation.id != call.id:
            return [] if equation.id in positions else [equation]
        whole = replace(equation, blocks=(equation.blocks[0], *[Block((), (), ())] * len(arrays)))
        return [with_params(whole, grid=(), block_shapes=(None,) * len(arrays))]

    whole = rebuilt(program, change, zeros)
    return replace(retype(whole, lambda a: replace(a.type, shape=shapes.get(a, a.type.shape))), stale=True)


@one_at_a_time(_one_block)
def drop_grids(program: Program) -> Iterator[Equation]:
    """Run the kernel once, on arrays that are as large as its blocks were."""
    return (e for e in _calls(program) if e.params["grid"] or any(e.params["block_shapes"]))
