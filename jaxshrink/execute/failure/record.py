"""A failure's identity, as a small record."""

import hashlib
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from jaxshrink.execute.failure.fingerprint import fingerprint, fingerprints_so_far, headline

# "trace" is everything outside the three steps that JAX takes with a finished computation.
Phase = Literal["trace", "lower", "compile", "run"]
Kind = str  # docs/kinds.md lists them

ERROR_KINDS: dict[Phase, Kind] = {
    "trace": "trace-error",
    "lower": "lowering-error",
    "compile": "compile-error",
    "run": "runtime-error",
}
BACKEND_ERRORS = ("XlaRuntimeError", "JaxRuntimeError")  # one class, renamed in jax 0.4.34
OUT_OF_MEMORY = re.compile(r"RESOURCE_EXHAUSTED|Out of memory")
# The file that raised, in the two ways in which releases of jaxlib quote a callback's stack.
_IN_CALLBACK = re.compile(r'(?s:CpuCallback error.*?)(?:\nAt:\n +(.+)\(\d+\)|\n +File "(.+)".*\n(?! ))')


@dataclass(frozen=True)
class Failure:
    kind: Kind
    phase: Phase | None  # None: read from a process's output, which does not tell
    error: str  # the exception's class or the signal
    message: str = ""
    origin: str = ""  # "module:function" that raised
    rule: str = ""  # of a transformation, that was under way, such as "transpose of mul"
    digest: str = ""  # of the first message's fingerprint, where a recording has cut or withheld that
    statement: str = ""  # the line of JAX's that raised with no message; a function may have several

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.message)

    @property
    def summary(self) -> str:
        """The failure in one line."""
        return ": ".join(filter(None, [self.error, headline(self.message)]))

    @property
    def is_from_backend(self) -> bool:
        return self.error in BACKEND_ERRORS or self.error.startswith("SIG")

    @property
    def is_a_verdict(self) -> bool:
        """Whether the program itself has decided to end."""
        return self.kind in ("assertion", "exit")

    @property
    def from_own_callback(self) -> bool:
        """Whether Python code other than JAX's raised it, while a computation had called back."""
        found = _IN_CALLBACK.search(self.message)
        return found is not None and "jax/_src/" not in (found[1] or found[2])

    def same_place(self, other: "Failure") -> bool:
        """Whether both are the same exception or signal from the same place, as far as both know."""
        if self.error in BACKEND_ERRORS:  # its Python frame is only where the result was waited for
            same_error = other.error in BACKEND_ERRORS
        else:
            same_origin = (self.origin, self.rule) == (other.origin, other.rule) or not (
                self.origin and other.origin
            )
            same_error = self.error == other.error and same_origin
        return same_error and (self.phase == other.phase or None in (self.phase, other.phase))

    def same_as(self, other: "Failure", match: str | None = None) -> bool:
        """Whether `other` is this failure. The user's `match` takes the fingerprint's place."""
        if not self.same_place(other):
            return False
        if self.statement and other.statement and self.statement != other.statement:
            return False
        if match:
            return other.matches(match)
        if self.digest and self.digest in map(_hashed, fingerprints_so_far(other.message)):
            return True
        return self.fingerprint == other.fingerprint and bool(self.message or not self.digest)

    def matches(self, pattern: str) -> bool:
        return re.search(pattern, f"{self.error}: {self.message}") is not None


def digest_of(message: str) -> str:
    return _hashed(fingerprint(message))


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def raised(
    phase: Phase | None, error: str, message: str, origin: str = "", rule: str = "", statement: str = ""
) -> Failure:
    """The failure that an exception of class `error` stands for."""
    kind = ERROR_KINDS[phase or "trace"]
    if error in BACKEND_ERRORS and OUT_OF_MEMORY.search(message):
        kind = "out-of-memory"
    elif error == "AssertionError" and kind == "trace-error" and not origin.startswith(("jax.", "jaxlib.")):
        kind = "assertion"
    return Failure(kind, phase, error, message, origin, rule, statement=statement)
