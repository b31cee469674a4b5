"""Run sources on this interpreter's own backend: in warm workers, or plainly in a new interpreter."""

import contextlib
import enum
import itertools
import math
import queue
import shutil
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from jaxshrink.errors import JaxshrinkError, UsageError
from jaxshrink.execute import processes
from jaxshrink.execute.confinement import Walls
from jaxshrink.execute.failure import Failure, Phase, from_output
from jaxshrink.execute.machines.host import DEVICE_HELD, Host, device_is_held
from jaxshrink.execute.machines.source import Outcome, Source
from jaxshrink.execute.machines.target import Target
from jaxshrink.execute.machines.worker import Worker
from jaxshrink.probe.protocol import Request, Unoptimized

# A TPU stays busy for a moment after the process that held it has ended.
MOST_REFUSALS, RELEASE_SECONDS = 3, 2


class Isolation(enum.IntEnum):
    """What two checks share. Warm state can lie, and then the next stricter one is used."""

    WARM = 0  # a process
    FORK = 1  # the imports of JAX
    FRESH = 2  # nothing


class Machine:
    """Safe for `jobs` threads. `tick` is called while waiting, and may raise to end the wait."""

    starts_processes = True  # so a candidate can set XLA's flags, or have another interpreter

    def __init__(self, host: Host, scratch: Path, jobs: int, tick: Callable[[], None]) -> None:
        self.host, self.scratch, self.tick = host, scratch, tick
        self.isolation = Isolation.WARM
        self.unoptimized: Unoptimized = "nothing"  # in its workers
        self.jobs = jobs
        self.target: Target | None = None  # the absent accelerator that it compiles for
        self._places = jobs  # for workers, in `_idle`
        self._exclusive = False
        self._refusals = 0  # in a row, while no other process of ours had the device
        self._rival: Machine | None = None  # another machine that may want the same device
        self._turns: threading.Lock | None = None  # shared with the rival, once the device has refused one
        self._narrowing = threading.Lock()
        self._numbers = itertools.count()
        self._idle: queue.LifoQueue[Worker | None] = queue.LifoQueue()
        scratch.mkdir(parents=True, exist_ok=True)
        for _ in range(jobs):
            self._idle.put(None)

    def __enter__(self) -> "Machine":
        return self

    def __exit__(self, *_: object) -> None:
        self.restart_workers()

    def restart_workers(self) -> None:
        """End all workers. New ones are started when they are needed."""
        for worker in filter(None, self._idle.queue):
            worker.close()

    def warm_up(self, count: int) -> None:
        """Start fork servers, which import JAX while the caller does something else."""
        workers = [self._idle.get() for _ in range(min(count, self._places))]
        for worker in reversed(workers):
            self._idle.put(worker or self._new_worker(self.host.walls(self.scratch, ours=True)))

    def use_one_process(self) -> None:
        """From now on, keep at most one process on the device. Waits for the checks under way."""
        with self._narrowing:
            workers = [self._idle.get() for _ in range(self._places)]
            for worker in filter(None, workers[1:]):
                worker.close()
            if workers[0]:
                workers[0].retire()
            self.jobs, self._places, self._exclusive = 1, 1, True
            self._idle.put(workers[0])

    def release_device(self) -> None:
        """Let another process have the device, if only one can."""
        self._retire_if_exclusive()
        if self._rival and self._turns:
            self._rival._retire_if_exclusive()

    def share_device_with(self, other: "Machine") -> None:
        """If the device turns out to serve only one process, the two machines take turns on it."""
        self._rival, other._rival = other, self

    def adopt(self, variables: Mapping[str, str]) -> None:
        """Give all that runs from now on these environment variables."""
        if not variables.items() <= self.host.environment.items():
            self.host = replace(self.host, environment={**self.host.environment, **variables})
            self.restart_workers()

    def _retire_if_exclusive(self) -> None:
        if self._exclusive:
            with self._worker() as worker:
                worker.retire()

    def expect(self, failure: Failure, platform: str | None, private: bool) -> None:
        """Hear what the checks will look for. Raises if that failure is only a limit of this machine's."""

    def as_it_runs(self, source: Source) -> Source:
        return replace(source, text=self.host.keeping_own_flags(source.text))

    def unchecked(self) -> list[str]:
        """Why this machine has let computations through without checking them."""
        return []

    def describe(self) -> dict[str, Any]:
        """The versions and the public names of this machine's JAX."""
        with self._worker() as worker:
            outcome = worker.ask(Request("describe"), math.inf)
        if outcome.value is None:
            cause = outcome.output.strip().splitlines()[-1:] or [
                str(outcome.failure and outcome.failure.error)
            ]
            raise UsageError(f"{self.host.python} cannot import JAX: {cause[0]}")
        return dict(outcome.value)

    def check(
        self,
        source: Source,
        seconds: float,
        *,
        last_phase: Phase | None = None,
        hang_after: float | None = None,
        control: str | None = None,
    ) -> Outcome:
        """Run a source in a worker. With `last_phase`, a function named `f` goes no further than that."""
        request = Request("run", last_phase=last_phase, options={"control": control})
        return self._in_worker(request, source, seconds, hang_after)

    def ask(
        self, job: str, source: Source, seconds: float, hang_after: float | None = None, **options: Any
    ) -> Outcome:
        """Have one of the probe's jobs look at a source."""
        options = {"seconds": seconds / 2, "folder": str(self.scratch), **options}
        return self._in_worker(Request(job, options=options), source, seconds, hang_after)

    def _in_worker(
        self, request: Request, source: Source, seconds: float, hang_after: float | None
    ) -> Outcome:
        alone, file = self._is_alone, self.as_it_runs(source)
        with self._turn(), self.folder_with(file) as path, self._worker(source.ours) as worker:
            if worker.startup not in (None, file.startup):
                worker.retire()
            worker.startup = file.startup
            placed = replace(
                request, path=str(path), seeks_a_hang=bool(hang_after), unoptimized=self.unoptimized
            )
            outcome = worker.ask(placed, seconds, hang_after, source.execution_seconds, source.memory)
            if self.isolation > Isolation.WARM or self._refused(outcome):
                worker.retire()
        if self._refused(outcome):
            self._yield_device(alone)
            return self._in_worker(request, source, seconds, hang_after)
        self._refusals = 0
        return outcome

    def run_plainly(self, source: Source, seconds: float) -> Outcome:
        """Run `python repro.py` in a new process and a folder of its own."""
        return self._run_file("repro.py", source, seconds)

    def _run_file(self, name: str, source: Source, seconds: float) -> Outcome:
        alone = self._is_alone
        with self._turn(), self.folder_with(self.as_it_runs(source)) as path:
            self.release_device()
            command: list[str | Path] = [self.host.python, name]
            # The user's code gets no folder but its own, as on the machine of whoever runs the repro.
            walls = self.host.walls(self.scratch if source.ours else path.parent, source.ours)
            ending = self.execute(command, walls, path.parent, seconds)
        outcome = Outcome(None, ending.limit, ending.seconds, output=ending.output, tries=ending.tries)
        if ending.limit or ending.status == -signal.SIGKILL:
            return replace(outcome, limit=ending.limit or "memory")
        outcome = replace(outcome, failure=from_output(ending.status, ending.output))
        if self._refused(outcome):
            self._yield_device(alone)
            return self._run_file(name, source, seconds)
        return outcome

    def execute(
        self, command: Sequence[str | Path], walls: Walls | processes.Free, cwd: Path, seconds: float
    ) -> processes.Ending:
        """A command that runs a source. Alone, it reserves a GPU's memory as the user's `python` would."""
        host = self.host
        env = host.without_flags if self.jobs == 1 else host.for_candidates
        return processes.run(
            command, walls, cwd=cwd, env=env, seconds=seconds, memory=host.memory, watch=self.tick
        )

    @contextlib.contextmanager
    def folder_with(self, source: Source) -> Iterator[Path]:
        """Write the source to a new folder, and yield the path of its `repro.py`."""
        folder = self.scratch / f"check-{next(self._numbers)}"
        folder.mkdir(parents=True)
        try:
            yield source.write(folder)
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def _refused(self, outcome: Outcome) -> bool:
        return outcome.failure is not None and device_is_held(outcome.failure.message)

    def _yield_device(self, was_alone: bool) -> None:
        """A process could not have the device. Unless it was our only one, use just one from now on."""
        if was_alone:
            self._refusals += 1
            if self._refusals > MOST_REFUSALS:
                raise JaxshrinkError(DEVICE_HELD)
            time.sleep(RELEASE_SECONDS)
        if self._rival and self._exclusive:
            self._rival.use_one_process()
            self._turns = self._rival._turns = self._turns or threading.Lock()
        self.use_one_process()

    @property
    def _is_alone(self) -> bool:
        """Whether no other process of ours can be holding the device."""
        return self._exclusive and (self._rival is None or self._turns is not None)

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        if self._rival is None or self._turns is None:
            yield
            return
        with self._turns:
            self._rival._retire_if_exclusive()
            yield

    def _new_worker(self, walls: Walls) -> Worker:
        # macOS's own libraries, and Metal above all, do not work in a process that was forked.
        fork = self.isolation < Isolation.FRESH and sys.platform != "darwin"
        return Worker(self.host, walls, fork, self.tick)

    @contextlib.contextmanager
    def _worker(self, ours: bool = True) -> Iterator[Worker]:
        walls, worker = self.host.walls(self.scratch, ours), self._idle.get()
        try:
            if worker is None or not worker.alive:
                worker = self._new_worker(walls)
            yield worker
        finally:
            if worker and self.isolation == Isolation.FRESH:
                worker.close()
            self._idle.put(worker)
