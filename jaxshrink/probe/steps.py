"""Write each step down before taking it, so that the driver can read it after a crash or during a hang."""

from __future__ import annotations

import contextlib
import json
import os
import queue
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any

WIDTH = 128  # one record, overwritten in place, so the file does not grow with the steps
POLL_SECONDS = 0.005


class Marker:
    def __init__(self, path: str) -> None:
        self._file = os.open(path, os.O_WRONLY | os.O_CREAT)
        self._under_way: list[list[object]] = []  # a callback takes steps inside another, in its own thread
        self._running: list[object] = []  # the earliest call that was dispatched and has not ended
        self._dispatched: queue.SimpleQueue[Any] | None = None
        self._writing = threading.RLock()

    @property
    def is_in_a_step(self) -> bool:
        return bool(self._under_way)

    @property
    def is_following(self) -> bool:
        return bool(self._running or (self._dispatched and not self._dispatched.empty()))

    def clear(self) -> None:
        """A new worker waits for a request first: the driver may still be reading its forerunner's step."""
        self._write()

    def close(self) -> None:
        os.close(self._file)

    @contextlib.contextmanager
    def step(self, phase: str, computation: int, call: int = 0) -> Iterator[None]:
        with self._writing:
            self._under_way.append(step := [phase, computation, call, time.time()])
        self._write()
        try:
            yield
        finally:
            with self._writing:
                self._under_way = [other for other in self._under_way if other is not step]
            self._write()

    def follow(self, computation: int, call: int, results: Sequence[Any]) -> None:
        """For a call that the program does not wait for. A thread of ours does, and the program goes on."""
        if self._dispatched is None:
            self._dispatched = queue.SimpleQueue()
            threading.Thread(target=self._wait_for_each, args=[self._dispatched], daemon=True).start()
        self._dispatched.put((computation, call, results))

    def _wait_for_each(self, dispatched: queue.SimpleQueue[Any]) -> None:
        while True:
            computation, call, results = dispatched.get()
            self._running = ["run", computation, call, time.time()]
            self._write()
            with contextlib.suppress(Exception):  # the program has donated the result
                # A daemon thread that waits inside jaxlib would abort the process when Python ends.
                while not all(result.is_ready() for result in results):
                    time.sleep(POLL_SECONDS)
            for step in self._under_way[:]:  # so far, it may only have waited for its turn
                step[-1] = time.time()
            self._running, results = [], ()
            self._write()

    def _write(self) -> None:
        with self._writing:
            step = self._running or next(reversed(self._under_way[:]), [])
            os.pwrite(self._file, json.dumps(step).ljust(WIDTH).encode(), 0)
