"""A candidate that a route offers as the result, and the file that it becomes."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from jaxshrink.bench import Bench
from jaxshrink.emit import formatted
from jaxshrink.environments import Header, write_header
from jaxshrink.machines import Outcome, Source
from jaxshrink.program import Program
from jaxshrink.report import Findings, Route, scrubbed
from jaxshrink.symptoms import Diagnosis
from jaxshrink.text import printable

LONGEST_SUMMARY = 160


@dataclass(frozen=True)
class Repro:
    source: Source  # without the header
    diagnosis: Diagnosis
    route: Route
    findings: Findings = field(default_factory=dict)
    requirements: tuple[str, ...] = ()  # pins of the packages that it imports besides JAX's own
    jaxpr: tuple[Bench, Program] | None = None  # what it was printed from
    real_values: bool = True
    verbatim: bool = False  # the user's own text, which is not formatted

    @property
    def file(self) -> Source:
        """The file that the user gets."""
        environment = self.diagnosis.evidence.session.environment
        pins = [f"{name}=={version}" for name, version in environment.packages.items()]
        minor = ".".join(environment.python.split(".")[:2])
        header = write_header(Header(f"=={minor}.*", tuple(dict.fromkeys([*pins, *self.requirements]))))
        text = self.source.text if self.verbatim else formatted(self.source.text)
        # Python takes "coding:" in a comment for the file's encoding only on the first two lines.
        return replace(self.source, text=f"{header}# {self.sentence}\n{text}")

    @property
    def sentence(self) -> str:
        """How it fails, in one line that is safe in a comment, and in its own words, not the program's."""
        diagnosis, outcome = self.diagnosis, self.diagnosis.oracle.known_outcome(self.source)
        own = outcome.failure if outcome else None
        failure = replace(diagnosis.failure, message=own.message if own else "")
        summary = printable(scrubbed(failure.summary))
        if len(summary) > LONGEST_SUMMARY:
            summary = summary[: LONGEST_SUMMARY - 3] + "..."
        text = diagnosis.symptom.sentence.format(
            where=f" on {diagnosis.recording.platform}" if diagnosis.recording.platform else "",
            summary=summary,
            phase=failure.phase,
            options=diagnosis.evidence.session.options,
        )
        quotes_a_message = summary != failure.error and text.endswith(summary)
        return " ".join(text.splitlines()) + ("" if quotes_a_message else ".")


class Confirmed(NamedTuple):
    repro: Repro
    file: Source
    outcome: Outcome  # of its plain run
