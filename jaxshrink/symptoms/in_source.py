"""The contract for a program's source: its controls, what must stay, and so which passes may run."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from jaxshrink import source
from jaxshrink.execute.failure import Failure
from jaxshrink.judge import Control, Stay
from jaxshrink.judge.controls import OF_TRANSFORMATIONS, ON_THE_CPU, WITHOUT_JIT, WITHOUT_VARYING_AXES
from jaxshrink.probe.protocol import TransformationSaved
from jaxshrink.search import Pass
from jaxshrink.source import Code
from jaxshrink.symptoms.symptom import Diagnosis, SourceRules

OWN_CHECK, ADVICE = "The failure is the program's own check", "With --reference, more can be removed."

OF_ANY_VALUE = ("AttributeError", "TypeError", "KeyError", "IndexError", "StopIteration", "ZeroDivisionError")
PERMITS = {
    r"^(Tracer\w*Conversion|Concretization\w*)Error": ("ensure_compile_time_eval(", "disable_jit("),
    r"check.* not functionalized": ("checkify(",),
}


@dataclass(frozen=True)
class Terms:
    """The less the contract knows, the less a pass may do."""

    stays: tuple[Stay, ...] = ()
    barred: tuple[Pass[Code], ...] = ()
    note: str = ""
    passes: tuple[Pass[Code], ...] = tuple(source.PASSES)
    keeps_the_place: bool = False  # where it fails once the opening passes have run

    def allowed(self, passes: Sequence[Pass[Code]]) -> list[Pass[Code]]:
        return [step for step in passes if step not in self.barred]


def possible_controls(diagnosis: Diagnosis, rules: SourceRules) -> list[Control]:
    """A plain misuse may get the same words from JAX, and other code may give a check the same values."""
    recording = diagnosis.recording
    controls = [] if recording.platform in (None, "cpu") else [ON_THE_CPU]
    if rules.from_tracing and not diagnosis.failure.origin.startswith("__main__"):
        transforms = any(event.why == "raised" for event in recording.events(TransformationSaved))
        controls += [WITHOUT_JIT, *(OF_TRANSFORMATIONS if transforms else ())]  # the slowest first
        if "shard_map" in diagnosis.evidence.subject.text:
            controls.append(WITHOUT_VARYING_AXES)
    elif diagnosis.failure.is_a_verdict and recording.computations and not diagnosis.judge.contract.controls:
        controls.append(WITHOUT_JIT)
    return controls


def terms_for(diagnosis: Diagnosis, rules: SourceRules, original: Code, has_controls: bool) -> Terms:
    terms = Terms(barred=tuple(source.REWRITING) if rules.only_deletes else ())
    if diagnosis.evidence.session.reference or not rules.keeps_arguments:
        return terms
    claim = None if rules.from_a_step else source.claim(original)
    if claim or rules.from_an_exit:
        return _for_its_own_check(original, claim, has_controls)
    call = source.FailingCall(_is_a_librarys(diagnosis.failure))
    call.keeps_kinds(original)
    stays = [Stay("the kinds of the failing call's arguments", call.keeps_kinds, is_costly=True)]
    alike = partial(source.builds_objects_alike, original)
    stays.append(Stay("what JAX's objects are made of", alike, is_costly=True))
    if not has_controls:
        stays.append(_untried_functions(original))
        if source.only_stages(original):
            stays.append(Stay("that it is not run", source.only_stages, is_costly=True))
    if rules.from_tracing and not has_controls:
        stays.append(Stay("the shapes of the failing call's arguments", call.keeps_outlines, is_costly=True))
        terms = replace(terms, keeps_the_place=True)
    if _is_easily_earned(diagnosis.failure) or (source.fails_in_private_code(original) and not has_controls):
        terms = replace(terms, barred=tuple(source.REWRITING))
    if not rules.from_a_step:
        stays.append(
            Stay("a failure that is no check", lambda code: source.claim(code) is None, is_costly=True)
        )
    if permits := _permits(diagnosis.failure, original):
        stays.append(Stay("what JAX asks for", lambda code: _permits(diagnosis.failure, code) >= permits))
    if diagnosis.failure.from_own_callback:
        reasons = source.reasons_to_raise(original)
        stays.append(Stay("why the callback raises", lambda code: source.reasons_to_raise(code) <= reasons))
    return replace(terms, stays=tuple(stays))


def _untried_functions(original: Code) -> Stay:
    bodies = source.untried_functions(original)
    return Stay(
        "its untried functions", lambda code: source.untried_functions(code) <= bodies, is_costly=True
    )


def _is_a_librarys(failure: Failure) -> bool:
    return re.split("[.:]", failure.origin)[0] not in ("jax", "jaxlib", "__main__", "")


def _is_easily_earned(failure: Failure) -> bool:
    """Whether almost any made-up value gets this refusal, so that what made the real one must stay."""
    is_pythons = failure.origin.startswith("__main__") or failure.origin.endswith(":__getattr__")
    if is_pythons and failure.error in OF_ANY_VALUE:
        return True
    return failure.matches("vmap out_axes.*batched|vmap has mapped output")  # of a branch's constant


def stays_of_the_place(failure: Failure, start: Code) -> list[Stay]:
    """An edit could make an earlier call fail with the same words, or hand a library nonsense."""
    undone, results = source.left_undone(start), source.results_handed_back(start)
    return [
        Stay("the place of the failure", lambda code: source.left_undone(code) <= undone, is_costly=True),
        Stay(
            "what its functions hand back",
            lambda code: source.hands_back_only(code, results, _is_a_librarys(failure)),
            is_costly=True,
        ),
    ]


def _permits(failure: Failure, code: Code) -> set[str]:
    """The code's ways to allow what JAX has refused. Without them, every release would refuse it."""
    asked = [permit for refusal, permits in PERMITS.items() if failure.matches(refusal) for permit in permits]
    asked += re.findall(r"\b\w+=(?:True|False)\b", failure.message)  # such as allow_int=True
    return {permit for permit in asked if re.search(rf"\b{re.escape(permit)}", code.text)}


def _for_its_own_check(original: Code, claim: source.Claim | None, has_controls: bool) -> Terms:
    stays = [Stay("the check as it is written", claim.is_written_in)] if claim else []
    stays.append(_untried_functions(original))
    is_steady = bool(claim and claim.values) and claim == source.claim(original.twin)
    if is_steady:
        stays.append(
            Stay("the values that it compares", lambda code: source.claim(code) == claim, is_costly=True)
        )
    terms = Terms(tuple(stays), barred=tuple(source.INVENTING))
    # A kernel's bug can make a store or a part of the grid idle, which is needed again after the fix.
    if "pallas_call" in original.text:
        why = "it has a Pallas kernel"
    elif not (claim and is_steady):
        why = "what it compares could not be held fixed"
    elif claim.is_commonplace and not has_controls:
        why = "any code could give the plain values that it compares"
    else:  # a call that changes nothing may be the very bug
        note = f"{OWN_CHECK}. The repro compares the very same values. {ADVICE}"
        return replace(terms, note=note, passes=tuple(source.KEEPING_THE_CALLS))
    note = f"{OWN_CHECK}, and {why}, so only code that is unused or never ran was removed. {ADVICE}"
    return replace(terms, note=note, passes=tuple(source.ONLY_PRUNING))
