"""The table of symptoms, and the diagnosis that it gives."""

from collections.abc import Iterator

from jaxshrink.recording import DidNotFail, Evidence
from jaxshrink.symptoms import (
    complaint,
    crash,
    deadlock,
    hang,
    nan,
    nan_gradient,
    out_of_memory,
    own_check,
    slowdown,
    step_error,
    stuck_loop,
    trace_error,
    unlike_numpy,
    vanishing,
    wrong_derivative,
    wrong_result,
)
from jaxshrink.symptoms.symptom import Diagnosis

# The most telling first: behind the program's own complaint there may be a wrong result or a NaN.
SYMPTOMS = [
    own_check.OWN_CHECK,
    wrong_derivative.FAILED_CHECK,
    wrong_result.WRONG_RESULT,
    nan_gradient.NAN_GRADIENT,
    nan.NAN,
    wrong_derivative.WRONG_DERIVATIVE,
    wrong_derivative.WRONG_MAP,
    wrong_result.UNLIKE_REFERENCE,
    unlike_numpy.UNLIKE_NUMPY,
    stuck_loop.STUCK_LOOP,
    deadlock.DEADLOCK,
    hang.HANG_IN_HASTE,
    hang.HANG,
    crash.CRASH,
    vanishing.VANISHING,
    out_of_memory.OUT_OF_MEMORY,
    step_error.STEP_ERROR,
    trace_error.TRACE_ERROR,
    complaint.ASSERTION,
    complaint.EXIT,
    *slowdown.SLOWDOWNS,
]


def diagnose(evidence: Evidence) -> Iterator[Diagnosis]:
    """Each symptom that fits. They are looked for only as they are needed, since that may take a run."""
    diagnosis = None
    for symptom in SYMPTOMS:
        if sighting := symptom.recognise(evidence):
            yield (diagnosis := Diagnosis(symptom, evidence, *sighting))
    if diagnosis is None:
        raise DidNotFail(f"{evidence.passed()}\nNo compiled result disagrees with its reference.")
