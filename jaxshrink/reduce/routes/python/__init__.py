"""Reduce the program's Python source."""

from jaxshrink.errors import Declined
from jaxshrink.execute.machines import NO_MEANS
from jaxshrink.execute.session import Session
from jaxshrink.probe.protocol import MOST_FILES, FileUsed
from jaxshrink.recording.inputs import syntax_error
from jaxshrink.recording.stored_evidence import StoredEvidence, what_is_lacking
from jaxshrink.reduce import Checkpoints, Repro
from jaxshrink.symptoms import Diagnosis


def reduce(session: Session, diagnosis: Diagnosis, checkpoints: Checkpoints) -> Repro | Declined:
    if isinstance(diagnosis.evidence, StoredEvidence):
        return Declined(what_is_lacking(diagnosis.recording))
    if not diagnosis.evidence.can_run_again:
        session.log.note(NO_MEANS, shareable=True)
        return Declined("its source cannot be reduced without running it")
    if session.options.private:
        return Declined("--private forbids a repro made of its source")
    if diagnosis.symptom.source is None:
        return Declined()
    if (script := diagnosis.evidence.subject.script) and syntax_error(script.text):
        return Declined("its syntax is too new for jaxshrink's Python; install jaxshrink with the program's")
    if len(diagnosis.recording.events(FileUsed)) >= MOST_FILES:
        session.log.note(
            f"The program uses over {MOST_FILES:,} files. Later runs and the repro may lack some."
        )
    session.machine.warm_up(session.machine.jobs)
    from jaxshrink.reduce.routes.python.reduction import Reduction  # libcst is slow to import

    try:
        return Reduction(session, diagnosis, diagnosis.symptom.source).run(checkpoints)
    except Declined as reason:
        return reason
