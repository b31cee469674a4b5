"""A hang in a `while` loop that its real values keep going."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from jaxshrink.errors import Declined
from jaxshrink.execute.session import Run
from jaxshrink.jaxpr import graph
from jaxshrink.jaxpr.emit import LastLine
from jaxshrink.jaxpr.graph.loops import surely_ends
from jaxshrink.jaxpr.graph.starts import flattened
from jaxshrink.jaxpr.program import Atom, Block, Data, Equation, Program, Type, Value, Var
from jaxshrink.jaxpr.program.decode import decode_value
from jaxshrink.jaxpr.program.edits import repair
from jaxshrink.judge import Stay
from jaxshrink.symptoms import hang
from jaxshrink.symptoms.bench import Stages, Start
from jaxshrink.symptoms.bench.places import place_of
from jaxshrink.symptoms.step_error import StepBench

MOST_CARRIES = 6


class LoopBench(StepBench):
    """The loop stays as it is, since an edit could keep it going for another reason."""

    may_skip_optimizing = False

    def start(self) -> Start:
        assert self.recording.step is not None
        self.guilty = self.read(self.recording, self.recording.step.computation)
        if surely_ends(self.guilty):
            raise Declined()
        guilty = self.printable(self.with_real_arguments()[0])
        if not (stuck := self.ask("stuck", guilty, LastLine.NOTE)):
            raise Declined("none of its loops was seen to be stuck")
        (loop,) = (e for e in guilty.walk("while") if stuck["variable"] in [v.id for v in e.blocks[1].inputs])
        recorded = {number: decode_value(value) for number, value in stuck["values"]}
        self.evidence.suspects += (place_of(self.evidence.subject, "while", loop.origin),)
        for sentence in self._story(loop, stuck["rounds"], stuck["repeats"], stuck["carry"]):
            self.found(sentence, Run("the loop", "fails", "one round at a time"))
        program = replace(guilty, recorded=recorded, output_shardings=(), arguments={})
        alone = (
            repair(program, Block((), (equation,), equation.results), sweep=True)
            for equation in [*_public_calls_around(guilty, loop), loop]
        )
        typed = (self.settle(replace(flattened(one), recorded={}, stale=True)) for one in alone)
        if start := self.first_failing(filter(None, typed)):
            return Start(guilty, start)
        raise Declined("its loop ends when it runs on its own")

    def _story(self, loop: Equation, rounds: int, repeats: bool, carry: list[dict]) -> Iterator[str]:
        place = place_of(self.evidence.subject, "while", loop.origin)
        inside = f" in `{place.function}`" if place.function and not place.function.startswith("lax.") else ""
        if repeats:
            yield f"The loop{inside}{place.on_line} never ends: its carry repeats within {rounds:,} rounds."
        else:
            yield f"The loop{inside}{place.on_line} had not ended after {rounds:,} rounds."
        for position, (var, value) in enumerate(zip(loop.results[:MOST_CARRIES], carry)):
            yield f"Its carry {position} was then {_in_short(decode_value(value), var.type)}."

    def stays(self) -> list[Stay]:
        return []

    def stages(self, start: Program) -> Stages:
        sizes = [graph.sizes.sizes_to_one, graph.sizes.sizes_to_two, graph.sizes.halve_recorded]
        return [[*sizes, graph.axes.drop_axes, graph.context.drop_settings]]


def _public_calls_around(program: Program, loop: Equation) -> Iterator[Equation]:
    """A loop inside one of JAX's functions is JAX's to mend, so the repro must call that function."""
    function = loop.origin.function
    if function is None or function.startswith("jax.lax."):
        return
    own = [equation for equation in flattened(program).equations if equation.origin.function == function]
    needed: dict[Atom, None] = {}  # by the loop, and by the function's equations before it and around it
    for equation in own:
        if loop.id in [inner.id for inner in Block((), (equation,), ()).walk()]:
            needed = dict.fromkeys([*equation.operands, *Block((), (equation,), ()).free_variables()])
    for equation in reversed(own):
        if any(var in needed for var in equation.results):
            made = dict.fromkeys(equation.results)
            needed = {atom: None for atom in [*equation.operands, *needed] if atom not in made}
    operands = tuple(atom for atom in needed if isinstance(atom, Var))
    params = {"path": ":".join(function.rsplit(".", 1)), "arguments": (("",),) * len(operands)}
    yield Equation(loop.id, "public_call", operands, loop.results[:1], params, origin=loop.origin)


def _in_short(value: Value, type: Type) -> str:
    array = value.array if isinstance(value, Data) else np.array(getattr(value, "scalar", "0, 1, 2, ..."))
    text = np.array2string(array.ravel() if array.ndim else array, threshold=6, precision=4, separator=", ")
    return f"{type} {' '.join(text.split())}"


# It was seen to be stuck one round at a time, so no pass of the compiler's is worth a wait.
STUCK_LOOP = replace(hang.HANG_IN_HASTE, bench=LoopBench, passing_is_telling=False)
