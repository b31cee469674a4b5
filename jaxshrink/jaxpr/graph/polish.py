"""Passes that change only how the repro reads. Each may change what JAX does, so each is checked too."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from jaxshrink.jaxpr.graph.surgery import changed, rebuilt
from jaxshrink.jaxpr.program import Atom, Const, Equation, Program, Style, Var
from jaxshrink.search import in_chunks, one_at_a_time

# These seldom change the computation, so they are tried together first.
USUAL = Style.FOLD | Style.SCALARS | Style.ALL_RESULTS
LARGEST_INLINED = 16  # elements


def _restyle(program: Program, styles: Style) -> Program:
    return replace(program, style=program.style ^ styles)


@one_at_a_time(_restyle)
def restyle(program: Program) -> Iterator[Style]:
    if not program.style & USUAL:
        yield from (USUAL | Style.JNP | Style.OPERATORS, USUAL | Style.JNP, USUAL)
    yield from (style for style in Style if style and style != Style.EAGER)
    yield Style.JNP | Style.OPERATORS


@one_at_a_time(_restyle)
def drop_jit(program: Program) -> Iterator[Style]:
    """Only for plain operations: a nest that closes over global arrays is harder to follow."""
    if not any(equation.editable_blocks for equation in program.equations) or not program.main.inputs:
        yield from (Style.EAGER, Style.EAGER | Style.OPERATORS, Style.EAGER | Style.JNP)


def _make_public(program: Program, primitives: Sequence[str]) -> Program:
    return replace(program, exact=program.exact - set(primitives))


@in_chunks(_make_public)
def use_public_forms(program: Program) -> list[str]:
    return sorted(program.exact & {equation.primitive for equation in program.main.walk(everything=True)})


def _without_imports(program: Program, calls: Sequence[Equation]) -> Program:
    return changed(program, {call.id: {"packages": ()} for call in calls})


@in_chunks(_without_imports)
def drop_imports(program: Program) -> Iterator[Equation]:
    """Do without the package that registers the target of a foreign call."""
    return (call for call in program.walk("ffi_call") if call.params["packages"])


def _inline(program: Program, inputs: Sequence[Var]) -> Program:
    constants = {var.id: Const(var.type, program.arguments[var.id].value) for var in inputs}
    return rebuilt(program, lambda equation: [equation], constants)


@in_chunks(_inline)
def inline_inputs(program: Program) -> Iterator[Var]:
    """Write an index or a scalar where it is used. One input stays, so that there is something to trace."""
    # A compiler that sees a constant condition drops the branch, and a maintainer's may do so sooner.
    for var in sorted(program.main.inputs, key=lambda var: (var.type.is_float, len(var.type.shape)))[:-1]:
        argument = program.arguments[var.id]
        if var.type.size <= LARGEST_INLINED and not (
            argument.sharding or argument.donated or var in program.conditions
        ):
            yield var


def _index_by_constant(program: Program, index: Var) -> Program:
    return replace(_inline(program, [index]), style=program.style | Style.INDEXING)


@one_at_a_time(_index_by_constant)
def index_by_constants(program: Program) -> Iterator[Var]:
    """`x.at[0].set(y)` takes both a constant index and the style that prints it so."""
    indices = [e.operands[1] for e in program.equations if e.primitive.startswith("scatter")]
    return (var for var in program.main.inputs if var in indices)


def _repeated(program: Program, edit: tuple[Equation, int, Atom]) -> Program:
    old, position, atom = edit
    new = replace(old, operands=(*old.operands[:position], atom, *old.operands[position + 1 :]))
    return replace(rebuilt(program, lambda e: [new if e.id == old.id else e], sweep=True), stale=True)


@one_at_a_time(_repeated)
def repeat_arguments(program: Program) -> Iterator[tuple[Equation, int, Atom]]:
    """`f(a, a)` for `f(a, np.zeros(2))`, whatever the shapes."""
    for call in program.walk("public_call"):
        for position, constant in enumerate(call.operands):
            others = [a for a in call.operands if isinstance(a, Var) and a.type.dtype == constant.type.dtype]
            if isinstance(constant, Const) and others:
                yield call, position, others[0]


def _checked(program: Program, equation: Equation) -> Program:
    return changed(program, {equation.id: {"check": True}})


@one_at_a_time(_checked)
def check_shard_maps(program: Program) -> Iterator[Equation]:
    return (equation for equation in program.walk("shard_map") if not equation.params["check"])
