"""All that depends on the kind of failure."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from jaxshrink.execute.failure import Failure, Kind
from jaxshrink.execute.session import Options
from jaxshrink.judge import Contract, Control, Judge, SameFailure, Trials
from jaxshrink.judge.controls import AT_THE_REFERENCE
from jaxshrink.recording import Evidence, Recording
from jaxshrink.symptoms.bench import Bench

Sighting = tuple[Failure, Recording]  # the failure that a repro must show, and the run that shows it
# What people raise when they find a number wrong. A library's are mostly about something else.
COMPLAINTS = ("ValueError", "RuntimeError", "ArithmeticError", "Exception")
ABOUT_NUMBERS = r"(?i)\b(nans?|inf|invalid value)\b|finite|toleran|diverg|converg|valid initial"


@dataclass(frozen=True)
class SourceRules:
    """What the route through Python source must know of a failure."""

    from_one_call: bool = False  # and not from a traced computation as a whole
    from_a_step: bool = False  # so a `raise` or an exit after it only passes it on
    from_tracing: bool = False  # so no computation before it runs long, and code after it has never run
    from_an_exit: bool = False  # so the program's own condition is all that tells it from another
    ends_the_process: bool = False
    keeps_arguments: bool = True  # the failing call keeps the kinds of its arguments
    only_deletes: bool = False  # since a rewritten program easily fails alike for a reason of its own


def same_failure(failure: Failure, recording: Recording, options: Options) -> SameFailure:
    match = options.match if options.match and (failure.digest or failure.matches(options.match)) else None
    return SameFailure(failure, match, recording.replacement)


def same_words(failure: Failure, recording: Recording, options: Options) -> SameFailure:
    """For an assertion that jaxshrink writes, whose message goes on with numbers."""
    return SameFailure(failure, match=failure.message)


@dataclass(frozen=True)
class Symptom:
    recognise: Callable[[Evidence], Sighting | None]
    # How the repro fails. Its fields are {where}, {summary}, {phase} and {options}.
    sentence: str = "Fails{where} with {summary}"
    bench: type[Bench] | None = None  # how it is reduced as a jaxpr, if it can be
    source: SourceRules | None = None  # and as Python source
    criterion: Callable[[Failure, Recording, Options], SameFailure] = same_failure
    steady_in: tuple[str, ...] = ()  # the phases in which it is never a matter of luck
    may_be_lucky: bool = False  # it may show several times in a row, and be flaky all the same
    is_timed: bool = False  # so checks run one at a time, and a plain run is no second opinion
    is_in_tracing: bool = False  # or in a transformation's rules, so machine code has no part in it
    may_be_the_installation: bool = False
    may_be_the_compilers: bool = False  # so a pass or a flag of XLA's may be to blame
    may_be_by_design: bool = False  # so the failure alone blames nobody
    passes_once_fixed: bool = True  # so the repro can serve as a regression test
    passing_is_telling: bool = True  # one run of a changed repro that passes shows what matters


@dataclass(frozen=True)
class Diagnosis:
    symptom: Symptom
    evidence: Evidence
    failure: Failure
    recording: Recording

    @cached_property
    def judge(self) -> Judge:
        """With the part of the contract that holds on every route."""
        session = self.evidence.session
        failure = self.symptom.criterion(self.failure, self.recording, session.options)
        controls = (Control(AT_THE_REFERENCE, session.reference),) if session.reference else ()
        trials = Trials(
            session.machine,
            failure,
            2 * self.recording.ending.seconds + 30,
            may_be_flaky=self.failure.phase not in self.symptom.steady_in,
            on_check=session.log.count_check,
        )
        return Judge(Contract(failure, controls, is_private=session.options.private), trials)

    @property
    def trials(self) -> Trials:
        return self.judge.trials

    @property
    def needs_no_small_repro(self) -> bool:
        """The user has been shown the cause, or their own check fails and each suspect is ruled out."""
        options, findings = self.evidence.session.options, self.evidence.session.log.findings
        if options.max_time or options.resume or not options.explain:
            return False
        is_logic = self.failure.is_a_verdict and self.symptom.bench is None and not options.reference
        if self.evidence.is_users_fault or self.evidence.is_explained:
            return True
        return is_logic and any(f.topic == "ruled out" for f in findings)


def of_kind(*kinds: Kind) -> Callable[[Evidence], Sighting | None]:
    """Recognises a program that ends in one of these ways."""

    def recognise(evidence: Evidence) -> Sighting | None:
        failure = evidence.failure
        return (failure, evidence.recording) if failure and failure.kind in kinds else None

    return recognise


def doubts_its_numbers(evidence: Evidence) -> bool:
    """Whether the program's end, or --compare, calls for a look at what it computed."""
    failure, recording = evidence.failure, evidence.recording
    if evidence.is_explained:
        return False
    if failure is None or evidence.session.options.compare:
        return evidence.session.options.compare
    if failure.error.endswith("FloatingPointError"):  # jax_debug_nans raises it inside a step
        return True
    is_own = failure.origin.startswith("__main__")
    complains = failure.error in COMPLAINTS and (is_own or failure.matches(ABOUT_NUMBERS))
    return bool(recording.computations) and not recording.step and (failure.is_a_verdict or complains)


@functools.lru_cache(maxsize=1)
def with_transformed_values(evidence: Evidence) -> Recording:
    """A run that saved the functions under `grad` and `vmap`, with their arguments."""
    return evidence.again("to save what it differentiates or maps", transformed_values=True)
