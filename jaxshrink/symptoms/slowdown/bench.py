"""How a cost is reduced. A candidate is measured on both sides, and asserts a limit between the two."""

import math
from dataclasses import dataclass, field, replace

from jaxshrink.errors import Declined
from jaxshrink.execute.failure import Failure, Phase
from jaxshrink.execute.machines import Machine, Outcome, Source
from jaxshrink.execute.session import Run
from jaxshrink.jaxpr import graph
from jaxshrink.jaxpr.emit import LastLine
from jaxshrink.jaxpr.graph.sizes import free_sizes, with_sizes
from jaxshrink.jaxpr.program import Budget, Program
from jaxshrink.judge import Judge, SameFailure
from jaxshrink.recording import Evidence, Recording
from jaxshrink.report import Fields
from jaxshrink.search import Pass, Search
from jaxshrink.symptoms.bench import Bench, Stages, Start
from jaxshrink.symptoms.slowdown.measures import COMPILE, MEMORY, RUN, Bar, Figures, Measure
from jaxshrink.symptoms.slowdown.survey import survey, told

# A candidate keeps this share of the original's ratio and excess, or else so much that the effect is plain.
KEPT, PLAIN_RATIO, OVER_THE_LIMIT = 0.75, 5, 1.5
NEARLY, ONCE = 0.4, (1.0,)  # of the bar; and the doubt with which nothing is measured again
DEAR = 3  # times what is plain; sizes are halved down to this, and no further
WIDEST_MARGIN = 4  # between the cost and the limit that is asserted
PATIENCE, LEAST_SECONDS, LEAST_CALL_SECONDS = 3, 10, 1


@dataclass
class OverBudget(SameFailure):
    """The repro's assertion fails. A reading that has just shown as much is not paid for twice."""

    read: dict[bytes, Outcome] = field(default_factory=dict)
    reference: Machine | None = None

    def check(
        self, machine: Machine, source: Source, seconds: float, last_phase: Phase | None
    ) -> Outcome | None:
        return self.read.get(source.digest) or super().check(machine, source, seconds, last_phase)

    def confirm(self, machine: Machine, source: Source, seconds: float) -> Outcome | None:
        """A new interpreter pays for more than a warm one, so the reference is run plainly too."""
        outcome = super().confirm(machine, source, seconds)
        if outcome and self.reference and not self.reference.run_plainly(source, seconds).passed:
            return None
        return outcome

    def is_target(self, failure: Failure) -> bool:
        return (failure.error, failure.message.strip()) == (self.target.error, self.target.message)


class CostBench(Bench):
    last_line = LastLine.MEASURE
    last_phase = None
    may_skip_optimizing = False
    size_passes = [graph.sizes.sizes_to_one, graph.sizes.sizes_to_two]
    type_passes = graph.SAME_DTYPES  # another dtype is other machine code, with slowdowns of its own

    def __init__(self, evidence: Evidence, recording: Recording, judge: Judge) -> None:
        super().__init__(evidence, recording, judge)
        self.suspect = suspect = survey(evidence)
        self.scales, self.measure, self.runs = suspect.scales, suspect.measure, suspect.measure is RUN
        self.sides = self.scales.sides
        # The memory never varies, so it is a cheap proof that a slow candidate has the original's cause.
        kept = [measure for measure in suspect.worse if measure in (self.measure, MEMORY)]
        self.bars = [self._bar(measure, suspect.figures) for measure in kept]
        self._largest = suspect.program.largest_array  # an edit that makes a larger one brings in a new cost
        assert isinstance(self.trials.criterion, OverBudget)
        self._criterion = self.trials.criterion
        self._criterion.reference = self.session.reference

    def _bar(self, measure: Measure, original: Figures) -> Bar:
        ratio = original.ratio(measure)
        if self.session.reference is None:
            return Bar(measure, max(min(KEPT * ratio, OVER_THE_LIMIT), 1), 0)
        least = min(ratio, 1.1 * RUN.least_ratio) / (1.1 if measure.varies and ratio < 4 else 1)
        excess = min(KEPT * original.excess(measure), measure.plain)
        return Bar(measure, max(min(KEPT * ratio, PLAIN_RATIO), least), excess)

    def start(self) -> Start:
        if start := self._if_accepted(self.suspect.program, self.suspect.figures):
            return Start(self.suspect.guilty, start)
        raise Declined("its cost did not show again")

    def _if_accepted(self, program: Program, figures: Figures) -> Program | None:
        budgeted = self._with_budget(program, figures, 0)
        return budgeted if self.judge.accepts(self.candidate(budgeted)) else None

    def tell(self, guilty: Program) -> Fields:
        cost, (own, other) = self.suspect.costs["compile"], self.sides
        sentence = (
            f"Your computation `{cost.function}`, with {own} against {other}: {told(self.suspect.figures)}."
        )
        self.found(sentence, Run("the computation", "fails", f"with {own}"))
        return {}

    def figures(self, program: Program) -> Figures | None:
        return self.scales.weigh(program, self.bars, self.runs)

    def settle(self, program: Program) -> Program | None:
        """Stacking a result in each round is a cost that the user's loop did not have."""
        return super().settle(graph.control.without_new_stacks(program, self.suspect.program.next_id))

    def asserting(self, program: Program) -> Program | None:
        """Costs add up, so a removal may take only a share away. Doubled sizes can make up for that."""
        if program.largest_array > self._largest:
            return None
        if self._height(program, NEARLY) < NEARLY:
            return None
        if self._height(program, 1) < 1:
            sizes = [(n, 2 * size) for n, size in enumerate(free_sizes(program)) if size > graph.sizes.SMALL]
            doubled = with_sizes(program, sizes) if sizes and self.measure is not COMPILE else None
            settled = doubled and self.settle(doubled)
            if not settled or settled.largest_array > self._largest or self._height(settled, 1) < 1:
                return None
            program = settled
        own, figures = self.scales.reading(self.session.machine, program, self.runs), self.figures(program)
        assert own and figures
        # Some of these bugs have cliffs, and an edit can make a loop endless.
        self.scales.seconds = LEAST_SECONDS + PATIENCE * own.seconds
        self.scales.execution_seconds = LEAST_CALL_SECONDS + PATIENCE * own.waited
        return self._with_budget(program, figures, own.seconds)

    def _height(self, program: Program, needed: float) -> float:
        """Most candidates have lost the cost, and then the other side is not asked."""
        own = self.scales.reading(self.session.machine, program, self.runs)
        if own is None or any(own.amounts.get(b.measure.name, 0) < needed * b.excess for b in self.bars):
            return 0
        figures = (
            self.figures(program) if needed >= 1 else self.scales.weigh(program, self.bars, self.runs, ONCE)
        )
        return min(bar.height(figures) for bar in self.bars) if figures else 0

    def _with_budget(self, program: Program, figures: Figures, seconds: float) -> Program:
        measure = self.measure
        own, other = figures.own[measure.name], figures.other[measure.name]
        limit, remark = other, f"{measure.words(own)} with {self.sides[0]}"
        if self.session.reference:
            limit = math.sqrt(own * max(other, own / WIDEST_MARGIN**2, measure.least / 2))
            limit, remark = (
                float(f"{limit:.2g}"),
                f"{remark}, and {measure.words(other)} with {self.sides[1]}",
            )
        calls = 10 ** max(math.ceil(math.log10(RUN.plain / 2 / own)), 0) if self.runs else 1
        clock = self.scales.clock if self.runs else "process_time"
        what = "CPU time" if measure.varies and clock == "process_time" else measure.noun.capitalize()
        budget = Budget(measure.name, limit, measure.complaint, f"{what}: {remark}.", calls, clock)
        budgeted = replace(program, budget=budget)
        self._criterion.read[self.source(budgeted).digest] = Outcome(self.failure, seconds=seconds)
        return budgeted

    def source(self, program: Program) -> Source:
        return self.scales.capped(super().source(program))

    def loops_end(self, program: Program) -> bool:
        return True  # a long one may be the point, and each call has a time limit

    def needs_values(self, start: Program) -> bool:
        return False

    def stages(self, start: Program) -> Stages:
        """Smaller sizes make each later check quicker, but they seldom shorten a compilation."""
        halving, (*first, last) = Pass("halve_while_dear", self._halve_while_dear), super().stages(start)
        if self.measure is not COMPILE:
            first = [[halving, *stage] for stage in first]
        return [*first, [halving, *last]]

    def _halve_while_dear(self, search: Search[Program]) -> None:
        def halvings(program: Program) -> list[list[tuple[int, int]]]:
            reading = self.scales.reading(self.session.machine, program, self.runs)
            if reading is None or reading.amounts[self.measure.name] < DEAR * self.measure.plain:
                return []
            sizes = sorted(enumerate(free_sizes(program)), key=lambda pair: -pair[1])
            return [[(number, size // 2)] for number, size in sizes[:3] if size > graph.sizes.SMALL]

        search.sweep(halvings, with_sizes)

    def readable(self, program: Program) -> Program | None:
        return None if self.runs_without_jit(program) else super().readable(program)
