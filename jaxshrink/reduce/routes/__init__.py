"""The ways from a diagnosis to a repro, and the order in which they are tried."""

from collections.abc import Callable, Iterable

from jaxshrink.errors import Declined
from jaxshrink.execute.session import Session
from jaxshrink.judge.judge import Forbidden
from jaxshrink.reduce import Checkpoints, Outputs, Repro
from jaxshrink.reduce.routes import as_given, installation, jaxpr, python
from jaxshrink.symptoms import Diagnosis

Reduce = Callable[[Session, Diagnosis, Checkpoints], Repro | Declined]
ROUTES: list[Reduce] = [installation.reduce, jaxpr.reduce, python.reduce]


def reduce(
    session: Session, diagnoses: Iterable[Diagnosis], checkpoints: Checkpoints, outputs: Outputs
) -> None:
    """Take each route for each diagnosis, until one gives a confirmed repro."""
    for diagnosis in diagnoses:
        outputs.diagnosed(diagnosis)
        for route in ROUTES:
            declined = _take(route, session, diagnosis, checkpoints)
            if checkpoints.confirmed and not as_given.is_smaller_than(checkpoints.confirmed.repro):
                return
            if declined:
                outputs.declined(declined.clause(session.options.private))
        if checkpoints.confirmed:
            as_given.hand_back(checkpoints.confirmed.repro, checkpoints)
            return


def _take(route: Reduce, session: Session, diagnosis: Diagnosis, checkpoints: Checkpoints) -> Declined | None:
    """A repro may fail in a worker and not in a plain run. Then the route is taken again, with more care."""
    while isinstance(repro := _quickly(route, session, diagnosis, checkpoints), Repro):
        if checkpoints.confirm(repro):
            return None
        refusal = checkpoints.refusal
        if isinstance(refusal, Forbidden):
            return refusal
        if diagnosis.symptom.is_timed or not diagnosis.trials.take_more_care(repro.source):
            return None if checkpoints.fall_back() else refusal
    return repro


def _quickly(
    route: Reduce, session: Session, diagnosis: Diagnosis, checkpoints: Checkpoints
) -> Repro | Declined:
    """Most of a check is compiling, so a route may do without optimized code."""
    if diagnosis.symptom.is_in_tracing:
        diagnosis.trials.skip_optimizing_operations()
    try:
        return route(session, diagnosis, checkpoints)
    finally:
        session.machine.unoptimized = "nothing"
