"""One run of a report's code in one environment."""

import re
from dataclasses import dataclass

from jaxshrink.execute.environments import without_header, write_header
from jaxshrink.execute.failure import Failure, from_output, raised
from jaxshrink.triage.launcher import Files, RunEnd
from jaxshrink.triage.packages import LIBRARIES
from jaxshrink.triage.reported_environment import BuiltEnvironment
from jaxshrink.triage.reports import ReportedCode

SCRIPT = "recovered.py"
LOG_KEPT = 100_000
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
        return self.failure is not None and needs_another_release(self.failure, self.program)

    @property
    def passes(self) -> bool:
        return self.ending.status == 0 and not self.ending.limit

    @property
    def jax(self) -> str | None:
        return self.built.header.pin("jax")

    @property
    def script(self) -> Files:
        return script_of(self.program, self.built)

    @property
    def log(self) -> Files:
        return {"log.txt": self.ending.output[-LOG_KEPT:].encode()}


def script_of(program: ReportedCode, built: BuiltEnvironment) -> Files:
    return {SCRIPT: (write_header(built.header) + without_header(program.code)).encode()}


def needs_another_release(failure: Failure, program: ReportedCode) -> bool:
    keyword = re.search(r"unexpected keyword argument '(\w+)'", failure.summary)
    if keyword and keyword[1] not in program.code and not program.packages & LIBRARIES:
        return False  # JAX has passed it to itself
    return bool(_OTHER_API.search(failure.summary))
