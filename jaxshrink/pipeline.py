"""A whole run: record, diagnose, reduce and confirm, explain, report."""

import contextlib
from collections.abc import Iterator

from jaxshrink.errors import JaxshrinkError, Stop
from jaxshrink.explain import explain
from jaxshrink.recording import DidNotFail, Evidence, Subject, read_script
from jaxshrink.report import OutputFolder, Result
from jaxshrink.routes import reduce
from jaxshrink.run import Checkpoints, Outputs
from jaxshrink.run.resume import starting_point
from jaxshrink.session import Clock, Log, Options, Progress
from jaxshrink.session.start import started
from jaxshrink.symptoms import diagnose


def shrink(options: Options, progress: Progress) -> Result:
    clock, script = Clock(options.max_time), read_script(options)
    with (
        _explaining_system_errors(),
        clock.catching_signals(),
        OutputFolder(options.out, options.resume) as folder,
        started(options, script, clock, Log(progress, options.private)) as session,
    ):
        subject, known = starting_point(session, Subject.of(session, script), folder)
        outputs = Outputs(session, folder, known)
        checkpoints = Checkpoints(session, outputs.confirmed)
        try:
            evidence = Evidence(session, subject)
            reduce(session, diagnose(evidence), checkpoints, outputs)
            if checkpoints.confirmed and options.explain:
                for findings in explain(session, checkpoints.confirmed.repro):
                    outputs.explained(findings)
        except DidNotFail as error:
            return outputs.not_reproduced(str(error))
        except Stop:
            checkpoints.confirm_in_haste()
        return outputs.finish()


@contextlib.contextmanager
def _explaining_system_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        where = f" ({error.filename})" if error.filename else ""
        raise JaxshrinkError(
            f"Cannot go on: {error.strerror}{where}. Any repro.py written so far stays."
        ) from None
