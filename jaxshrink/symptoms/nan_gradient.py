"""A function's value is finite, and its gradient is NaN."""

from jaxshrink.errors import Declined
from jaxshrink.jaxpr import graph
from jaxshrink.jaxpr.graph.sizes import at_element
from jaxshrink.jaxpr.program import Equation, Program
from jaxshrink.jaxpr.program.model import DERIVATIVES
from jaxshrink.judge import Stay
from jaxshrink.probe.protocol import TransformationSaved
from jaxshrink.recording import Evidence
from jaxshrink.report import Fields
from jaxshrink.search import Pass, Search
from jaxshrink.symptoms import nan
from jaxshrink.symptoms.bench import Stages, Start
from jaxshrink.symptoms.bench.checked import CheckedBench, checked_equation
from jaxshrink.symptoms.symptom import Sighting, Symptom, with_transformed_values


def recognise(evidence: Evidence) -> Sighting | None:
    sighting = nan.NAN.recognise(evidence)
    if not (sighting and (made := sighting[1].nan)):
        return None
    # Outside `jit`, the operations of a derivative do not always say that they are.
    may_be_backward = nan.is_in_a_composite(made) and evidence.recording.events(TransformationSaved)
    return sighting if made.origin.backward or may_be_backward else None


class GradientBench(CheckedBench):
    job = "nan_in_gradient"
    of_total = True

    def start(self) -> Start:
        # Once an argument may be infinite, a cut could hide the operation that made an infinity.
        for infinities in (False, True):
            self.job_options, self._answers = {"infinities": infinities}, {}
            for guilty, program in self.saved(with_transformed_values(self.evidence), "nan", *DERIVATIVES):
                if start := self.first_failing([program]):
                    return Start(guilty, start)
        raise Declined("its gradient is not NaN when its function is differentiated on its own")

    def _is_at_the_nans_line(self, equation: Equation) -> bool:
        assert self.recording.nan is not None
        origin = self.recording.nan.origin
        return not equation.blocks and (equation.origin.user, equation.origin.library) == (
            origin.user,
            origin.library,
        )

    def stays_of(self, original: Program) -> list[Stay]:
        """Cut out of the program, another operation may show a NaN that a `where` had masked."""
        makers = {equation.id for equation in original.equations if self._is_at_the_nans_line(equation)}
        stay = Stay(
            "the line that made the NaN", lambda p: makers & {equation.id for equation in p.equations}
        )
        return [*super().stays_of(original), *([stay] if makers else [])]

    def stages(self, start: Program) -> Stages:
        """The operations and their operands stay as they are, since others could make another NaN."""
        structure = [self.record_values, *graph.STRUCTURE, *graph.WIRING, *graph.TRANSFORMED]
        details = [graph.sizes.sizes_to_one, graph.sizes.halve_recorded, *graph.TYPES, *graph.DIGITS]
        if self.session.options.private:
            details += graph.VALUES
        return [structure, [Pass("keep_the_element", self._keep_the_element)], [*details, *structure]]

    def _keep_the_element(self, search: Search[Program]) -> None:
        found, equation = self.verdict(search.best), checked_equation(search.best)
        if found and equation and found["element"]:
            search.consider(
                at_element(search.best, equation.blocks[0].inputs[found["which"]], found["element"])
            )

    def tell(self, guilty: Program) -> Fields:
        return nan.NanBench(self.evidence, self.recording, self.judge).tell(guilty)


NAN_GRADIENT = Symptom(
    recognise,
    "Has a finite value, and a NaN for its gradient",
    GradientBench,
    steady_in=("trace",),
    is_in_tracing=True,
    passes_once_fixed=False,
    passing_is_telling=False,
)
