"""The process dies of a signal."""

from jaxshrink.symptoms.step_error import StepBench
from jaxshrink.symptoms.symptom import SourceRules, Symptom, of_kind

CRASH = Symptom(
    of_kind("crash"),
    "Crashes{where} with {summary}",
    StepBench,
    SourceRules(ends_the_process=True, keeps_arguments=False),
    may_be_lucky=True,
    may_be_the_installation=True,
    may_be_the_compilers=True,
)
