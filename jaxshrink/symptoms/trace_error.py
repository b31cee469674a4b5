"""An exception outside the steps that JAX takes with a finished computation, often in a transformation."""

from collections.abc import Iterator
from dataclasses import replace

from jaxshrink.errors import Declined
from jaxshrink.execute.failure import Phase
from jaxshrink.jaxpr import graph
from jaxshrink.jaxpr.emit import LastLine
from jaxshrink.jaxpr.graph.loops import surely_ends, with_stopped_loops
from jaxshrink.jaxpr.graph.starts import flattened
from jaxshrink.jaxpr.graph.transformations import without_jacobians
from jaxshrink.jaxpr.program import ONES, Program, Style
from jaxshrink.jaxpr.program.edits import without_dead_code
from jaxshrink.jaxpr.program.model import CUSTOM_RULES
from jaxshrink.judge import Control, Stay
from jaxshrink.judge.controls import OF_TRANSFORMATIONS
from jaxshrink.probe.protocol import TransformationSaved
from jaxshrink.symptoms.bench import Bench, Stages, Start, filled
from jaxshrink.symptoms.bench.misuses import no_misuse_beyond
from jaxshrink.symptoms.symptom import SourceRules, Symptom, of_kind


class TransformationBench(Bench):
    """Reduces the function under the transformation that raised. Nothing needs its results."""

    last_line = LastLine.CALL
    last_phase: Phase | None = "lower"

    def start(self) -> Start:
        saved = [
            event for event in self.recording.events(TransformationSaved) if event.error == self.failure.error
        ]
        if not saved or not saved[-1].computations:
            raise Declined("it fails outside any computation that JAX has traced")
        for number in saved[-1].computations:
            guilty = self.read(self.recording, number)
            start = self.first_failing(self._forms(filled(self.printable(guilty), ONES)))
            stays = no_misuse_beyond(start) if start else []
            if start and all(stay.holds(start) for stay in stays) and (controls := self._controls(start)):
                self.hold_to(*controls, *stays)
                return Start(guilty, self._easier_to_cut(start) or start)
        raise Declined("the function under its transformation does not show the failure as a jaxpr")

    def _controls(self, start: Program) -> list[Control] | list[Stay]:
        if controls := self.judge.controls_of(self.candidate(start), OF_TRANSFORMATIONS, self.trials.seconds):
            return controls
        if Style.EAGER in start.style and self._passes_under_jit(start):
            return [Stay("a form that passes under jit", self._passes_under_jit, is_costly=True)]
        return []

    def _passes_under_jit(self, program: Program) -> bool:
        compiled = self.source(replace(program, style=program.style & ~Style.EAGER))
        return self.session.machine.check(compiled, self.trials.seconds).passed

    def _forms(self, whole: Program) -> Iterator[Program]:
        alive = without_dead_code(whole)
        for program, keep_conditions in [(flattened(alive), False), (alive, False), (whole, True)]:
            stopped = with_stopped_loops(program, keep_conditions=keep_conditions)
            yield replace(stopped, main=replace(stopped.main, outputs=()))
        yield replace(stopped, main=replace(stopped.main, outputs=()), style=Style.EAGER)

    def _easier_to_cut(self, start: Program) -> Program | None:
        """`jacfwd` differentiates by one input, so under it most cuts would lose the derivative."""
        plainer = self.settle(without_jacobians(start)) if start.walk("jacfwd") else None
        return plainer and self.accepted(plainer)

    def stays(self) -> list[Stay]:
        return [*super().stays(), Stay("custom rules that trace", self._rules_trace, is_costly=True)]

    def _rules_trace(self, program: Program) -> bool:
        """JAX may raise before it has traced a custom rule, so the rules are checked apart from that."""
        return not program.walk(*CUSTOM_RULES) or self.settle(replace(program, stale=True)) is not None

    def loops_end(self, program: Program) -> bool:
        return surely_ends(program)

    def stages(self, start: Program) -> Stages:
        later = ([*graph.TRANSFORMED, *stage] for stage in super().stages(start))
        return [[*graph.EMPTYING, *graph.BULK], *later]

    def runs_without_jit(self, program: Program) -> bool:
        return False  # what matters is traced all the same


TRACE_ERROR = Symptom(
    of_kind("trace-error"),
    bench=TransformationBench,
    source=SourceRules(from_one_call=True, from_tracing=True),
    steady_in=("trace",),
    is_in_tracing=True,
    may_be_the_installation=True,
)
