"""A function of `jax.numpy` or `jax.scipy` gives other values than NumPy's or SciPy's of its name."""

import functools
import re
from dataclasses import replace

from jaxshrink.errors import Declined
from jaxshrink.jaxpr import graph
from jaxshrink.jaxpr.emit import LastLine
from jaxshrink.jaxpr.program import ONES, ZEROS, Assertion, Program, Style
from jaxshrink.probe.protocol import TransformationSaved
from jaxshrink.recording import Evidence, Recording
from jaxshrink.symptoms import suspects
from jaxshrink.symptoms.bench import Bench, Stages, Start, filled
from jaxshrink.symptoms.symptom import Sighting, Symptom, doubts_its_numbers, same_words
from jaxshrink.symptoms.wrong_result import DISAGREES

A_COMPARISON = r"(?i)not equal to tolerance|arrays are not|allclose|isclose|array_equal"
TOLERANCE, MOST_FUNCTIONS = 0.01, 3


@functools.lru_cache(maxsize=1)
def recognise(evidence: Evidence) -> Sighting | None:
    is_asked_for = evidence.session.options.compare and not evidence.failure
    if not (evidence.can_run_again and doubts_its_numbers(evidence)):
        return None
    if not (is_asked_for or re.search(A_COMPARISON, evidence.complaint)):
        return None
    mended = evidence.again("to compare JAX's functions with NumPy's", by_numpy=[])
    return (DISAGREES, mended) if _calls(mended) else None


def _calls(recording: Recording) -> list[int]:
    return [e.computations[0] for e in recording.events(TransformationSaved) if e.why == "unlike NumPy"]


class NumpyBench(Bench):
    last_line = LastLine.AGREE_WITH_NUMPY

    def start(self) -> Start:
        calls = _calls(self.recording)
        for number in calls[:MOST_FUNCTIONS]:
            guilty = self.read(self.recording, number)
            start = self.accepted(replace(guilty, style=Style.EAGER))
            if start and self._is_the_cause(guilty.equations[0].params["path"], is_alone=len(calls) == 1):
                return Start(guilty, self._without_its_values(start) or start)
        raise Declined("none of its calls was shown to differ from NumPy's and to cause the failure")

    def _without_its_values(self, start: Program) -> Program | None:
        """Only if any will do. On some, such as points that are not in order, the two differ anyway."""
        return self.accepted(filled(start, ONES)) and self.accepted(filled(start, ZEROS))

    def _is_the_cause(self, path: str, is_alone: bool) -> bool:
        ours = path.replace(":", ".")
        theirs = ours.removeprefix("jax.")
        suspect = suspects.Suspect(
            f"That `{ours}` differs from `{theirs}`", f"With `{theirs}` in the place of `{ours}`"
        )
        mended = self.recording if is_alone else self.evidence.again("with a suspect mended", by_numpy=[path])
        return suspects.is_the_cause(self.evidence, suspect, mended)

    def asserting(self, program: Program) -> Program | None:
        self.session.log.count_check()
        if not (found := self.ask("unlike_numpy", program, LastLine.HAND_OVER_WITH_NUMPY)):
            return None
        tolerance = 0 if found["is_exact"] else TOLERANCE
        return replace(program, assertion=Assertion(0, None, tolerance, tolerance))

    def stages(self, start: Program) -> Stages:
        return [[graph.context.drop_settings, *graph.SIZES, *graph.SAME_DTYPES]]


UNLIKE_NUMPY = Symptom(
    recognise,
    "Gives other values than NumPy or SciPy{where}",
    NumpyBench,
    criterion=same_words,
    steady_in=("trace",),
    may_be_by_design=True,
    passing_is_telling=False,
)
