"""An exception outside the steps that JAX takes with a finished computation."""

from jaxshrink.symptoms.symptom import SourceRules, Symptom, of_kind

TRACE_ERROR = Symptom(
    of_kind("trace-error"),
    source=SourceRules(from_one_call=True, from_tracing=True),
    steady_in=("trace",),
    may_be_the_installation=True,
)
