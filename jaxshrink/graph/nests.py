"""How sizes pass through loops, calls, maps over devices and kernels; and a whole program's dimensions."""

import math
from typing import Any

from jaxshrink.graph.dimensions import Dimensions, Node, SizeOf
from jaxshrink.graph.relations import RULES, Axes, by_position, inside, moved, relates, shape
from jaxshrink.graph.surgery import without
from jaxshrink.program import Equation, Program, Sharding


def dimensions_of(program: Program) -> Dimensions:
    d = Dimensions()
    for name, axis in program.context.axes.items():
        d.size(mesh_axis(name), axis.size)
    for atom in program.atoms:
        d.of(atom)
    for equation in program.equations:
        operands, results = list(map(d.of, equation.operands)), list(map(d.of, equation.results))
        RULES.get(equation.primitive, by_position)(d, equation, operands, results)
    placed = [(var, program.arguments[var.id].sharding) for var in program.main.inputs]
    for atom, sharding in [*placed, *zip(program.main.outputs, program.output_shardings)]:
        for position, node in enumerate(d.of(atom) if sharding else ()):
            if names := [mesh_axis(name) for name in sharding.axes_of(position)]:  # type: ignore[union-attr]
                share = d.original[node] // math.prod(d.original[name] for name in names)
                d.product(node, [d.size((node, "share"), share), *names])
    d.solve()
    return d


def mesh_axis(name: str) -> Node:
    return "mesh", name


@relates("jit", "remat2", "cond", "while", "custom_linear_solve")
def _(d: Dimensions, equation: Equation, operands: list[Axes], results: list[Axes]) -> None:
    for index, block in enumerate(equation.blocks):
        outputs = () if (equation.primitive, index) == ("while", 0) else block.outputs
        for atom, axes in [*zip(block.inputs, operands), *zip(outputs, results)]:
            d.align(d.of(atom), axes)
    for pair in zip(operands, results) if equation.primitive in ("while", "custom_linear_solve") else ():
        d.align(*pair)


@relates("scan")
def _(d: Dimensions, equation: Equation, operands: list[Axes], results: list[Axes]) -> None:
    (body,), carries = equation.blocks, equation.params["carries"]
    length = d.size((equation.id, "length"), equation.params["length"])
    for inner, outer in ((body.inputs, operands), (body.outputs, results)):
        for position, (atom, axes) in enumerate(zip(inner, outer)):
            d.align(d.of(atom) if position < carries else [length, *d.of(atom)], axes)
    for pair in zip(operands[:carries], results):
        d.align(*pair)
    d.follow(equation, lambda size: {"length": size(length)})


@relates("shard_map")
def _(d: Dimensions, equation: Equation, operands: list[Axes], results: list[Axes]) -> None:
    (body,), params = equation.blocks, equation.params
    sharding: Sharding
    for atom, outer, sharding in zip(
        [*body.inputs, *body.outputs], [*operands, *results], [*params["in_specs"], *params["out_specs"]]
    ):
        for position, (local, whole) in enumerate(zip(d.of(atom), outer)):
            names = [mesh_axis(name) for name in sharding.axes_of(position) if name in params["manual"]]
            d.align([local], [whole])
            d.product(whole, [local, *names])


@relates("pmap")
def _(d: Dimensions, equation: Equation, operands: list[Axes], results: list[Axes]) -> None:
    (body,), params = equation.blocks, equation.params
    mapped = [*params["in_axes"], *params["out_axes"]]
    for atom, outer, axis in zip([*body.inputs, *body.outputs], [*operands, *results], mapped):
        d.align(d.of(atom), without(outer, [axis]))
        if axis is not None:
            d.equal(mesh_axis(params["axis_name"]), outer[axis])


@relates("all_gather", "reduce_scatter", "all_to_all", "ppermute")
def _(d: Dimensions, equation: Equation, operands: list[Axes], results: list[Axes]) -> None:
    params, (old, *_), (new, *_) = equation.params, operands, results
    given = params["axis_name"] if isinstance(params["axis_name"], tuple) else [params["axis_name"]]
    names = [mesh_axis(name) for name in given if mesh_axis(name) in d.original]
    grows = params.get("all_gather_dimension", params.get("concat_axis"))
    shrinks = params.get("scatter_dimension", params.get("split_axis"))
    if len(old) > len(new):
        d.align(without(old, [shrinks]), new)
    elif len(old) < len(new):
        d.align(old, without(new, [grows]))
    else:
        d.align(old, new)
    for axis, whole, part in ((grows, new, old), (shrinks, old, new)):
        if axis is not None and grows != shrinks:
            d.product(whole[axis], [part[axis], *names] if len(old) == len(new) else names)

    def ring(size: SizeOf) -> dict[str, Any]:
        count = math.prod(map(size, names))
        same = count == math.prod(d.original[name] for name in names)
        return {} if same else {"perm": tuple((i, (i + 1) % count) for i in range(count))}

    if equation.primitive == "ppermute":
        d.follow(equation, ring)


@relates("get", "swap", "addupdate")
def _(d: Dimensions, equation: Equation, operands: list[Axes], results: list[Axes]) -> None:
    ref, values = operands[0], results if equation.primitive == "get" else [*results, operands[1]]
    if len(indexers := equation.params.get("indexers", [(), ()])) > 1:
        return by_position(d, equation, operands, results)
    indexer = indexers[0] if indexers else [None] * len(ref)
    kept = [axis for axis, index in enumerate(indexer) if index is None or index[1] is not None]
    for axes in values:
        inside(d, axes, [ref[axis] for axis in kept])
        d.align(axes, values[0])
    parts = dict(zip(kept, values[0]))

    def index(size: SizeOf, axis: int, start: int | None, count: int | None, stride: int) -> Any:
        new = size(parts[axis]) if axis in parts else None
        room = d.original[ref[axis]] - (count or 1), size(ref[axis]) - (new or 1)
        return start and moved(start, *room), new, stride

    if indexers:
        d.follow(
            equation,
            lambda size: {"indexers": (tuple(i and index(size, a, *i) for a, i in enumerate(indexer)),)},
        )


@relates("pallas_call")
def _(d: Dimensions, equation: Equation, operands: list[Axes], results: list[Axes]) -> None:
    given = equation.params["grid"]
    grid = [d.size((equation.id, axis), size or 1) for axis, size in enumerate(given)]
    blocks: list[list[Node | None] | None] = []
    arrays = [*operands[given.count(None) :], *results]
    for ref, array, sizes in zip(equation.blocks[0].inputs, arrays, equation.params["block_shapes"]):
        own = iter(d.of(ref))
        block = [next(own) if size else None for size in sizes or ref.type.shape]
        blocks.append(block if sizes else None)
        for part, whole in zip(block, array):
            count = d.size((equation.id, whole), d.original[whole] // (d.original[part] if part else 1))
            d.product(whole, [part, count] if part else [count])
            if part:
                d.align([part], [whole])
            for steps in [node for node in grid if d.original[node] == d.original[count]][:1]:
                d.equal(steps, count)

    def params(size: SizeOf) -> dict[str, Any]:
        shapes = tuple(block and tuple(node and size(node) for node in block) for block in blocks)
        steps = tuple(old and new for old, new in zip(given, shape(size, grid)))
        return {"grid": steps, "block_shapes": shapes}

    d.follow(equation, params)
