"""The findings of a result: those that were made on the way, and those that come with a confirmed repro."""

from collections.abc import Iterator
from dataclasses import replace

from jaxshrink.execute.session import Finding, Run, of_the_repro
from jaxshrink.recording import Evidence
from jaxshrink.reduce.repro import Repro
from jaxshrink.report import Place, Result, scrubbed
from jaxshrink.report.places import place_findings
from jaxshrink.report.verdict import verdict
from jaxshrink.text import third_party_imports


def with_findings(result: Result, evidence: Evidence, repro: Repro | None) -> Result:
    made = list(evidence.session.log.findings)
    why = [finding.sentence for finding in made if finding.topic == "cause"]
    result = replace(result, why=why, origins=_suspects_first(evidence.suspects, result.origins))
    places = place_findings("place", result.origins, evidence.recording.run)
    findings = [*(_of_the_repro(repro, result) if repro else places), *made]
    if result.failure and result.blame == "unknown" and not any(finding.blames for finding in findings):
        may_be_by_design = bool(repro and repro.diagnosis.symptom.may_be_by_design)
        findings.append(verdict(result, sorted(third_party_imports(result.repro or "")), may_be_by_design))
    blame = next((finding.blames for finding in findings if finding.blames), result.blame)
    return replace(result, findings=findings, blame=blame)


def _suspects_first(suspects: tuple[Place, ...], origins: list[Place]) -> list[Place]:
    """A line that the repro's operations came from is told by those."""
    lines = list(dict.fromkeys(place.where for place in suspects))
    known = {place.where for place in origins}
    places = [*{place.where: place for place in suspects if place.where not in known}.values(), *origins]
    return sorted(places, key=lambda place: lines.index(place.where) if place.where in lines else len(lines))


def _of_the_repro(repro: Repro, result: Result) -> Iterator[Finding]:
    run, tally = repro.diagnosis.recording.run, repro.diagnosis.trials.tally
    yield of_the_repro("failure", result.sentence)
    if tally:
        sentence = "It does not fail every time: {} of {} runs did.".format(*tally)
        yield of_the_repro("failure", sentence, passes="by luck")
    for control in result.controls:
        yield of_the_repro("control", f"The repro passes {control}.", passes=control)
    if result.route == "source" and not result.controls:
        yield Finding(
            "control", "None was found: nothing is known under which the original passes.", (run,)
        ).published()
    yield from place_findings("place", result.origins, run)
    for position, chain in enumerate(result.nan_chain):
        if steps := " <- ".join(f"`{place.operation}`" for place in chain):
            yield Finding("operands", f"operand {position}: {steps}", (run,)).published()
    for summary in result.other_failures:
        yield Finding("aside", summary, (Run("a candidate", "fails"),), scrubbed(summary))
