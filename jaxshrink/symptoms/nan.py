"""An operation makes a NaN from operands that are not NaN."""

import functools
import re
from dataclasses import replace

from jaxshrink.errors import Declined
from jaxshrink.execute.failure import Failure
from jaxshrink.execute.session import Run
from jaxshrink.jaxpr import graph
from jaxshrink.jaxpr.emit import LastLine
from jaxshrink.jaxpr.graph.sizes import at_element
from jaxshrink.jaxpr.graph.surgery import edited
from jaxshrink.jaxpr.program import ZEROS, Program
from jaxshrink.judge import Stay
from jaxshrink.probe.protocol import TransformationSaved
from jaxshrink.recording import Evidence, Nan
from jaxshrink.report import Fields
from jaxshrink.search import Pass, Search
from jaxshrink.symptoms import suspects
from jaxshrink.symptoms.bench import Bench, Stages, Start, filled
from jaxshrink.symptoms.bench.places import place_of
from jaxshrink.symptoms.nan_story import story
from jaxshrink.symptoms.symptom import Sighting, Symptom, doubts_its_numbers

HAS_A_NAN = Failure("nan", "trace", "AssertionError")
ABOUT_A_NAN = r"(?i)(?<![a-z_/])(is_?)?nans?(?![a-z/])|finite"
# As NumPy's assertions print them. Such a program expects some NaNs, and the first may be one of those.
NANS_ON_BOTH_SIDES = r"(?s)\n (?:ACTUAL|x): .*\bnan\b.*\n (?:DESIRED|y): .*\bnan\b"
# These only prepare the operands of a function that is one operation.
PREPARING = ("convert_element_type", "broadcast_in_dim", "reshape", "squeeze")


@functools.lru_cache(maxsize=1)
def recognise(evidence: Evidence) -> Sighting | None:
    if evidence.seeks_a_nan and evidence.recording.nan:
        return HAS_A_NAN, evidence.recording
    if not (evidence.failure and doubts_its_numbers(evidence) and evidence.audit.nan):
        return None
    complains = re.search(ABOUT_A_NAN, evidence.complaint) and not re.search(
        NANS_ON_BOTH_SIDES, evidence.complaint
    )
    if complains or suspects.is_the_cause(evidence, suspects.A_NAN):
        return HAS_A_NAN, evidence.audit
    return None


def is_in_a_composite(made: Nan) -> bool:
    """Outside `jit`, each step of such a function is a computation, so its steps cannot be seen together."""
    if not made.origin.function:
        return False
    return made.origin.function.rpartition(".")[0] not in ("jax.numpy", "jax.lax")


class NanBench(Bench):
    last_line = LastLine.NO_NAN
    _numpy_differs = False

    @property
    def nan(self) -> Nan:
        assert self.recording.nan is not None
        return self.recording.nan

    def start(self) -> Start:
        """An operation from inside a function or a derivative gives its NaN on every release."""
        if self.nan.origin.backward or self._is_inside_a_function():
            if start := self._the_call():
                return start
            if self.evidence.failure and self.evidence.can_run_again and not self.session.options.private:
                self.tell_the_story()
                raise Declined("the operation that makes its NaN is only a step inside JAX")
        alone = self._with_origin(self.read(self.recording, self.nan.computation))
        if [equation.primitive for equation in alone.equations] == ["gather"]:
            alone = filled(alone, ZEROS)  # only the index matters
        return self.as_recorded(alone)

    def _is_inside_a_function(self) -> bool:
        """Whether the operation that made the NaN is only one step of a function of JAX's."""
        if self.read(self.recording, self.nan.computation).walk("gather"):
            return False
        if is_in_a_composite(self.nan):
            return True
        makers = [
            next((step for step in steps if step[0] not in PREPARING), None) for steps in self.nan.histories
        ]
        return bool(self.nan.origin.function) and any(step and step[1] == self.nan.origin for step in makers)

    def _the_call(self) -> Start | None:
        function, user = self.nan.origin.function, self.nan.origin.user
        if self.nan.origin.backward or not (user and self.evidence.can_run_again):
            return None
        again = self.evidence.again("to save the call that makes the NaN", nan_call=[function, user.line])
        for event in again.events(TransformationSaved):
            if event.why == "nan in a call":
                call = self._with_origin(self.read(again, event.computations[0]))
                if start := self.first_failing([call]):
                    self._numpy_differs = self._is_finite_in_numpy(start)
                    if self._numpy_differs:
                        self.hold_to(Stay("numbers from NumPy", self._is_finite_in_numpy, is_costly=True))
                    return Start(call, start)
        return None

    def _is_finite_in_numpy(self, call: Program) -> bool:
        found = self.ask("unlike_numpy", call, LastLine.HAND_OVER_WITH_NUMPY)
        return bool(found and found["is_finite"])

    def _with_origin(self, program: Program) -> Program:
        return edited(program, lambda equation: [replace(equation, origin=self.nan.origin)])

    def stages(self, start: Program) -> Stages:
        """The operands stay as they are where they may, since others could make a NaN for another reason."""
        passes = [*graph.SIZES, *graph.TYPES, graph.context.drop_settings, graph.values.round_values]
        if self.session.options.private or self._numpy_differs:
            passes += graph.VALUES
        return [[Pass("keep_the_element", self._keep_the_element)], passes]

    def _keep_the_element(self, search: Search[Program]) -> None:
        if search.best.main.outputs[0].type.size > 1 and not search.best.walk("public_call"):
            search.consider(at_element(search.best, search.best.main.outputs[0], self.nan.element))

    def tell(self, guilty: Program) -> Fields:
        self.tell_the_story()
        if self._numpy_differs:
            theirs = guilty.equations[0].params["path"].removeprefix("jax.").replace(":", ".")
            self.found(f"`{theirs}` gives no NaN for the same arguments.", Run(f"`{theirs}`", "passes"))
        subject = self.evidence.subject
        return {"nan_chain": [[place_of(subject, *step) for step in steps] for steps in self.nan.histories]}

    def tell_the_story(self) -> None:
        maker = self.read(self.recording, self.nan.computation).equations[-1]
        for sentence in story(self.evidence.subject, self.nan, maker):
            self.found(sentence)


NAN = Symptom(
    recognise,
    "Makes a NaN from operands that are not NaN",
    NanBench,
    steady_in=("trace",),
    passes_once_fixed=False,
    passing_is_telling=False,
)
