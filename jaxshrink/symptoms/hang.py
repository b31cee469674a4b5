"""One step takes longer than --hang-after."""

from collections.abc import Iterator
from dataclasses import dataclass

from jaxshrink import graph
from jaxshrink.bench import filled
from jaxshrink.failure import Phase
from jaxshrink.graph.loops import surely_ends
from jaxshrink.graph.starts import flattened, parts
from jaxshrink.machines import Machine, Outcome, Source
from jaxshrink.oracle import SameFailure
from jaxshrink.program import ONES, Program
from jaxshrink.symptoms.step_error import StepBench
from jaxshrink.symptoms.symptom import SourceRules, Symptom, of_kind

# A repro must be clearly over the limit, on a quieter or a faster machine too.
# The search asks for more than the confirmation, so that it never ends on the edge.
SEARCH_MARGIN, CONFIRMED_MARGIN = 1.6, 1.2


@dataclass
class TakesLonger(SameFailure):
    limit: float = 0.0
    _startup_seconds: float = 0.0

    def check(
        self, machine: Machine, source: Source, seconds: float, last_phase: Phase | None
    ) -> Outcome | None:
        limit = self.limit * SEARCH_MARGIN
        outcome = machine.check(source, seconds + limit, last_phase=last_phase, hang_after=limit)
        return outcome if outcome.failure and self.is_target(outcome.failure) else None

    def confirm(self, machine: Machine, source: Source, seconds: float) -> Outcome | None:
        self._startup_seconds = self._startup_seconds or machine.run_plainly(Source("import jax"), 60).seconds
        outcome = machine.run_plainly(source, self._startup_seconds + self.limit * CONFIRMED_MARGIN)
        return outcome if outcome.limit == "time" else None


class HangBench(StepBench):
    size_passes = graph.COARSE_SIZES

    def needs_values(self, start: Program) -> bool:
        return False  # recording them would hang too

    def with_made_up_arguments(self, guilty: Program) -> Iterator[Program]:
        if self.last_phase:
            yield from super().with_made_up_arguments(guilty)
            return
        ones = filled(flattened(guilty), ONES)
        if surely_ends(ones):
            yield from parts(ones, "")
        yield ones


HANG = Symptom(
    of_kind("hang"),
    "Takes more than {options.hang_after:g} s to {phase}{where}",
    HangBench,
    SourceRules(ends_the_process=True, keeps_arguments=False),
    criterion=lambda failure, _, options: TakesLonger(failure, limit=options.hang_after or 0),
    steady_in=("trace", "lower", "compile", "run"),
    is_timed=True,
)
