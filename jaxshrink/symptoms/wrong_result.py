"""A compiled result is wrong by more than rounding can explain."""

import io
from dataclasses import replace
from typing import Any

import numpy as np

from jaxshrink.errors import Declined
from jaxshrink.execute.failure import Failure
from jaxshrink.jaxpr import graph
from jaxshrink.jaxpr.emit import LastLine
from jaxshrink.jaxpr.graph.starts import flattened
from jaxshrink.jaxpr.program import ONES, Assertion, Data, Fill, Program, Type, Value
from jaxshrink.jaxpr.program.decode import decode_value
from jaxshrink.probe.protocol import WrongResult
from jaxshrink.recording import Evidence
from jaxshrink.symptoms import suspects
from jaxshrink.symptoms.bench import Bench, Start
from jaxshrink.symptoms.own_check import MOST_COMPUTATIONS
from jaxshrink.symptoms.symptom import Sighting, Symptom, doubts_its_numbers, same_words

DISAGREES = Failure("wrong-result", "trace", "AssertionError", "Not equal to tolerance")


def recognise(evidence: Evidence) -> Sighting | None:
    if not (doubts_its_numbers(evidence) and evidence.audit.events(WrongResult)):
        return None
    is_asked_for = evidence.audit is evidence.recording
    if is_asked_for or suspects.is_the_cause(evidence, suspects.WRONG_RESULT, mended=evidence.audit):
        return DISAGREES, evidence.audit
    return None


def suspect_any_computation(evidence: Evidence) -> Sighting | None:
    """One operation can be wrong both compiled and on its own. Then only the reference can tell."""
    failure = evidence.failure
    if evidence.session.reference and failure and failure.is_a_verdict and not evidence.is_explained:
        return DISAGREES, evidence.recording
    return None


class WrongResultBench(Bench):
    last_line = LastLine.AGREE
    type_passes = graph.SAME_DTYPES
    _flavour: str | None = None  # a search never goes from wrong numbers to NaNs

    def start(self) -> Start:
        """The audit has judged this computation against rounding, which is too slow to do twice."""
        wrong = self.recording.events(WrongResult)[-1]
        guilty = self.read(self.recording, wrong.computation)
        flat = replace(flattened(self.printable(guilty)), filler=ONES)
        if self.session.reference is None and len(flat.main.outputs) == len(guilty.main.outputs):
            start = self._with_assertion(flat, wrong.disagreement)
            if start and self.judge.accepts(self.candidate(start)):
                return Start(guilty, start)
        return self.as_recorded(guilty)

    def needs_values(self, start: Program) -> bool:
        return True

    def runs_without_jit(self, program: Program) -> bool:
        return True  # for the expected value

    def asserting(self, program: Program) -> Program | None:
        """The program with the assertion that shows its wrong result, if it truly has one."""
        self.session.log.count_check()
        if self.session.reference is None:
            return self._with_assertion(program, self.ask("compare", program))
        source = self.printed(program, LastLine.HAND_OVER)
        if (results := self.ask_on(self.session.reference, "results", source)) is None:
            return None
        expected = list(map(decode_value, results))
        pairs = enumerate(zip(expected, program.main.outputs))
        files = {f"expected-{i}.npy": _saved(value, output.type) for i, (value, output) in pairs}
        source = replace(source, files={**source.files, **files})
        found = self.ask_on(self.session.machine, "compare", source, expected=list(files))
        return self._with_assertion(program, found, expected)

    def _with_assertion(
        self, program: Program, found: Any, expected: list[Value] | None = None
    ) -> Program | None:
        """`found` is the probe's account of a wrong result."""
        if not found or self._flavour not in (None, found["flavour"]):
            return None
        self._flavour, output = found["flavour"], found["output"]
        element = None if found["element"] is None else tuple(found["element"])
        value = expected[output] if expected else None
        return replace(program, assertion=Assertion(output, element, found["rtol"], found["atol"], value))


class ReferenceBench(WrongResultBench):
    def start(self) -> Start:
        again = self.evidence.again("to compare each computation with the reference", wanted=[(None, 1)])
        for number in sorted(filter(again.has_arguments, again.computations))[:MOST_COMPUTATIONS]:
            guilty = self.read(again, number)
            if start := self.first_failing([flattened(self.printable(guilty))]):
                return Start(guilty, start)
        raise Declined("none of its computations disagrees with the reference")


def _saved(value: Value, type: Type) -> bytes:
    array = value.array if isinstance(value, Data) else np.arange(type.size).reshape(type.shape)
    np.save(buffer := io.BytesIO(), np.full(type.shape, value.scalar) if isinstance(value, Fill) else array)
    return buffer.getvalue()


WRONG_RESULT = Symptom(
    recognise,
    "Gives a wrong result{where}",
    WrongResultBench,
    criterion=same_words,
    may_be_the_compilers=True,
)
UNLIKE_REFERENCE = replace(WRONG_RESULT, recognise=suspect_any_computation, bench=ReferenceBench)
