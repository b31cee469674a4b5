"""Read a failure from how a process ended and what it printed."""

import re
import signal

from jaxshrink.execute.failure.record import Failure, Phase, raised

MESSAGE_KEPT = 20_000
_LAST_WORDS = re.compile(
    r"^.*(?:Check failed|LLVM ERROR|libc\+\+abi|what\(\):|Assertion .* failed|UNREACHABLE executed"
    r"|failed assertion|: error: |panicked at|double free|corrupted |(?:free|alloc|_chunk)\(\): ).*"
    r"|^(?:F\d{4} |[\d-]+ [\d:.]+ F ).*",
    re.MULTILINE,
)
_FINAL_EXCEPTION = re.compile(r"^(?:[\w<>]+\.)*(\w+)(?:: |:?$)", re.MULTILINE)
_JAX_FOOTER = re.compile(r"\n-+\nFor simplicity, JAX has removed.*", re.DOTALL)


def crashed(phase: Phase | None, number: int, output: str) -> Failure:
    """The failure of a process that signal `number` ended. Its message is the fatal line, if any."""
    words = _LAST_WORDS.search(output)
    message = output[words.start() :][:4000].strip() if words else ""
    name = signal.Signals(number).name if number in list(signal.Signals) else f"SIG{number}"
    return Failure("crash", phase, name, message)


def from_output(status: int, output: str) -> Failure | None:
    """The failure of a plain Python process, given its exit status and the end of its stderr."""
    if status == 0:
        return None
    if status < 0:
        return crashed(None, -status, output)
    return next(iter(exceptions_in(output)), Failure("exit", None, f"exit status {status}"))


def exceptions_in(output: str) -> list[Failure]:
    """The exception of each traceback, the last one first. A message may quote a traceback itself."""
    found = []
    for header in re.finditer(r"^Traceback \(most recent call last\):\n", output, re.MULTILINE):
        if exception := _FINAL_EXCEPTION.search(output, header.end()):
            message = _JAX_FOOTER.sub("", output[exception.end() : exception.end() + MESSAGE_KEPT]).strip()
            found.append(raised(None, exception[1], message))
    return found[::-1]
