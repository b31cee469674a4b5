"""What the diagnosers share: the user's source, further runs of it, and a way to tell what they find."""

import ast
import re
from functools import cached_property
from typing import Any

from jaxshrink.execute.session import Finding, Run
from jaxshrink.explain.diagnosis.trail import Span, Step, Trail
from jaxshrink.jaxpr.program import Frame, Origin
from jaxshrink.probe import protocol
from jaxshrink.recording import Evidence, Recording
from jaxshrink.recording.inputs import read_text
from jaxshrink.report import STATEMENT, Place
from jaxshrink.symptoms.bench.places import place_of

# Once it is mended, a program may go on for hours. A later run gets this many times as long as the first.
PATIENCE, LEAST_SECONDS = 3, 15
LONGEST_QUOTE = 60


class Inquiry:
    def __init__(self, evidence: Evidence) -> None:
        self.evidence, self.session, self.recording = evidence, evidence.session, evidence.recording
        self.failure = self.recording.failure
        self.seconds = max(PATIENCE * self.recording.ending.seconds, LEAST_SECONDS)

    def refuses(self, pattern: str) -> bool:
        """Whether JAX or a library refused what it was given, in such words. A rule's error is its own."""
        failure = self.failure
        if failure is None or failure.kind != "trace-error" or failure.rule:
            return False
        return re.search(pattern, f"{failure.error}: {failure.message}", re.IGNORECASE) is not None

    @property
    def doubts_a_result(self) -> bool:
        return self.failure is not None and self.failure.is_a_verdict

    def again(self, why: str, **watch: Any) -> Recording | None:
        """None if it takes too long."""
        with self.session.clock.budget(self.seconds):
            return self.evidence.again(why, **watch)
        self.session.clock.tick()  # it may have been the whole run's time that ran out
        return None

    @cached_property
    def trail(self) -> Trail | None:
        """Of a run that failed as the first did. A child's source is not followed."""
        if self.failure is None or self.recording.last(protocol.ChildStarted):
            return None
        run = self.again("to follow its arrays back from the error", trail="failure")
        event = (
            run.last(protocol.Trail) if run and run.failure and self.failure.same_as(run.failure) else None
        )
        return Trail(event) if event else None

    @cached_property
    def failing(self) -> Step | None:
        """The expression that raised. None if a statement did, such as an `if`."""
        end = self.recording.last(protocol.ProgramFailed)
        if not (end and end.stack and self.trail and self.trail.ends):
            return None
        (file, line, *_), (step,) = end.stack[-1], self.trail.ends
        return step if step.span.file == file and step.span.line <= line <= step.span.end_line else None

    def source(self, file: str) -> str:
        path = self.evidence.subject.path(file).resolve()
        return self.evidence.patches.get(str(path)) or read_text(path)

    def nodes(self, file: str) -> list[ast.AST]:
        return list(ast.walk(ast.parse(self.source(file))))

    def text(self, span: Span) -> str:
        lines = self.source(span.file).encode().split(b"\n")[span.line - 1 : span.end_line]
        lines[-1] = lines[-1][: span.end_column]
        return b"\n".join(lines)[span.column :].decode()

    def quoted(self, span: Span) -> str:
        text = " ".join(self.text(span).split())
        return f"`{text}`" if len(text) <= LONGEST_QUOTE else f"`{text[: LONGEST_QUOTE - 3]}...`"

    def place(self, span: Span | Frame) -> Place:
        return place_of(self.evidence.subject, STATEMENT, Origin(Frame(span.file, span.line, "")))

    def at(self, span: Span) -> str:
        return self.quoted(span) + self.place(span).on_line

    def found(self, sentence: str, *guilty: Span | Frame, runs: tuple[Run, ...] = ()) -> None:
        """The `guilty` lines come first among the origins."""
        self.evidence.suspects += tuple(map(self.place, guilty))
        self.session.log.found(Finding("cause", sentence, (self.evidence.first.run, *runs)))

    def blames_the_user(self, why: str, *runs: Run, is_certain: bool = False) -> None:
        """Where the program is said to be right elsewhere, a mend may only go round a bug."""
        if is_certain or not self.session.reference:
            runs = (self.evidence.first.run, *runs)
            self.session.log.found(Finding("blame", f"Your code: {why}.", runs, blames="user"))
