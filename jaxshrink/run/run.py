"""What the routes of one run share."""

import threading
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import Any, TypeVar

from jaxshrink.emit import JaxApi
from jaxshrink.failure import Failure
from jaxshrink.inputs import Script
from jaxshrink.observe import Observer
from jaxshrink.oracle import Oracle, Outcome, Runner, SameFailure, Source
from jaxshrink.report import OutputFolder, Place, Result, Status, count_tokens, report_markdown, scrubbed
from jaxshrink.run.clock import Clock
from jaxshrink.run.options import Options
from jaxshrink.run.progress import Progress
from jaxshrink.run.repro import Repro, sentence
from jaxshrink.search import Ledger, Search

T = TypeVar("T")
# A checkpoint costs a plain run, so one is made only after this many times as long, and the floor.
CHECKPOINT_RATIO, CHECKPOINT_FLOOR_SECONDS = 8, 8.0
FURTHEST_BACK = 8  # offers


@dataclass
class Confirmed:
    repro: Repro
    file: Source
    outcome: Outcome


@dataclass
class Run:
    options: Options
    script: Script | None  # None with -m
    runner: Runner
    reference: Runner | None
    observer: Observer
    folder: OutputFolder
    clock: Clock
    progress: Progress
    result: Result  # what is known so far; `record` adds to it
    ledger: Ledger = field(default_factory=Ledger)
    release: JaxApi = field(init=False)  # set once a worker has described it
    oracle: Oracle = field(init=False)  # set once the failure is known
    earlier_origins: list[Place] | None = None  # of a run that this one resumes
    stablehlo: str | None = None
    confirmed: Confirmed | None = None
    _offered: Callable[[], Repro] | None = None
    _earlier: list[Callable[[], Repro]] = field(default_factory=list)  # the offers since the last confirmed
    _left: str = ""
    _next_checkpoint: float = 0.0
    _confirming: threading.Lock = field(default_factory=threading.Lock)

    def record(self, **fields: Any) -> None:
        self.result = replace(self.result, **fields)

    def note(self, line: str) -> None:
        """Tell the user something, now and in the result."""
        if line not in self.result.notes:
            self.record(notes=[*self.result.notes, line])
            self.progress.say(line)

    def doing(self, activity: str) -> None:
        self.ledger.begin(activity)
        self.show_progress()

    def show_progress(self) -> None:
        self.progress.update(self.ledger.current, self._left, self.checks)

    def count_check(self) -> None:
        self.ledger.count_check()
        self.show_progress()

    @property
    def checks(self) -> int:
        return sum(stats.checks for stats in list(self.ledger.stats.values()))

    def search(
        self,
        start: T,
        *,
        key: Callable[[T], Any],
        fails: Callable[[T], T | None],
        repro: Callable[[T], Repro],
        left: Callable[[T], str],
        settle: Callable[[T], T | None] = lambda candidate: candidate,
    ) -> Search[T]:
        """A search from a candidate that fails, whose best so far is offered as the result.

        `left` says for the progress line how large a candidate is.
        """

        def offer(best: T) -> None:
            self._left = left(best)
            self.offer(lambda: repro(best))

        def fails_after_checkpoint(candidate: T) -> T | None:
            self._checkpoint()
            return fails(candidate)

        offer(start)
        jobs = 1 if self.result.kind == "hang" else self.runner.jobs  # two at once would both be slow
        return Search(
            start,
            key=key,
            fails=fails_after_checkpoint,
            settle=settle,
            on_better=offer,
            jobs=jobs,
            ledger=self.ledger,
        )

    def offer(self, repro: Callable[[], Repro]) -> None:
        """Name the best candidate so far. It is built, confirmed and saved from time to time."""
        self._offered = repro
        self._earlier = [*self._earlier[-FURTHEST_BACK:], repro]
        self._next_checkpoint = self._next_checkpoint or time.monotonic() + self._checkpoint_interval(0)
        self.show_progress()

    def confirm_offer(self) -> bool:
        """Run the last offer plainly, and save it if it fails the same way."""
        with self._confirming:
            offered = self._offered
            if offered is None:
                return False
            repro, started = offered(), time.monotonic()
            if self.confirmed and self.confirmed.repro.source == repro.source:
                return True
            if self.options.private and repro.real_values:
                return False
            file = repro.file(self.result.environment, self._sentence(self._failure_to_show(repro)))
            outcome = self.oracle.confirm(file)
            self._next_checkpoint = time.monotonic() + self._checkpoint_interval(time.monotonic() - started)
            if outcome:
                self.confirmed, self._earlier = Confirmed(repro, file, outcome), [offered]
                self.save("running", "The run is still going, or was killed. Continue it with --resume.")
            return outcome is not None

    def doubt_the_oracle(self) -> bool:
        """The last offer failed in a worker but not plainly. Say whether another search can do better."""
        repro = self._offered() if self._offered else None
        if repro is None or (self.options.private and repro.real_values) or self.result.kind == "hang":
            return False
        return self.oracle.turns_out_flaky(repro.source) or self.oracle.isolate()

    def fall_back(self) -> bool:
        """The last offer does not fail plainly. Confirm one from before it, in growing steps back."""
        earlier, self._earlier = self._earlier, []
        self.record(what_matters=[])
        self.stablehlo = None
        for steps in (steps for steps in (1, 2, 4, FURTHEST_BACK) if steps < len(earlier)):
            self._offered = earlier[-1 - steps]
            if self.confirm_offer():
                return True
        return False

    def save(self, status: Status, message: str) -> Result:
        """Write the result, with the last confirmed repro."""
        result = self._result(status, message)
        files = {"result.json": result.to_json().encode()}
        if self.confirmed:
            file, failure = self.confirmed.file, self.confirmed.outcome.failure
            error = ": ".join(filter(None, [failure.error, failure.message])) if failure else ""
            said = self._sentence(self._failure_to_show(self.confirmed.repro))
            report = report_markdown(result, said, error, self.stablehlo)
            # result.json marks the folder as ours, and a repro never comes before its data.
            files |= {**file.files, "repro.py": file.text.encode(), "report.md": report.encode()}
        self.folder.save(files)
        return result

    def _result(self, status: Status, message: str) -> Result:
        self.ledger.begin(self.ledger.current)
        stats = {
            name: {**asdict(s), "seconds": round(s.seconds, 2)} for name, s in list(self.ledger.stats.items())
        }
        faults = [f"A pass was skipped after a fault of jaxshrink's own: {f}" for f in self.ledger.faults]
        result = replace(
            self.result,
            status=status,
            message=message,
            checks=self.checks,
            seconds=round(self.clock.elapsed, 1),
            out_of_time=self.clock.ran_out,
            stats=stats,
            notes=[*self.result.notes, *faults],
        )
        if self.options.private and result.failure:  # the program's own message may quote its source
            shown = self.confirmed and self.confirmed.outcome.failure
            result = replace(
                result, failure=replace(result.failure, message=scrubbed(shown.message) if shown else "")
            )
        if not self.confirmed:
            return result
        repro, file, criterion = self.confirmed.repro, self.confirmed.file, self.oracle.criterion
        others = list(criterion.others.values()) if isinstance(criterion, SameFailure) else []
        return replace(
            result,
            repro=file.text,
            route=repro.route,
            rate=self.oracle.rate,
            after=replace(repro.size, tokens=count_tokens(file.text)),
            primitives=repro.primitives,
            real_values=repro.real_values,
            origins=[] if self.options.private else self._origins(repro),
            other_failures=[failure.summary[:300] for failure in others if repro.route == "graph"],
            files=list(file.files),
        )

    def _origins(self, repro: Repro) -> list[Place]:
        if self.earlier_origins is None:
            return repro.origins
        return [place for place in self.earlier_origins if place.operation in repro.primitives]

    def _failure_to_show(self, repro: Repro) -> Failure:
        """The failure in the repro's own words, which hold none of the program's names or sizes."""
        assert self.result.failure is not None
        outcome = self.oracle.known_outcome(repro.source)
        own = outcome.failure if outcome else None
        return replace(self.result.failure, message=own.message if own else "")

    def _sentence(self, failure: Failure) -> str:
        return sentence(failure, self.result.environment.platform, self.options.hang_after)

    def _checkpoint_interval(self, cost: float) -> float:
        return max(CHECKPOINT_FLOOR_SECONDS, CHECKPOINT_RATIO * max(cost, self.options.hang_after or 0))

    def _checkpoint(self) -> None:
        if time.monotonic() > self._next_checkpoint and not self._confirming.locked():
            self.confirm_offer()
