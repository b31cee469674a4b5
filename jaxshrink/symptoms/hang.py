"""One step takes longer than --hang-after."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from jaxshrink.execute.failure import Failure, Phase
from jaxshrink.execute.machines import Machine, Outcome, Source
from jaxshrink.execute.session import Options
from jaxshrink.jaxpr import graph
from jaxshrink.jaxpr.graph.loops import surely_ends
from jaxshrink.jaxpr.graph.starts import flattened, parts
from jaxshrink.jaxpr.program import ONES, Program
from jaxshrink.judge import SameFailure
from jaxshrink.recording import Evidence, Recording
from jaxshrink.symptoms.bench import filled
from jaxshrink.symptoms.step_error import StepBench
from jaxshrink.symptoms.symptom import Sighting, SourceRules, Symptom, of_kind

# A repro must be clearly over the limit, on a quieter or a faster machine too.
# The search asks for more than the confirmation, so that it never ends on the edge.
SEARCH_MARGIN, CONFIRMED_MARGIN = 1.6, 1.2
# A computation that hangs runs far longer than its healthy parts. So the first search waits for only this
# share of the limit. If its result is not confirmed under the whole limit, the second takes its time.
HASTE, SHORTEST_SECONDS = 0.1, 1.0


@dataclass
class TakesLonger(SameFailure):
    limit: float = 0.0
    _startup_seconds: float = 0.0

    def check(
        self, machine: Machine, source: Source, seconds: float, last_phase: Phase | None
    ) -> Outcome | None:
        limit = self.limit * SEARCH_MARGIN
        source = replace(source, execution_seconds=min(self.execution_seconds, source.execution_seconds))
        outcome = machine.check(source, seconds + limit, last_phase=last_phase, hang_after=limit)
        return outcome if outcome.failure and self.is_target(outcome.failure) else None

    def confirm(self, machine: Machine, source: Source, seconds: float) -> Outcome | None:
        self._startup_seconds = (
            self._startup_seconds or machine.run_plainly(Source("import jax", ours=True), 60).seconds
        )
        outcome = machine.run_plainly(source, self._startup_seconds + self.limit * CONFIRMED_MARGIN)
        return outcome if outcome.limit == "time" else None


def _in_earnest(failure: Failure, recording: Recording, options: Options) -> SameFailure:
    return TakesLonger(failure, limit=options.hang_after or 0)


def _in_haste(failure: Failure, recording: Recording, options: Options) -> SameFailure:
    limit = options.hang_after or 0
    return TakesLonger(failure, limit=limit, execution_seconds=max(limit * HASTE, SHORTEST_SECONDS))


def while_running(evidence: Evidence) -> Sighting | None:
    sighting = of_kind("hang")(evidence)
    return sighting if sighting and sighting[0].phase == "run" else None


class HangBench(StepBench):
    size_passes = graph.COARSE_SIZES
    may_skip_optimizing = False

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


class HastyBench(HangBench):
    size_passes = [graph.sizes.sizes_to_one]  # halving would end just above the short limit


HANG = Symptom(
    of_kind("hang"),
    "Takes more than {options.hang_after:g} s to {phase}{where}",
    HangBench,
    SourceRules(ends_the_process=True, keeps_arguments=False),
    criterion=_in_earnest,
    steady_in=("trace", "lower", "compile", "run"),
    is_timed=True,
    may_be_the_compilers=True,
)
HANG_IN_HASTE = replace(HANG, recognise=while_running, bench=HastyBench, source=None, criterion=_in_haste)
