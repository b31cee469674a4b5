"""One run of a report's code in one environment."""

import re
from dataclasses import dataclass

from jaxshrink.execute.failure import Failure, from_output, raised
from jaxshrink.triage.launcher import Files, RunEnd
from jaxshrink.triage.packages import LIBRARIES
from jaxshrink.triage.reported_environment import BuiltEnvironment
from jaxshrink.triage.reports import ReportedCode

SCRIPT = "recovered.py"
# What code ends with on a release that it was not written for.
_OTHER_API = re.compile(
    r"unexpected keyword argument|module '.*' has no attribute|required (?:\S+ )?argument"
    r"|positional arguments? but|(?:was|been) removed|is deprecated"
    r"|Unrecognized config option|no longer supported|^(?:Import|ModuleNotFound)Error"
)


@dataclass
class Attempt:
    program: ReportedCode
    built: BuiltEnvironment
    script: Files  # the code, under a header with what was installed
    ending: RunEnd
    notes: list[str]  # what was done to the code, and how its environment differs from the reported one

    @property
    def failure(self) -> Failure | None:
        if self.ending.limit:
            return None
        # Python prints no traceback if it cannot compile the file, as with a `return` outside a function.
        if refusal := re.search(r"\A  File .*\n(?: .*\n)*(\w+Error): (.*)", self.ending.output):
            return raised(None, refusal[1], refusal[2])
        return from_output(self.ending.status, self.ending.output)

    @property
    def needs_another_release(self) -> bool:
        summary = self.failure.summary if self.failure else ""
        keyword = re.search(r"unexpected keyword argument '(\w+)'", summary)
        if keyword and keyword[1] not in self.program.code and not self.program.packages & LIBRARIES:
            return False  # JAX has passed it to itself
        return bool(_OTHER_API.search(summary))

    @property
    def jax(self) -> str | None:
        return self.built.header.pin("jax")
