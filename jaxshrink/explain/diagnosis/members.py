"""Which members of a `vmap` make a callback raise, such as the stiff ones in a sweep of solves."""

from jaxshrink.execute.session import Finding
from jaxshrink.explain.diagnosis.inquiry import Inquiry
from jaxshrink.jaxpr.program.decode import decode_origin
from jaxshrink.probe.protocol import MembersFailed, TransformationSaved
from jaxshrink.symptoms.bench.places import place_of

MOST_LISTED = 40


def failing_members(inquiry: Inquiry) -> None:
    evidence, failure = inquiry.evidence, inquiry.failure
    if not (failure and failure.from_own_callback and inquiry.recording.events(TransformationSaved)):
        return
    found = evidence.again("to see which members of its vmap fail", members=True, every_call=True)
    if not (event := found.last(MembersFailed)) or not event.failing:
        return
    place = place_of(evidence.subject, "vmap", decode_origin(event.origin))
    indices = ", ".join(str(index) for index, _ in event.failing[:MOST_LISTED])
    more = ", ..." if len(event.failing) > MOST_LISTED else ""
    why = [
        f"Run one at a time, {len(event.failing)} of {event.tried} members of the vmap{place.on_line} fail: "
        f"{indices}{more}."
    ]
    for index, values in event.failing:
        if listed := ", ".join(f"{name} = {text}" for name, text in values.items()):
            why.append(f"Member {index} has {listed}.")
    evidence.is_explained = len(event.failing) < event.tried
    for sentence in why:
        inquiry.session.log.found(Finding("cause", sentence, (found.run,)))
