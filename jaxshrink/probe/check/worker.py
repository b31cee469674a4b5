"""A fork server that has imported JAX but started no backend, and the warm worker that it forks.

Requests and replies go through two pipes. When a worker ends, the server reports its exit
status and forks the next one.
"""

from __future__ import annotations

import gc
import os
import warnings
from collections.abc import Callable
from typing import Any

import jax.numpy  # noqa: F401  (the server imports it once for all workers)

from .. import frames
from ..compat import hooks
from ..compat.hooks import Computation
from ..follow import follower
from ..protocol import Accepted, Answered, Message, Request, Serve, WorkerEnded, parse
from ..steps import Marker
from ..transform import calls
from ..transform.controls import CONTROLS
from . import jobs, release
from .fresh import as_main, has_lasting_state

ENTRY = ("jit_f", "jit(f)")  # the lowered names of a candidate's own function


class FarEnough(BaseException):
    """The candidate got past the phase that fails, so the rest need not be paid for."""


class Checker(hooks.Listener):
    def __init__(self, marker: str) -> None:
        self.marker = Marker(marker)
        self._request = Request("run")
        self._failed: tuple[str, BaseException] | None = None

    def close(self) -> None:
        self.marker.close()

    def begin(self, request: Request) -> None:
        self.marker.clear()
        self.follow = self.marker.follow if request.seeks_a_hang else None
        self._request, self._failed = request, None

    def optimizes(self, computation: Computation) -> bool:
        if self._request.unoptimized == "small operations":
            return not computation.is_a_small_operation
        return self._request.unoptimized == "nothing"

    def lower(self, computation: Computation, proceed: Callable[[], Any]) -> Any:
        return self._step("lower", computation, proceed)

    def compile(self, computation: Computation, backend: Any, proceed: Callable[[], Any]) -> Any:
        return self._step("compile", computation, proceed)

    def run(self, computation: Computation, arguments: Any, proceed: Callable[[], Any]) -> Any:
        return self._step("run", computation, proceed)

    def describe(self, error: BaseException) -> dict[str, Any]:
        """Take the error where it was raised: libraries catch and replace it."""
        if self._failed and any(cause is self._failed[1] for cause in frames.chain(error)):
            return {"phase": self._failed[0], **frames.describe(self._failed[1])}
        return {"phase": "trace", **frames.describe(error)}

    def _step(self, phase: str, computation: Computation, proceed: Callable[[], Any]) -> Any:
        with self.marker.step(phase, computation.number):
            try:
                result = proceed()
            except Exception as error:
                self._failed = phase, error
                raise
        if phase == self._request.last_phase and computation.name in ENTRY:
            raise FarEnough
        return result


def main(how: Serve) -> None:
    os.set_inheritable(how.requests, False)
    os.set_inheritable(how.replies, False)
    calls.install()
    gc.freeze()  # or each worker's first collection copies every page of the server's
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # an older JAX warns of every fork, also with no backend
        while how.fork and (worker := os.fork()):
            _send(how.replies, WorkerEnded(os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])))
    _serve(how.requests, how.replies, Checker(how.marker))


def _serve(requests: int, replies: int, checker: Checker) -> None:
    hooks.install(checker)
    own_id = os.getpid()
    with open(requests, "rb") as lines:
        for request in map(parse, lines):
            if request.job == "retire":
                os._exit(0)
            _send(replies, Accepted(own_id))
            reply = Answered(release.describe()) if request.job == "describe" else answer(checker, request)
            if os.getpid() != own_id:  # the candidate forked, and this is its child
                os._exit(0)
            _send(replies, reply)
    os.killpg(0, 9)  # the driver is gone


def answer(checker: Checker, request: Request) -> Answered:
    """Run a file as `__main__`. For any job but "run" and "follow", the file hands a function to `probe`."""
    value, raised = None, None

    def probe(function: Any, *arguments: Any) -> None:
        nonlocal value
        value = job(function, arguments)

    checker.begin(request)
    with as_main(request.path) as names:
        if request.job not in ("run", "follow"):
            job = jobs.Job(request.job, **request.options)
            names.update(note=job.note, probe=probe)
        try:
            if request.job == "follow":
                follower.follow(request.path, names, **request.options)
            else:
                with open(request.path, "rb") as file, CONTROLS[request.options.get("control")]():
                    exec(compile(file.read(), request.path, "exec", dont_inherit=True), names)
        except FarEnough:
            pass
        except BaseException as error:
            if not (isinstance(error, SystemExit) and error.code in (0, None)):
                raised = checker.describe(error)
    return Answered(value, raised, left_state=has_lasting_state() or checker.marker.is_following)


def _send(pipe: int, message: Message) -> None:
    data = memoryview(message.line())
    while data:
        data = data[os.write(pipe, data) :]
