"""What can be said of the user's program before anything is reduced. docs/diagnosis.md has examples."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator

from jaxshrink.explain.diagnosis.collectives import gradients_over_devices
from jaxshrink.explain.diagnosis.defaults import changed_default
from jaxshrink.explain.diagnosis.dtypes import refused_dtype
from jaxshrink.explain.diagnosis.inquiry import Inquiry
from jaxshrink.explain.diagnosis.members import failing_members
from jaxshrink.explain.diagnosis.nans import first_nan
from jaxshrink.explain.diagnosis.padding import read_padding
from jaxshrink.explain.diagnosis.recompiles import recompiles
from jaxshrink.explain.diagnosis.shapes import refused_shape
from jaxshrink.explain.diagnosis.structures import refused_structure
from jaxshrink.explain.diagnosis.tracers import refused_tracer
from jaxshrink.recording import Evidence
from jaxshrink.symptoms import Diagnosis

# Each knows its own kind of failure, and costs nothing otherwise. They are asked until the blame is known.
DIAGNOSERS: list[Callable[[Inquiry], None]] = [
    changed_default,
    refused_tracer,
    refused_dtype,
    refused_structure,
    refused_shape,
    failing_members,
    read_padding,
    gradients_over_devices,
    recompiles,
]
logger = logging.getLogger(__name__)


def with_causes(evidence: Evidence, diagnoses: Iterable[Diagnosis]) -> Iterator[Diagnosis]:
    """The diagnoses, each after all that can be said without a repro."""
    inquiry, has_told_a_nan = Inquiry(evidence), False
    for diagnoser in DIAGNOSERS:
        _ask(diagnoser, inquiry)
    evidence.is_explained |= evidence.is_users_fault
    for diagnosis in diagnoses:
        if diagnosis.recording.nan and diagnosis.failure.kind == "nan" and not has_told_a_nan:
            has_told_a_nan = True
            _ask(first_nan, inquiry, diagnosis.recording)
        yield diagnosis


def of_a_passing_program(evidence: Evidence) -> None:
    _ask(recompiles, Inquiry(evidence))


def _ask(diagnoser: Callable[..., None], inquiry: Inquiry, *more: object) -> None:
    """Every sentence holds the user's names, so with --private nothing is asked."""
    options, evidence = inquiry.session.options, inquiry.evidence
    if not options.explain or options.private or options.resume or options.check:
        return
    if evidence.is_users_fault or not evidence.can_run_again:
        return
    inquiry.session.log.doing("diagnose")
    try:
        diagnoser(inquiry, *more)
    except Exception:
        if os.environ.get("JAXSHRINK_STRICT"):
            raise
        logger.debug("The diagnoser %s failed", diagnoser.__name__, exc_info=True)
