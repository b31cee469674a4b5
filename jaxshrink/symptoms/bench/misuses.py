"""A cut can turn a right use of a transformation into one that every release refuses."""

from collections.abc import Iterator

from jaxshrink.jaxpr.program import Atom, Equation, Program, Sharding, Var
from jaxshrink.jaxpr.program.model import CUSTOM_RULES, REVERSE
from jaxshrink.jaxpr.program.transformations import tracing_of
from jaxshrink.judge import Stay

Source = tuple[int | None, int | None]  # the ids of a variable and its equation; a constant has neither


def no_misuse_beyond(original: Program) -> list[Stay]:
    sources = _sources_of_unmapped_results(original)
    if original.walk("cond"):  # a branch that hands on a constant is printed as one that makes it
        sources.discard((None, None))
    stays = [Stay("what its unmapped results are", lambda p: _sources_of_unmapped_results(p) <= sources)]
    if not _pulls_back_through_a_loop(original):
        stays.append(Stay("its loops out of reverse mode", lambda p: not _pulls_back_through_a_loop(p)))
    return stays


def _sources_of_unmapped_results(program: Program) -> set[Source]:
    """What a `vmap` may return with `out_axes=None`, followed back through the nests that pass it on."""
    waiting: list[Atom] = []
    for equation in program.walk("vmap"):
        pairs = zip(equation.blocks[0].outputs, equation.params["out_axes"])
        waiting += [atom for atom, axis in pairs if axis is None]
    passed_on: dict[Atom, list[Atom]] = {}
    makers: dict[Atom, int] = {}
    for equation in program.equations if waiting else ():
        makers |= dict.fromkeys(equation.results, equation.id)
        for block in equation.editable_blocks:
            given = zip(block.inputs, equation.operands) if equation.primitive != "vmap" else ()
            for var, atom in [*given, *zip(equation.results, block.outputs)]:
                passed_on.setdefault(var, []).append(atom)
    for atom in waiting:  # it grows
        waiting += [source for source in passed_on.get(atom, ()) if source not in waiting]
    ends = (atom for atom in waiting if atom not in passed_on)
    return {(atom.id, makers.get(atom)) if isinstance(atom, Var) else (None, None) for atom in ends}


def _pulls_back_through_a_loop(program: Program) -> bool:
    """Whether reverse mode reaches a `while`, with no `stop_gradient` or custom rule in its way."""
    if not (program.walk("while") and program.walk(*REVERSE)):
        return False
    tracing = tracing_of(program)
    from_loops: dict[Atom, frozenset[int]] = {}  # the transformations that trace the loops behind a value
    for equation in program.equations:
        outputs = [atom for block in equation.editable_blocks for atom in block.outputs]
        reaching = frozenset[int]().union(*(from_loops.get(a, ()) for a in (*equation.operands, *outputs)))
        if equation.primitive in REVERSE and equation.id in reaching:
            return True
        for var in equation.results if equation.primitive not in ("stop_gradient", *CUSTOM_RULES) else ():
            own = tracing[var.id] if equation.primitive == "while" else frozenset()
            from_loops[var] = reaching | own if var.type.is_float else frozenset()
    return False


def results_are_split(program: Program) -> bool:
    """Whether no checked `shard_map` calls a result replicated that is computed from a split argument."""
    for outer, varying in _checked_maps(program):
        outputs = zip(outer.blocks[0].outputs, map(_axes, outer.params["out_specs"]))
        if any(varying.get(atom, set()) - axes for atom, axes in outputs):
            return False
    return True


def mixes_varying_axes(program: Program) -> bool:
    """JAX's functions cast such operands to the same axes, and a `bind` refuses them."""
    for outer, varying in _checked_maps(program):
        for equation in outer.blocks[0].equations:
            known = {frozenset(varying[atom]) for atom in equation.operands if atom in varying}
            if len(known) > 1 and not (equation.blocks or equation.has_effect):
                return True
    return False


def _checked_maps(program: Program) -> Iterator[tuple[Equation, dict[Atom, set[str]]]]:
    """Each with the mesh axes along which its variables vary, for those where that is plain."""
    for outer in program.walk("shard_map"):
        (block,), params = outer.blocks, outer.params
        if not params["check"]:
            continue
        varying: dict[Atom, set[str]] = {
            var: set() for var in block.free_variables() if var in program.main.inputs
        }
        varying |= zip(block.inputs, map(_axes, params["in_specs"]))
        for equation in block.equations:
            is_plain = not (
                equation.blocks or equation.has_effect or equation.params.keys() & {"axes", "axis_name"}
            )
            if is_plain and all(atom in varying for atom in equation.operands if isinstance(atom, Var)):
                axes = set[str]().union(*(varying.get(atom, ()) for atom in equation.operands))
                varying |= dict.fromkeys(equation.results, axes)
        yield outer, varying


def _axes(sharding: Sharding) -> set[str]:
    return {axis for axes in sharding.spec for axis in axes or ()}
