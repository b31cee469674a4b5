"""Calls that were dispatched ahead wait for a callback, whose own computation waits for them."""

import functools
from dataclasses import replace

from jaxshrink.errors import Declined
from jaxshrink.jaxpr.emit import LastLine
from jaxshrink.jaxpr.graph.operands import CALLBACKS
from jaxshrink.jaxpr.graph.starts import flattened
from jaxshrink.jaxpr.graph.surgery import changed
from jaxshrink.jaxpr.program import ONES
from jaxshrink.judge.controls import WAITING
from jaxshrink.probe.protocol import Compiled
from jaxshrink.recording import Evidence, Recording, Unreadable
from jaxshrink.symptoms import hang, suspects
from jaxshrink.symptoms.bench import Start, filled
from jaxshrink.symptoms.symptom import Sighting


def recognise(evidence: Evidence) -> Sighting | None:
    step = evidence.recording.step
    if not (step and step.call > 1 and (sighting := hang.while_running(evidence))):
        return None
    try:
        calls_back = evidence.recording.program(step.computation).walk(*CALLBACKS)
    except Unreadable:
        return None
    if not (calls_back and evidence.can_run_again):
        return None
    return sighting if suspects.is_the_cause(evidence, suspects.RUNNING_AHEAD, _waited(evidence)) else None


@functools.lru_cache(maxsize=1)
def _waited(evidence: Evidence) -> Recording:
    return evidence.again("with a wait after each call", every_call=True)


class DeadlockBench(hang.HangBench):
    last_line = LastLine.REPEAT

    def start(self) -> Start:
        assert self.recording.step is not None
        if not any(event.in_a_callback for event in _waited(self.evidence).events(Compiled)):
            raise Declined("none of its callbacks was seen to compute with JAX")
        guilty = self.read(self.recording, self.recording.step.computation)
        whole = filled(flattened(self.printable(guilty)), ONES)
        self.hold_to(WAITING)
        if start := self.accepted(changed(whole, {e.id: {"computes": True} for e in whole.walk(*CALLBACKS)})):
            return Start(guilty, start)
        raise Declined("its computation does not hang with other code in its callbacks")


DEADLOCK = replace(
    hang.HANG_IN_HASTE,
    recognise=recognise,
    bench=DeadlockBench,
    source=hang.HANG.source,
    may_be_the_compilers=False,
    passing_is_telling=False,
)
