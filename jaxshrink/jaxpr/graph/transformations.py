"""Passes on transformations, custom rules and calls of public functions; and how sizes pass through them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from jaxshrink.jaxpr.graph.control import Part, edit_parts, unwrapped
from jaxshrink.jaxpr.graph.dimensions import Dimensions
from jaxshrink.jaxpr.graph.relations import Axes, relates
from jaxshrink.jaxpr.graph.surgery import rebuilt, with_params, without
from jaxshrink.jaxpr.program import ZEROS, Atom, Block, Const, Equation, Program, Var
from jaxshrink.jaxpr.program.edits import substitute
from jaxshrink.jaxpr.program.model import CUSTOM_RULES, DERIVATIVES, REVERSE, TRANSFORMATIONS, WITH_TANGENTS
from jaxshrink.jaxpr.program.transformations import is_checked
from jaxshrink.search import in_chunks, one_at_a_time, singly

LONG_RULE = 30  # equations


@one_at_a_time(singly(unwrapped))
def drop_transformations(program: Program) -> Iterator[Part]:
    """Call the function plainly, the outermost transformation first."""
    return (
        (equation, 0) for equation in reversed(program.walk(*TRANSFORMATIONS)) if not is_checked(equation)
    )


def _unmapped(program: Program, old: Equation) -> Program:
    (block,) = old.blocks
    members = {var.id: atom for var, atom in zip(old.results, block.outputs)}
    plain = rebuilt(program, lambda e: e.blocks[0].equations if e.id == old.id else [e], members)
    return replace(plain, stale=True)


@one_at_a_time(_unmapped)
def drop_batches(program: Program) -> Iterator[Equation]:
    """Drop a `vmap`, and let what follows go on with one member in place of the batch."""
    return (equation for equation in program.walk("vmap") if equation.results)


def without_jacobians(program: Program) -> Program:
    """With `jvp` for `jacfwd` and `grad` for `jacrev`, which take any input or output that a cut adds.

    Only the outer ones are replaced, whose results nothing computes on.
    """

    def plainer(block: Block) -> Block:
        operands = {atom for equation in block.walk() for atom in equation.operands}
        equations = []
        for equation in block.equations:
            if equation.primitive in TRANSFORMATIONS and operands.isdisjoint(equation.results):
                equation = replace(equation, blocks=tuple(map(plainer, equation.blocks)))
                if equation.primitive == "jacfwd":
                    equation = replace(equation, primitive="jvp", operands=equation.operands * 2)
                elif equation.primitive == "jacrev":
                    equation = replace(equation, primitive="grad")
            equations.append(equation)
        return replace(block, equations=tuple(equations))

    return replace(program, main=plainer(program.main), stale=True)


def _with_tangent(program: Program, edit: tuple[Equation, Atom]) -> Program:
    old, tangent = edit
    return rebuilt(program, lambda e: [] if e.id == old.id else [e], {old.results[0].id: tangent}, sweep=True)


@one_at_a_time(_with_tangent)
def use_tangents(program: Program) -> Iterator[tuple[Equation, Atom]]:
    """Use a tangent that goes into a `jvp` for the one that comes out, so that a rule stays linear in it."""
    for equation in program.walk(*WITH_TANGENTS):
        for tangent in equation.operands[len(equation.operands) // 2 :]:
            if [var.type for var in equation.results] == [tangent.type]:
                yield equation, tangent


@in_chunks(unwrapped)
def drop_rules(program: Program) -> Iterator[Part]:
    """Let JAX differentiate the function in place of its custom rule."""
    return ((equation, 0) for equation in program.walk(*CUSTOM_RULES, "remat"))


def _without_inputs(equation: Equation, gone: set[int], substitutes: dict[int, Atom]) -> Equation:
    """The function closes over the operand in the place of its input, or takes a constant under `vmap`."""
    (block,), count = equation.blocks, len(equation.blocks[0].inputs)
    for position in gone:
        var = block.inputs[position]
        substitutes[var.id] = (
            Const(var.type, ZEROS) if equation.primitive == "vmap" else equation.operands[position]
        )
    tangents = {count + position for position in gone if equation.primitive in WITH_TANGENTS}
    shorter = replace(
        equation,
        operands=without(equation.operands, gone | tangents),
        results=without(equation.results, gone) if equation.primitive in REVERSE else equation.results,
        blocks=(replace(block, inputs=without(block.inputs, gone)),),
    )
    if equation.primitive == "vmap":
        return with_params(shorter, in_axes=without(equation.params["in_axes"], gone))
    return shorter


def _inputs(program: Program) -> Iterator[tuple[Equation, int, Var]]:
    for equation in program.walk(*TRANSFORMATIONS):
        inputs = equation.blocks[0].inputs
        yield from ((equation, position, var) for position, var in enumerate(inputs) if len(inputs) > 1)


@in_chunks(partial(edit_parts, _without_inputs))
def drop_unused_inputs(program: Program) -> Iterator[Part]:
    """Drop an argument that a transformed function ignores. Removing equations leaves many of these."""
    return (
        (equation, position) for equation, position, var in _inputs(program) if var.id not in program.used
    )


@in_chunks(partial(edit_parts, _without_inputs))
def fix_inputs(program: Program) -> Iterator[Part]:
    """Neither differentiate with respect to an argument nor map over it."""
    return ((equation, position) for equation, position, _ in _inputs(program))


def _without_outputs(equation: Equation, gone: set[int], substitutes: dict[int, Atom]) -> Equation:
    (block,) = equation.blocks
    shorter = replace(equation, blocks=(replace(block, outputs=without(block.outputs, gone)),))
    if equation.primitive == "vmap":
        return with_params(shorter, out_axes=without(equation.params["out_axes"], gone))
    return shorter


@in_chunks(partial(edit_parts, _without_outputs))
def drop_inner_outputs(program: Program) -> Iterator[Part]:
    """Drop an output of a function whose outputs are summed or checked, and all that only it needs."""
    for equation in program.walk(*TRANSFORMATIONS):
        count = len(equation.blocks[0].outputs)
        if count > 1 and (equation.primitive in REVERSE or is_checked(equation)):
            yield from ((equation, position) for position in range(count))


def without_rule_parts(equation: Equation, gone: set[int], substitutes: dict[int, Atom]) -> Equation:
    """`gone` counts through the operands and then the results."""
    (function, rule), count, results = equation.blocks, len(equation.operands), len(equation.results)
    operands, outputs = {i for i in gone if i < count}, {i - count for i in gone if i >= count}
    if equation.primitive == "custom_jvp":
        takes, gives = operands | {count + i for i in operands}, outputs | {results + i for i in outputs}
        equation = with_params(equation, symbolic_zeros=without(equation.params["symbolic_zeros"], outputs))
    else:
        takes, gives = gone, operands
    blocks = (
        Block(without(function.inputs, operands), function.equations, without(function.outputs, outputs)),
        Block(without(rule.inputs, takes), rule.equations, without(rule.outputs, gives)),
    )
    shorter = replace(equation, operands=without(equation.operands, operands), blocks=blocks)
    return replace(shorter, results=without(equation.results, outputs))


@in_chunks(partial(edit_parts, without_rule_parts))
def drop_rule_parts(program: Program) -> Iterator[Part]:
    """Drop an argument or a result of a function with a custom rule."""
    for equation in program.walk(*CUSTOM_RULES):
        count, results = len(equation.operands), len(equation.results)
        yield from ((equation, position) for position in range(count) if count > 1)
        yield from ((equation, count + position) for position in range(results) if results > 1)


def _with_plain_outputs(equation: Equation, chosen: set[int], substitutes: dict[int, Atom]) -> Equation:
    """`chosen` counts through the outputs of the function and then those of the rule."""
    blocks, position = [], 0
    for block in equation.blocks:
        outputs = []
        for number, atom in enumerate(block.outputs):
            fitting = [var for var in block.inputs if var.type == atom.type]
            is_derivative = block is equation.blocks[1] and (
                equation.primitive == "custom_vjp" or number >= len(equation.results)
            )
            outputs.append(fitting[-1 if is_derivative else 0] if position in chosen and fitting else atom)
            position += 1
        blocks.append(replace(block, outputs=tuple(outputs)))
    return replace(equation, blocks=tuple(blocks))


@in_chunks(partial(edit_parts, _with_plain_outputs))
def simplify_rules(program: Program) -> Iterator[Part]:
    """Let a function with a custom rule, or that rule, hand back what it was given."""
    for equation in program.walk(*CUSTOM_RULES):
        outputs = [(atom, block) for block in equation.blocks for atom in block.outputs]
        for position, (atom, block) in enumerate(outputs):
            if atom not in block.inputs and any(var.type == atom.type for var in block.inputs):
                yield equation, position


def _with_empty_blocks(equation: Equation, chosen: set[int], substitutes: dict[int, Atom]) -> Equation:
    blocks = list(equation.blocks)
    for index in chosen:
        zeros = tuple(Const(atom.type, ZEROS) for atom in blocks[index].outputs)
        blocks[index] = Block(blocks[index].inputs, (), zeros)
    return replace(equation, blocks=tuple(blocks))


@in_chunks(partial(edit_parts, _with_empty_blocks))
def empty_long_rules(program: Program) -> Iterator[Part]:
    """Let a long function with a custom rule, or a long rule, give zeros. One check saves hundreds."""
    for equation in program.walk(*CUSTOM_RULES):
        yield from ((equation, i) for i, block in enumerate(equation.blocks) if len(block.walk()) > LONG_RULE)


def _as_identity(program: Program, edit: tuple[Equation, int]) -> Program:
    (old, position), count = edit, len(edit[0].operands)
    function, rule = old.blocks
    blocks = (
        Block(function.inputs, (), (function.inputs[position],)),
        Block(rule.inputs, (), (rule.inputs[position], rule.inputs[count + position])),
    )
    new = replace(old, blocks=blocks)
    return replace(rebuilt(program, lambda e: [new if e.id == old.id else e], sweep=True), stale=True)


@one_at_a_time(_as_identity)
def make_rules_identities(program: Program) -> Iterator[tuple[Equation, int]]:
    """The same for the function and its JVP rule together, though its result then has another type."""
    for equation in program.walk("custom_jvp"):
        if len(equation.results) == 1 and any(block.equations for block in equation.blocks):
            yield from ((equation, position) for position in range(len(equation.operands)))


def _with_inner_rule(program: Program, edit: tuple[Equation, Equation]) -> Program:
    outer, inner = edit
    rule = outer.blocks[1]
    given = dict[Atom, Atom](zip(rule.inputs, outer.operands))
    operands = tuple(given.get(atom, atom) for atom in inner.operands)
    merged = with_params(replace(inner, operands=operands), calls_itself=True)
    results = {var.id: given.get(atom, atom) for var, atom in zip(outer.results, rule.outputs)}
    return replace(rebuilt(program, lambda e: [merged if e.id == outer.id else e], results), stale=True)


@one_at_a_time(_with_inner_rule)
def merge_nested_rules(program: Program) -> Iterator[tuple[Equation, Equation]]:
    """A rule that calls its own function is captured as one rule for each order. This joins two again."""
    for outer in program.walk("custom_jvp"):
        rule = outer.blocks[1]
        primals = rule.inputs[: len(outer.operands)]
        for inner in rule.equations:
            takes_primals = all(atom in primals for atom in inner.operands if isinstance(atom, Var))
            if inner.primitive == "custom_jvp" and takes_primals and set(inner.results) & set(rule.outputs):
                yield outer, inner


def _joined(program: Program, edit: tuple[Equation, Equation]) -> Program:
    outer, inner = edit
    (block,), (inner_block,), given = outer.blocks, inner.blocks, inner.operands[0]
    argument = Var(program.next_id, given.type)
    inner_block = substitute(inner_block, {block.inputs[0].id: inner_block.inputs[0]})
    fed = replace(inner, operands=(argument, *inner.operands[1:]), blocks=(inner_block,))
    block = Block((argument,), tuple(fed if e is inner else e for e in block.equations), block.outputs)
    new = replace(outer, operands=(given,) * len(outer.operands), blocks=(block,))
    joined = rebuilt(replace(program, next_id=argument.id + 1), lambda e: [new if e.id == outer.id else e])
    return replace(joined, stale=True)


@one_at_a_time(_joined)
def join_transformations(program: Program) -> Iterator[tuple[Equation, Equation]]:
    """Let a derivative and a `vmap` inside it trace one value, as in `jax.jacrev(jax.vmap(f))(x)`."""
    for outer in program.walk(*DERIVATIVES):
        (block,) = outer.blocks
        for inner in block.equations if len(block.inputs) == 1 else ():
            given = inner.operands[0] if inner.primitive == "vmap" and inner.operands else None
            if given and given.type.is_float and given not in list(block.definitions()):
                yield outer, inner


def _without_keywords(equation: Equation, gone: set[int], substitutes: dict[int, Atom]) -> Equation:
    arguments = equation.params["arguments"]
    arrays = [position for position, argument in enumerate(arguments) if len(argument) == 1]
    operands = without(equation.operands, [i for i, position in enumerate(arrays) if position in gone])
    return with_params(replace(equation, operands=operands), arguments=without(arguments, gone))


def _drop_keywords(program: Program, parts: Sequence[Part]) -> Program:
    return replace(edit_parts(_without_keywords, program, parts), stale=True)


@one_at_a_time(singly(_drop_keywords))
def drop_keywords(program: Program) -> Iterator[Part]:
    """Leave out a keyword of a public function, or its last argument."""
    for equation in program.walk("public_call"):
        arguments = equation.params["arguments"]
        for position, (keyword, *_) in enumerate(arguments):
            if keyword == "mode" and equation.params["path"] == "jax.numpy:at.get":
                continue  # without it, an index out of bounds is the caller's mistake
            if keyword or 0 < position == len(arguments) - 1:
                yield equation, position


@relates("vmap")
def _(d: Dimensions, equation: Equation, operands: list[Axes], results: list[Axes]) -> None:
    (block,), params = equation.blocks, equation.params
    batch = d.size((equation.id, "batch"), params["size"])
    sides = [
        *zip(block.inputs, operands, params["in_axes"]),
        *zip(block.outputs, results, params["out_axes"]),
    ]
    for atom, outer, axis in sides:
        d.align(d.of(atom), without(outer, [axis]))
        if axis is not None:
            d.equal(batch, outer[axis])
    d.follow(equation, lambda size: {"size": size(batch)})


@relates(*DERIVATIVES)
def _(d: Dimensions, equation: Equation, operands: list[Axes], results: list[Axes]) -> None:
    (block,), name = equation.blocks, equation.primitive
    inputs, outputs = list(map(d.of, block.inputs)), list(map(d.of, block.outputs))
    if name == "jacrev":
        expected = [[*outputs[0], *axes] for axes in inputs]
    elif name == "jacfwd":
        expected = [[*axes, *inputs[-1]] for axes in outputs]
    else:
        expected = inputs if name in REVERSE else outputs
    for pair in [*zip([*inputs, *inputs], operands), *zip(expected, results)]:
        d.align(*pair)


@relates(*CUSTOM_RULES, "remat")
def _(d: Dimensions, equation: Equation, operands: list[Axes], results: list[Axes]) -> None:
    rule = (
        (operands * 2, results * 2) if equation.primitive == "custom_jvp" else (operands + results, operands)
    )
    for block, (takes, gives) in zip(equation.blocks, [(operands, results), rule]):
        for atom, axes in [*zip(block.inputs, takes), *zip(block.outputs, gives)]:
            d.align(d.of(atom), axes)
