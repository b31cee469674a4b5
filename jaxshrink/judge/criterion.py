"""How to tell that a source shows the failure."""

import logging
import math
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from jaxshrink.execute.failure import Failure, Phase, exceptions_in, fingerprint
from jaxshrink.execute.machines import Machine, Outcome, Source

MOST_OTHERS = 20
SHORTEST_START = 16  # characters, without a status code or numbers
logger = logging.getLogger(__name__)


@dataclass
class SameFailure:
    """Runs the source, and compares its failure with the program's."""

    target: Failure
    match: str | None = None
    replacement: Failure | None = None  # the exception that the program put in the target's place
    others: dict[tuple[str, str], Failure] = field(default_factory=dict)  # met on the way
    real_names: dict[str, str] = field(default_factory=dict)  # of what candidates call by a made-up name
    execution_seconds: float = math.inf  # the search waits no longer for one computation
    _latest: Failure | None = None  # of a plain run

    def check(
        self, machine: Machine, source: Source, seconds: float, last_phase: Phase | None
    ) -> Outcome | None:
        outcome = machine.check(source, seconds, last_phase=last_phase)
        failure = outcome.failure
        if failure and self.is_target(failure):
            return outcome
        logger.debug(
            "A candidate ends in %s", failure.summary[:200] if failure else outcome.limit or "no failure"
        )
        if failure and failure.phase != "trace" and len(self.others) < MOST_OTHERS:
            self.others.setdefault((failure.error, failure.fingerprint), failure)
        return None

    def confirm(self, machine: Machine, source: Source, seconds: float) -> Outcome | None:
        outcome = machine.run_plainly(source, seconds)
        self._latest = outcome.failure
        if outcome.failure is None:
            return None
        # A library may have replaced the exception, and then its traceback is further up.
        for failure in [outcome.failure, *exceptions_in(outcome.output)]:
            if self.is_target(failure):
                return replace(outcome, failure=failure)
        # With `from None` it is not, and only the check in a worker has seen it.
        return outcome if self.replacement and self.replacement.same_as(outcome.failure) else None

    def allow_for_variation(self, run_again: Callable[[], object]) -> bool:
        """After a plain run of the original. If each gets its own message, only their common start counts."""
        first = self._latest
        if self.match or not (first and self.target.same_place(first)):
            return False
        run_again()
        if not (self._latest and first.same_place(self._latest)) or first.same_as(self._latest):
            return False
        start = os.path.commonprefix([f.message for f in (self.target, first, self._latest)])  # noqa: RUF071
        self.match = re.escape(start) if len(fingerprint(start)) >= SHORTEST_START else None
        return bool(self.match)

    def is_target(self, failure: Failure) -> bool:
        for made_up, real in self.real_names.items():
            failure = replace(failure, message=failure.message.replace(made_up, real))
        return self.target.same_as(failure, self.match)
