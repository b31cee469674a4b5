"""How one failure is reduced as a jaxpr. A symptom's subclass says where to start, and what else differs."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from jaxshrink.errors import Declined
from jaxshrink.execute.failure import Phase
from jaxshrink.execute.machines import Source
from jaxshrink.execute.session import Finding, Run
from jaxshrink.jaxpr import graph
from jaxshrink.jaxpr.emit import LastLine, Unprintable, has_public_form, unprintable
from jaxshrink.jaxpr.graph.loops import with_stopped_loops
from jaxshrink.jaxpr.graph.starts import flattened
from jaxshrink.jaxpr.graph.surgery import removed
from jaxshrink.jaxpr.program import ONES, Data, Program, Style, Value
from jaxshrink.jaxpr.program.edits import with_values
from jaxshrink.judge import Candidate, Control, Judge, Stay
from jaxshrink.recording import Evidence, Recording, Unreadable
from jaxshrink.report import Fields
from jaxshrink.search import Pass
from jaxshrink.symptoms.bench.misuses import mixes_varying_axes, results_are_split
from jaxshrink.symptoms.bench.questions import Questions
from jaxshrink.text import count_tokens

# A spelling that traces to one more equation must save this many tokens.
TOKENS_PER_EQUATION = 20
PRIVATE_IMPORT_TOKENS = 100
LARGE_TO_RUN = 1 << 20  # elements; with such arrays, running is what a check costs
# A computation that ought to fail is repeated for about this long, in case its failure is flaky.
REPEAT_SECONDS, FEWEST_REPEATS, MOST_REPEATS = 60, 3, 60

Stages = list[list[Pass[Program]]]  # the passes of each list run once, and those of the last until none helps
logger = logging.getLogger(__name__)


class Start(NamedTuple):
    guilty: Program  # the computation as it was recorded
    failing: Program  # that, or a part of it, which shows the failure


def filled(program: Program, value: Value) -> Program:
    """The program with `value` for all of its floating-point inputs, present and future."""
    floats = [var for var in program.main.inputs if var.type.is_float]
    return replace(with_values(program, [(var, value) for var in floats]), filler=value)


class Bench(Questions):
    size_passes = graph.SIZES
    type_passes = graph.TYPES
    polish_passes = graph.POLISH
    may_skip_optimizing = True  # unless it measures, its checks may leave machine code unoptimized

    def __init__(self, evidence: Evidence, recording: Recording, judge: Judge) -> None:
        super().__init__(evidence.session, judge.trials)
        self.evidence, self.recording, self.failure = evidence, recording, judge.contract.failure.target
        self.judge = self._first_judge = judge.also(*self.stays())

    def start(self) -> Start:
        """Raises `Declined` if no computation shows the failure."""
        raise NotImplementedError

    def tell(self, guilty: Program) -> Fields:
        """Make the findings about the guilty computation, and return its fields of the result."""
        return {}

    def found(self, sentence: str, *runs: Run) -> None:
        """A cause, which the recording and these `runs` have shown."""
        self.session.log.found(Finding("cause", sentence, (self.recording.run, *runs)))

    @property
    def last_phase(self) -> Phase | None:
        """The phase after which a check may stop. None if the failure needs the computation to run."""
        return self.failure.phase if self.failure.phase in ("lower", "compile") else None

    @property
    def last_line(self) -> LastLine:
        return LastLine.CALL if self.last_phase else LastLine.WAIT

    def source(self, program: Program) -> Source:
        return self.printed(program, self.last_line)

    def stays(self) -> list[Stay]:
        """What must stay, whatever the start."""
        # An endless loop would use up the time limit, unless the check stops before it runs.
        ending = Stay("loops that end", self.loops_end, is_costly=self.last_phase is not None)
        binds = Stay(
            "operands that a bind takes",
            lambda program: not (mixes_varying_axes(program) and "_p.bind(" in self.source(program).text),
            is_costly=True,
        )
        return [ending, Stay("the split of its results", results_are_split), binds]

    def hold_to(self, *clauses: Control | Stay) -> None:
        """Complete the contract from the original, in the place of an earlier try. Only `start` does this."""
        self.judge = self._first_judge.also(*clauses)

    def asserting(self, program: Program) -> Program | None:
        """The program with the assertion that would show its failure, for a failure that raises nothing."""
        return program

    def candidate(self, program: Program) -> Candidate:
        return Candidate(self.source(program), program, self.last_phase, program.has_real_values)

    def accepted(self, program: Program) -> Program | None:
        """The program with its assertion, if the judge accepts that."""
        try:
            asserted = self.asserting(program) if self.judge.may_accept(program) else None
            return asserted if asserted and self.judge.accepts(self.candidate(asserted)) else None
        except Unprintable as error:
            logger.debug("Cannot print %s", error)
            return None

    def needs_values(self, start: Program) -> bool:
        return self.last_phase is None and start.has_real_values

    def stages(self, start: Program) -> Stages:
        recording = [self.record_values] if self.needs_values(start) else []
        structure = [*recording, *graph.STRUCTURE]
        details = [*graph.VALUES, *self.size_passes, *self.type_passes, *graph.DETAILS, *graph.DIGITS]
        stages = [
            [*recording, *graph.COARSE_STRUCTURE],
            [*graph.WIRING, *structure],
            [*details, *graph.WIRING, *structure],
        ]
        has_real_arguments = any(isinstance(argument.value, Data) for argument in start.arguments.values())
        if (
            self.needs_values(start) and not has_real_arguments
        ):  # recording them takes long, and may be needless
            stages.insert(0, [graph.equations.remove_halves])
        if self.last_phase is None and start.largest_array > LARGE_TO_RUN:
            stages.insert(0, self.size_passes[:1])
        return stages

    def reading_cost(self, program: Program) -> int:
        """The key of the last search, which changes only how the repro is written."""
        text, equations = self.source(program).text, self.ask("count", program)
        private = PRIVATE_IMPORT_TOKENS * text.count("jax._src")
        return int(count_tokens(text) + private + TOKENS_PER_EQUATION * equations)

    def runs_without_jit(self, program: Program) -> bool:
        return Style.EAGER in program.style

    def readable(self, program: Program) -> Program | None:
        """The program, unless its style would leave an operation to numpy, which the check cannot see."""
        uses_operators = program.style & (Style.OPERATORS | Style.INDEXING)
        jax_arrays = Style.JNP in program.style and all(var.type.shape for var in program.main.inputs)
        if self.runs_without_jit(program) and uses_operators and not jax_arrays:
            return None
        typed = self.settle(program)
        return None if typed is None or self.ask("count", typed) is None else typed

    def read(self, recording: Recording, computation: int) -> Program:
        try:
            return recording.program(computation)
        except Unreadable as error:
            raise Declined("its computation could not be captured", error) from None

    def printable(self, program: Program) -> Program:
        """The program without what has no form in Python source."""
        try:
            self.printed(program, LastLine.HAND_OVER)
        except Unprintable as error:
            reasons = unprintable(program, self.session.api)
            for reason in list(dict.fromkeys(reasons.values())) or [str(error)]:
                self.session.log.note(f"Cannot print {reason}, so it is left out.")
            return removed(program, [equation for equation in program.equations if equation.id in reasons])
        return program

    def first_failing(self, candidates: Iterable[Program]) -> Program | None:
        return next(filter(None, map(self.accepted, candidates)), None)

    def spellings(self, program: Program) -> Iterator[Program]:
        """A public function may do a little more or less than its primitive."""
        yield program
        names = {name for name, home in program.homes.items() if home.path}
        yield replace(program, exact=frozenset(n for n in names if has_public_form(n, self.session.api)))

    def as_recorded(self, guilty: Program, seconds: float = REPEAT_SECONDS) -> Start:
        """The computation with its real arguments, repeated and isolated if that is what it takes."""
        whole = replace(self.printable(guilty), filler=ONES)
        if self.last_phase:
            whole = with_stopped_loops(whole, keep_conditions=True)
        if start := self.first_failing([flattened(whole), *self.spellings(whole)]):
            return Start(guilty, start)
        repeats = min(max(int(REPEAT_SECONDS / seconds), FEWEST_REPEATS), MOST_REPEATS)
        attempts = max(repeats, self.session.options.attempts or 0)
        try:
            asserted = self.asserting(whole) if self.judge.may_accept(whole) else None
            if asserted and self.judge.accepts_with_patience(self.candidate(asserted), attempts):
                return Start(guilty, asserted)
        except Unprintable as error:
            raise Declined("its computation cannot be printed", error) from None
        raise Declined("its computation does not fail that way on its own")
