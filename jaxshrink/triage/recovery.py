"""From a report's text to a program that fails as reported, or to the reason why there is none."""

from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from jaxshrink.environments import Header, read_header, without_header, write_header
from jaxshrink.errors import UsageError
from jaxshrink.failure import Failure, from_output
from jaxshrink.failure.record import BACKEND_ERRORS
from jaxshrink.processes import Ending
from jaxshrink.triage.job import Finding, Settings
from jaxshrink.triage.launcher import Launcher
from jaxshrink.triage.minimizer import MISSING_HARDWARE
from jaxshrink.triage.period import OLDEST_SUPPORTED
from jaxshrink.triage.reported_environment import environment, pinned_versions
from jaxshrink.triage.reports import Claims, ReportedCode

# Each run may take the whole time limit.
MOST_RUNS = 8
# A reported hang is believed after this long, or after half the time limit if that is less.
HANG_SECONDS = 60
SCRIPT = "recovered.py"
_ACCELERATORS = {"gpu": "a GPU", "tpu": "a TPU", "metal": "Metal"}


@dataclass(frozen=True)
class Recovered:
    code: str  # with a header
    python: Path
    notes: list[str]
    options: tuple[str, ...]


def recover(
    programs: list[ReportedCode], claims: Claims, launcher: Launcher, settings: Settings
) -> Recovered | Finding:
    """The first reading that fails as reported. Failing that, the first program that ran decides."""
    seconds = (
        min(HANG_SECONDS, settings.max_time / 2) if claims.hangs and not claims.errors else settings.max_time
    )
    ran: list[Finding] = []
    refused: list[Finding] = []
    runs = 0
    for program in programs:
        if runs >= MOST_RUNS:
            break
        prepared = _prepare(program, claims, settings)
        if isinstance(prepared, Finding):
            refused.append(prepared)
            continue
        python, header, notes = prepared
        findings = []
        for reading in program.readings[: MOST_RUNS - runs]:
            runs += 1
            code = write_header(header) + without_header(reading)
            ending = launcher.python(python, [SCRIPT], {SCRIPT: code.encode()}, seconds)
            failure = None if ending.limit else from_output(ending.status, ending.output)
            if ending.limit == "time" and claims.hangs and not claims.errors:
                return Recovered(code, python, notes, ("--hang-after", f"{min(seconds, 20):g}"))
            if failure and _is_the_bug(failure, program, claims):
                return Recovered(code, python, notes, ())
            finding = _explain(ending, failure, program, claims, header.pin("jax"))
            finding.notes, finding.facts = notes, {"jax": header.pin("jax")}
            finding.files = {SCRIPT: code.encode(), "log.txt": ending.output[-100_000:].encode()}
            findings.append(finding)
            if ending.limit:
                break
        ran.append(min(findings, key=lambda finding: finding.status == "cannot-run"))
    finding = (ran or refused)[0]
    main_was_refused = bool(programs[0].packages - settings.allowed)
    if main_was_refused and finding.status == "not-reproduced":
        finding = refused[0]  # what passed may be a workaround from a comment
    elif ran:
        finding.notes += dict.fromkeys(f"Other code in the report was not run. {r.reason}" for r in refused)
    finding.final = all(other.final for other in refused)
    return finding


def _is_the_bug(failure: Failure, program: ReportedCode, claims: Claims) -> bool:
    # With no error to compare, a TypeError may come from a wrong guess at the indentation.
    doubtful = claims.summary is None and len(program.readings) > 1 and failure.kind == "trace-error"
    doubtful = doubtful and failure.error not in BACKEND_ERRORS
    return claims.is_reported(failure) and not doubtful and not _lacks_hardware(failure, claims)


def _lacks_hardware(failure: Failure, claims: Claims) -> bool:
    """Whether it fails only for want of the reporter's devices, unless that is the very complaint."""
    reported = any(MISSING_HARDWARE.search(error.message) for error in claims.errors)
    return bool(MISSING_HARDWARE.search(failure.message)) and not (reported and claims.platform == "cpu")


def _explain(
    ending: Ending, failure: Failure | None, program: ReportedCode, claims: Claims, jax: str | None
) -> Finding:
    """What one run that did not fail as reported means."""
    here = f"on a CPU with jax {jax}"
    if (reported := claims.versions.get("jax")) and Version(reported) < OLDEST_SUPPORTED:
        here += f" (the reported {reported} is too old)"
    if ending.limit:
        return Finding("cannot-run", f"Its code was stopped at the {ending.limit} limit {here}.", "repro")
    if failure and _lacks_hardware(failure, claims):
        return Finding("needs-hardware", f"Its code asks for other devices: {failure.summary}", "hardware")
    if program.flaw and (
        failure is None or failure.error in ("NameError", "SyntaxError", "IndentationError")
    ):
        if "not valid Python" in program.flaw:
            return Finding("cannot-run", f"Its code is damaged: {program.flaw}", "repro")
        return Finding("needs-repro", f"Its code is incomplete: {program.flaw}.", "repro")
    if failure:
        return Finding(
            "cannot-run", f"Its code fails {here}, but not as reported: {failure.summary}", "repro"
        )
    if claims.platform in _ACCELERATORS:
        there = _ACCELERATORS[claims.platform]
        return Finding("needs-hardware", f"Its code passes {here}; the report is about {there}.", "hardware")
    ask = "environment" if claims.summary else "assertion"
    return Finding("not-reproduced", f"Its code passes {here}.", ask)


def _prepare(
    program: ReportedCode, claims: Claims, settings: Settings
) -> tuple[Path, Header, list[str]] | Finding:
    if unknown := sorted(program.packages - settings.allowed):
        reason = f"Its code imports {', '.join(unknown)}, which only --allow-package lets a report install."
        return Finding("cannot-run", reason, "repro", files={SCRIPT: program.readings[0].encode()})
    versions = claims.versions | _pins(program, settings)
    try:
        python, header, notes = environment(versions, program.packages)
    except UsageError as error:
        return Finding("cannot-run", " ".join(str(error).split()), final=False)
    return python, header, [*(f"The code {repair}." for repair in program.repairs), *notes]


def _pins(program: ReportedCode, settings: Settings) -> dict[str, str]:
    """The versions in the code's own header, which a jaxshrink repro has."""
    try:
        header = read_header(program.readings[0])
    except UsageError:
        return {}
    return pinned_versions(header, settings) if header else {}
