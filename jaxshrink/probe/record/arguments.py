"""Save the real arguments of a call that fails, so that the program need not run again for them."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from ..compat.hooks import Computation
from ..protocol import CallSaved, log_fault
from .allowance import Allowance
from .journal import Journal

BEFORE_A_CALL, AFTER_AN_ERROR = 4 << 20, 256 << 20  # bytes


class Arguments:
    """After an error they are still there. A crash leaves only what was written before the call."""

    def __init__(self, journal: Journal) -> None:
        self._journal, self._allowance = journal, Allowance(0.05, 0.005)
        self._of_last_error: list[Any] = []

    @contextlib.contextmanager
    def kept(self, computation: Computation, arguments: Sequence[Any]) -> Iterator[None]:
        ahead = None
        if computation.calls == 1 or not self._allowance.is_spent:
            with self._charged(computation):
                # numpy's view of an array can keep it from being donated, and so change what happens.
                ahead = self._saved(computation, arguments, BEFORE_A_CALL, computation.overwritten)
                self._journal.write_file("call", ahead.line().decode())
        try:
            yield
        except Exception:
            with self._charged(computation):
                self._remove(self._of_last_error)  # the program has survived that one
                saved = self._saved(computation, arguments, AFTER_AN_ERROR, ())
                self._of_last_error = saved.values
                self._journal.write(saved)
            raise
        finally:
            if ahead:
                with self._charged(computation):
                    self._remove([{"file": "call"}, *ahead.values])

    def _saved(
        self, computation: Computation, arguments: Sequence[Any], room: int, left_out: Collection[int]
    ) -> CallSaved:
        """The smallest first: indices and sizes matter more often than weights."""
        encoder, sizes = self._journal.encoder(room), [_size(argument) for argument in arguments]
        values: list[Any] = [None] * len(arguments)
        for position in sorted(range(len(arguments)), key=sizes.__getitem__):
            room -= sizes[position]
            if room >= 0 and position not in left_out:
                # It may have been donated, lie on another host, or be the result of a call that failed.
                with contextlib.suppress(RuntimeError, TypeError, ValueError):
                    values[position] = encoder.array(arguments[position])
        return CallSaved(computation.number, computation.calls, values)

    def _remove(self, values: list[Any]) -> None:
        for name in {value["file"] for value in values if value and "file" in value}:
            with contextlib.suppress(FileNotFoundError):
                os.remove(os.path.join(self._journal.folder, name))

    @contextlib.contextmanager
    def _charged(self, computation: Computation) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        except Exception:  # neither a full disk nor a fault of ours may become the program's
            log_fault("saving a call's arguments")
        if computation.calls > 1:  # beside a compilation it is nothing
            self._allowance.spent += time.monotonic() - started


def _size(argument: Any) -> int:
    return getattr(argument, "size", 1) * getattr(getattr(argument, "dtype", None), "itemsize", 8)
