"""What it means that a report's code did not fail as reported, and what its reporter can do about it."""

import re

from jaxshrink.execute.failure import Failure
from jaxshrink.execute.machines import NEEDS_THE_DEVICE
from jaxshrink.triage.attempt import Attempt
from jaxshrink.triage.job import ItemResult
from jaxshrink.triage.reports import Claims
from jaxshrink.triage.reports.claims import INCOMPLETE
from jaxshrink.triage.reports.programs import only_imports

# What JAX says when a program asks for devices that are not there. The group has their count or shape,
# if it says so.
TOO_FEW_DEVICES = re.compile(
    r"(?:Number of devices \d+ must(?:.*?mesh_shape)?|cannot reshape array of size 1 into shape"
    r"|requires(?= \d+ (?:logical|local) devices)) ?(\([\d, ]+\)|\d*)"
)
MISSING_HARDWARE = re.compile(
    r"Unknown backend|Unable to initialize backend|Backend '\w+' (?:is not in|failed to init)"
    r"|Only interpret mode is supported on CPU|cuDNN is not detected|not found for platform .?cpu"
    r"|only (?:supported|available|works) on (?:\w+ )?[GT]PU|coordinator_address should be defined"
    f"|{TOO_FEW_DEVICES.pattern}"
)
# Code that a CPU refuses in more ways than can be listed.
_FOR_A_DEVICE = re.compile(r"pallas|mosaic|cudnn|pinned_host|jax\.distributed|devices\(\)\[[1-9]")
_ACCELERATORS = {"gpu": "a GPU", "tpu": "a TPU", "metal": "Metal"}
_CHOOSES_CPU = re.compile(r"(?i)jax_platform(?:s|_name)['\"]\]?\s*[,=]\s*['\"]cpu['\"]|force_host_platform")


def lacks_hardware(failure: Failure, claims: Claims) -> bool:
    """Whether it fails only for want of the reporter's devices, unless that is the very complaint."""
    if failure.error == NEEDS_THE_DEVICE:
        return True
    reported = any(MISSING_HARDWARE.search(error.message) for error in claims.errors)
    return bool(MISSING_HARDWARE.search(failure.message)) and not (reported and claims.platform == "cpu")


def is_for_a_device(attempt: Attempt, claims: Claims) -> bool:
    code = attempt.program.code
    return (
        claims.platform in _ACCELERATORS and bool(_FOR_A_DEVICE.search(code)) and "interpret=True" not in code
    )


def explain_miss(attempt: Attempt, claims: Claims) -> ItemResult:
    finding = _explain(attempt, claims)
    finding.notes, finding.facts = attempt.notes, {"jax": attempt.jax}
    finding.files = attempt.script | attempt.ending.log
    return finding


def _explain(attempt: Attempt, claims: Claims) -> ItemResult:
    failure, flaw, code = attempt.failure, attempt.program.flaw, attempt.program.code
    here, there = f"on a CPU with jax {attempt.jax}", _ACCELERATORS.get(claims.platform or "")
    if limit := attempt.ending.limit:
        stopped = f"Its code was stopped at the {limit} limit {here}"
        if claims.blames_accelerator:
            return _needs_hardware(f"{stopped}; the report is about {there}.")
        return ItemResult("cannot-run", f"{stopped}.")  # the limit is ours, so nothing is asked
    if failure and lacks_hardware(failure, claims):
        return _needs_hardware(f"Its code asks for other devices: {failure.summary}")
    if flaw and not (claims.errors and only_imports(code)):  # the reported error may come from an import
        return incomplete(flaw)
    if failure and (failure.error in INCOMPLETE or "relative import" in failure.message):
        return incomplete(f"it ends with {failure.summary}")
    if failure and is_for_a_device(attempt, claims) and not attempt.needs_another_release:
        return _needs_hardware(f"Its code is for {there}, and fails {here}: {failure.summary}")
    if failure:
        ask = "versions" if attempt.built.notes else "other-error"
        return ItemResult("cannot-run", f"Its code fails {here}, but not as reported: {failure.summary}", ask)
    unchecked = claims.wrong_value and "assert" not in code
    # A report of slowness, for one, names nothing that a run could show.
    complains = bool(claims.summary) or claims.wrong_value or claims.fails
    # A GPU in the system information alone does not make a wrong value the GPU's.
    blamed = claims.platform_in_prose or (complains and not unchecked)
    if there and blamed and not _CHOOSES_CPU.search(code):
        return _needs_hardware(f"Its code passes {here}; the report is about {there}.")
    if unchecked:
        reason = f"Its code runs to the end {here}. It asserts nothing, so its values were not judged."
        return ItemResult("not-reproduced", reason, "assertion")
    if attempt.built.notes:
        return ItemResult("not-reproduced", f"Its code passes {here}.", "may-be-fixed")
    return ItemResult("not-reproduced", f"Its code passes {here}.", "environment" if complains else "")


def incomplete(flaw: str) -> ItemResult:
    return ItemResult("needs-repro", f"Its code is incomplete: {flaw}.", "repro")


def _needs_hardware(reason: str) -> ItemResult:
    return ItemResult("needs-hardware", reason, "hardware")
