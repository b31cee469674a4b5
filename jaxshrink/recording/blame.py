"""Of all the processes of one run, the one in which the failure began."""

import re
from collections.abc import Iterator
from dataclasses import replace

from jaxshrink.execute.failure import headline
from jaxshrink.probe.protocol import ChildStarted, FileUsed, ModuleRun, ProgramFailed
from jaxshrink.recording.recording import FROM_A_POOL, STOPPED, VANISHED, Recording

# What the other processes of a job say once one of them is gone.
_ECHO = re.compile(
    r"Gloo|[Cc]oordination ?[Ss]ervice|JAX distributed service|heartbeat|Connection (?:closed|reset) by peer"
    r"|remote process exited"
)


def at_fault(parent: Recording) -> Recording:
    if parent.step and not is_cut_off(parent):
        return parent
    children = [child for child in _children(parent) if _explains(child, parent)]
    own = [parent] if parent.step or parent.shows_bad_numbers else []
    return min([*own, *children], key=precedence, default=parent)


def is_cut_off(recording: Recording) -> bool:
    return recording.failure is not None and recording.failure.kind in (VANISHED, STOPPED)


def precedence(recording: Recording) -> tuple[int, float]:
    """Lower for a likelier cause: an error of its own, an end that nobody saw, an echo. Then the earlier."""
    failure, end, step = recording.failure, recording.last(ProgramFailed), recording.step
    is_echo = failure is not None and _ECHO.search(failure.message) is not None
    return 2 if is_echo else int(is_cut_off(recording)), end.time if end else step.started if step else 0.0


def _children(parent: Recording) -> Iterator[Recording]:
    """A pool's worker goes on after an error, so it comes once for each, and once as it ended."""
    for folder in sorted(parent.folder.glob("process-*")):
        child = Recording.read(folder, parent.ending, parent.environment, seen_to_end=False)
        started = child.last(ChildStarted)
        is_worker = started is not None and started.is_worker
        inherited = [*parent.events(ModuleRun), *parent.events(FileUsed)] if is_worker else []
        for position, event in enumerate(child.journal):
            if isinstance(event, ProgramFailed):
                yield replace(child, journal=[*inherited, *child.journal[: position + 1]])
        rest = [event for event in child.journal if not isinstance(event, ProgramFailed)]
        yield replace(child, journal=[*inherited, *rest])


def _explains(child: Recording, parent: Recording) -> bool:
    if child.failure is None:
        return child.shows_bad_numbers
    if parent.failure is None:  # it may have ended its children itself, in the middle of a step
        return not is_cut_off(child)
    end, own = parent.last(ProgramFailed), child.last(ProgramFailed)
    if end and own and (end.error, headline(end.message)) == (own.error, headline(own.message)):
        return True
    if end and FROM_A_POOL & {*end.classes} and own:
        return own.error in end.classes and headline(own.message) in parent.ending.output
    has_given_up = parent.failure.is_a_verdict or parent.failure.kind in ("hang", VANISHED, STOPPED)
    return has_given_up or parent.failed_in_child or (own is not None and own.error in parent.ending.output)
