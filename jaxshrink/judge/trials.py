"""The runs that the judge asks for: their cache, their time limits, and failures that come by luck."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from jaxshrink.execute.failure import Phase
from jaxshrink.execute.machines import Isolation, Machine, Outcome, Source
from jaxshrink.judge.contract import Candidate, Control
from jaxshrink.judge.criterion import SameFailure

# A candidate may take this many times as long as the last one that failed, but at least the floor.
PATIENCE, FLOOR_SECONDS = 5, 8.0
STARTUP_SECONDS = 60.0
# A flaky failure is looked for until a true one would be missed less often than this.
MISS_IN_SEARCH, MISS_IN_CONFIRMATION = 0.05, 0.001
STEADY_AFTER = 3  # repeats that all fail
HITS_FOR_A_RATE, MOST_TRIALS = 6, 100
CHEAP_SECONDS = 0.1  # the repeats wait for a candidate that fails this quickly, or for the end of the search


@dataclass
class Trials:
    machine: Machine
    criterion: SameFailure
    seconds: float  # the time limit of the next check
    may_be_flaky: bool = False
    on_check: Callable[[], None] = lambda: None
    floor_seconds: float = FLOOR_SECONDS
    tally: tuple[int, int] | None = None  # failures and runs of one source, once a failure is flaky
    _cache: dict[bytes, Outcome | None] = field(default_factory=dict)
    _passed: dict[tuple[bytes, Control], bool] = field(default_factory=dict)
    _tries: dict[bytes, tuple[str, ...]] = field(default_factory=dict)
    _probed: bool = False
    _has_skipped_optimizing: bool = False
    _needs_optimizing: bool = False

    @property
    def rate(self) -> float | None:
        """How often the failure shows, if not every time."""
        return self.tally and self.tally[0] / self.tally[1]

    @property
    def runs_to_be_sure(self) -> int:
        """How often a source must pass before the failure can be said to be gone."""
        return self._runs(MISS_IN_CONFIRMATION)

    def failing_run(self, source: Source, last_phase: Phase | None = None) -> Outcome | None:
        """The outcome of a run that shows the failure, or None if the source does not."""
        self.machine.tick()
        if source.digest not in self._cache:
            outcome = self._repeat(lambda: self._check(source, last_phase), self._runs(MISS_IN_SEARCH))
            self._cache[source.digest] = outcome
            if outcome:
                self._note_tries(source, outcome)
                self.seconds = max(self.floor_seconds, PATIENCE * outcome.seconds)
                if not self._probed and outcome.seconds < CHEAP_SECONDS:
                    self.turns_out_flaky(source)
        return self._cache[source.digest]

    def passes(self, candidate: Candidate, control: Control, seconds: float | None = None) -> bool:
        source, seconds = candidate.source, seconds or self.seconds
        if (source.digest, control) not in self._passed:
            self.on_check()
            if control.machine:
                outcome = control.machine.check(source, seconds + STARTUP_SECONDS)
            else:
                outcome = self.machine.check(
                    source, seconds, last_phase=candidate.last_phase, control=control.name
                )
            self._note_tries(source, outcome)
            self._passed[source.digest, control] = outcome.passed
        return self._passed[source.digest, control]

    def tries_of(self, source: Source) -> tuple[str, ...]:
        """What it has tried beyond its walls, when it failed and under its controls."""
        return self._tries.get(source.digest, ())

    def allow_at_least(self, seconds: float) -> None:
        self.floor_seconds = max(self.floor_seconds, seconds)

    def known_outcome(self, source: Source) -> Outcome | None:
        return self._cache.get(source.digest)

    def plain_run(self, source: Source) -> Outcome | None:
        """Like `failing_run`, with plain `python repro.py` in a new process and an empty folder."""

        def run() -> Outcome | None:
            self.on_check()
            return self.criterion.confirm(self.machine, source, self.seconds + STARTUP_SECONDS)

        return self._repeat(run, self._runs(MISS_IN_CONFIRMATION))

    def establish(self, source: Source, attempts: int = 1) -> bool:
        """Find out how a source that ought to fail can be made to: by repeating, or by isolating it."""
        if self.failing_run(source):
            return True
        if self.may_be_flaky and self._repeat(lambda: self._check(source, None), attempts - 1):
            self._estimate_rate(source, 1, attempts)
            return True
        if not self.plain_run(source):
            if not self.criterion.allow_for_variation(lambda: self.plain_run(source)):
                return False
            self._cache.clear()
            return self.establish(source, attempts)
        while self._optimize_again() or self.isolate():
            if self.failing_run(source):
                return True
        return False

    def turns_out_flaky(self, source: Source) -> bool:
        """Repeat a source that has failed. If it passes once, verdicts of "passes" were not to be trusted."""
        self._probed = True
        if self.tally or not self.may_be_flaky:
            return False
        with ThreadPoolExecutor(self.machine.jobs) as pool:
            hits = sum(pool.map(lambda _: self._fails_again(source), range(STEADY_AFTER)))
        if hits < STEADY_AFTER:
            self._estimate_rate(source, hits + 1, STEADY_AFTER + 1)
        return hits < STEADY_AFTER

    def was_flaky_all_along(self, source: Source, twice: bool) -> bool:
        """For the end of a search: make the repeats if none have been made, and a second set if asked to."""
        sets = (not self._probed) + twice
        return any(self.turns_out_flaky(source) for _ in range(sets))

    def skip_optimizing_operations(self) -> None:
        """Leave small operations outside `jit` unoptimized from now on, for a failure that is JAX's alone."""
        if self.machine.starts_processes and not self._needs_optimizing:
            self.machine.unoptimized, self._has_skipped_optimizing = "small operations", True

    def skip_optimizing(self, failing: Candidate) -> None:
        """Leave all machine code unoptimized from now on, if the candidate still fails so."""
        if self.machine.starts_processes and not (self.tally or self._needs_optimizing):
            before, self.machine.unoptimized = self.machine.unoptimized, "all"
            if self._check(failing.source, failing.last_phase):
                self._has_skipped_optimizing = True
            else:
                self.machine.unoptimized = before

    def take_more_care(self, unconfirmed: Source) -> bool:
        """For a result that does not fail plainly. False if nothing is left to try."""
        return self._optimize_again() or self.turns_out_flaky(unconfirmed) or self.isolate()

    def _optimize_again(self) -> bool:
        """Forget all verdicts, and optimize for good. False if no optimizing was skipped."""
        if not self._has_skipped_optimizing:
            return False
        self._has_skipped_optimizing, self._needs_optimizing = False, True
        self.machine.unoptimized = "nothing"
        self._forget()
        return True

    def isolate(self) -> bool:
        """Forget all verdicts, and share less between checks. False if nothing is shared as it is."""
        if self.machine.isolation == Isolation.FRESH:
            return False
        self.machine.isolation = Isolation(self.machine.isolation + 1)
        self._forget()
        return True

    def _forget(self) -> None:
        self.machine.restart_workers()
        self._cache.clear()
        self._passed.clear()

    def _estimate_rate(self, source: Source, hits: int, runs: int) -> None:
        # JAX would not compile the same function twice in one process.
        self.machine.isolation = max(self.machine.isolation, Isolation.FORK)
        while hits < HITS_FOR_A_RATE and runs < MOST_TRIALS:
            hits, runs = hits + self._fails_again(source), runs + 1
        self.tally = hits, runs
        self._cache = {digest: outcome for digest, outcome in self._cache.items() if outcome}
        self._cache.setdefault(source.digest, Outcome())

    def _runs(self, miss: float) -> int:
        rate = self.rate
        return 1 if rate is None else math.ceil(math.log(miss) / math.log(1 - min(rate, 0.9)))

    def _repeat(self, run: Callable[[], Outcome | None], times: int) -> Outcome | None:
        return next(filter(None, (run() for _ in range(times))), None)

    def _check(self, source: Source, last_phase: Phase | None) -> Outcome | None:
        self.on_check()
        return self.criterion.check(self.machine, source, self.seconds, last_phase)

    def _fails_again(self, source: Source) -> bool:
        """With time to spare, so that a run on a busy machine does not count as one that passed by luck."""
        self.on_check()
        return bool(self.criterion.check(self.machine, source, self.seconds + STARTUP_SECONDS, None))

    def _note_tries(self, source: Source, outcome: Outcome) -> None:
        if outcome.tries:
            self._tries[source.digest] = (*self.tries_of(source), *outcome.tries)
