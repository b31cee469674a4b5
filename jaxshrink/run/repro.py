"""A candidate that a route offers as the result, and the file that it becomes."""

from dataclasses import dataclass, field, replace

from jaxshrink.emit import formatted
from jaxshrink.environments import Header, write_header
from jaxshrink.failure import Failure
from jaxshrink.oracle import Source
from jaxshrink.report import Environment, Place, Route, Size, scrubbed

LONGEST_SUMMARY = 160


@dataclass(frozen=True)
class Repro:
    source: Source  # without the header
    route: Route
    size: Size
    requirements: tuple[str, ...] = ()  # pins of the packages that it imports besides JAX's own
    primitives: list[str] = field(default_factory=list)
    origins: list[Place] = field(default_factory=list)
    real_values: bool = True

    def file(self, environment: Environment, sentence: str) -> Source:
        """The file that the user gets."""
        pins = [f"{name}=={version}" for name, version in environment.packages.items()]
        minor = ".".join(environment.python.split(".")[:2])
        header = write_header(Header(f"=={minor}.*", tuple(dict.fromkeys([*pins, *self.requirements]))))
        # Python takes "coding:" in a comment for the file's encoding only on the first two lines.
        return replace(self.source, text=f"{header}# {sentence}\n{formatted(self.source.text)}")


def sentence(failure: Failure, platform: str | None, hang_after: float | None) -> str:
    """How the repro fails, in one line that is safe in a comment."""
    where = f" on {platform}" if platform else ""
    summary = "".join(c if c.isprintable() else " " for c in scrubbed(failure.summary))
    summary = summary if len(summary) <= LONGEST_SUMMARY else summary[: LONGEST_SUMMARY - 3] + "..."
    match failure.kind:
        case "hang":
            return f"Takes more than {hang_after:g} s to {failure.phase}{where}."
        case "wrong-result":
            return f"Gives a wrong result{where}."
        case "nan":
            return "Makes a NaN from operands that are not NaN."
        case "check":
            return "Passes the interestingness test."
    if failure.error.startswith("SIG"):
        return f"Crashes{where} with {summary}{'.' * (summary == failure.error)}"
    return f"Fails{where} with {summary}"
