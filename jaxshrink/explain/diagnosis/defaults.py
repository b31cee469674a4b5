"""It worked before the upgrade: try the switches whose defaults differ at the reference."""

import re
from dataclasses import replace

from jaxshrink.execute.session import Finding, Run
from jaxshrink.explain.diagnosis.inquiry import Inquiry
from jaxshrink.explain.diagnosis.mends import passes
from jaxshrink.explain.diagnosis.trail import Span
from jaxshrink.probe.protocol import Computed
from jaxshrink.recording import Recording

# These change results on purpose. Under another switch the old code runs, and may only go round a bug.
BY_DESIGN = re.compile("THREEFRY|PRNG|RANDOM|X64")


def changed_default(inquiry: Inquiry) -> None:
    session, evidence, failure = inquiry.session, inquiry.evidence, inquiry.failure
    if not (session.reference and failure) or session.reference.host.python == session.machine.host.python:
        return
    ours, theirs = session.machine.describe(), session.reference.describe()
    old = {
        name.upper(): str(int(value))
        for name, value in theirs["switches"].items()
        if ours["switches"].get(name, value) != value
    }
    there, run = f"with jax {theirs['jax']}", None
    session.log.say(f"Running the program {there}.")
    with session.clock.budget(inquiry.seconds):
        run = evidence.subject.record(replace(session, machine=session.reference), evidence.first)
    if run is None or not passes(run):
        return
    inquiry.found(f"The program passes {there}.", runs=(Run("the program", "passes", there),))
    likely = {name: value for name, value in old.items() if BY_DESIGN.search(name) and failure.is_a_verdict}
    found = _cure(inquiry, likely) or _cure(inquiry, {name: old[name] for name in old if name not in likely})
    if found is None:
        return
    (name, value), cured = found
    passing = Run("the program", "passes", f"with {name}={value}")
    sentence = f"With `{name}={value}`, which was the default {there}, your whole program passes."
    session.log.found(Finding("advice", sentence, (inquiry.recording.run, passing)).published())
    if span := _first_difference(inquiry, cured):
        sentence = f"The first value that this default changes is {inquiry.at(span)}."
        inquiry.found(sentence, span, runs=(passing,))
    if name in likely:
        inquiry.blames_the_user("it relies on a default that JAX has changed", passing, is_certain=True)


def _cure(inquiry: Inquiry, settings: dict[str, str]) -> tuple[tuple[str, str], Recording] | None:
    """One of the settings that is enough by itself, and the run that passed with it."""
    if not settings:
        return None
    pairs, failure = list(settings.items()), inquiry.failure
    names = ", ".join(name.lower() for name in settings)
    run = inquiry.again(f"with the earlier default of {names}", variables=settings, trail="values")
    if len(pairs) == 1:
        return (pairs[0], run) if run and passes(run) else None
    if run is None or (run.failure and failure and failure.same_as(run.failure)):
        return None
    return _cure(inquiry, dict(pairs[::2])) or _cure(inquiry, dict(pairs[1::2]))


def _first_difference(inquiry: Inquiry, cured: Recording) -> Span | None:
    run = inquiry.again("to see where the two part", trail="values") if inquiry.doubts_a_result else None
    digests = {Span(*event.span): event.digest for event in cured.events(Computed)}
    ours = [(Span(*event.span), event.digest) for event in run.events(Computed)] if run else []
    return next((span for span, digest in ours if digests.get(span, digest) != digest), None)
