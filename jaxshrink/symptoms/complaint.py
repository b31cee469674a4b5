"""The program's own assertion fails, or it exits with a status other than 0."""

from jaxshrink.symptoms.step_error import StepBench
from jaxshrink.symptoms.symptom import SourceRules, Symptom, of_kind

ASSERTION = Symptom(of_kind("assertion"), source=SourceRules(from_one_call=True))
EXIT = Symptom(
    of_kind("exit"),
    bench=StepBench,  # a backend may exit in the middle of a step
    source=SourceRules(from_one_call=True, from_an_exit=True, ends_the_process=True),
    may_be_the_installation=True,
)
