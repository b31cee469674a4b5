"""A fork server that has imported JAX but started no backend, and the warm worker that it forks.

Requests and replies are lines of JSON on two pipes. When a worker ends, the server reports its exit
status and forks the next one.
"""

from __future__ import annotations

import gc
import json
import os
import sys
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy

from .. import compat, frames
from ..capture.computation import configuration
from ..compat import hooks
from ..compat.hooks import Computation
from ..follow import follower
from ..steps import Marker
from . import jobs, release

ENTRY = ("jit_f", "jit(f)")  # the lowered names of a candidate's own function


class FarEnough(BaseException):
    """The candidate got past the phase that fails, so the rest need not be paid for."""


class Checker(hooks.Listener):
    def __init__(self, marker: str) -> None:
        self._marker = Marker(marker)
        self.begin(None)

    def begin(self, last_phase: str | None) -> None:
        self._last_phase = last_phase
        self._failed: tuple[str, BaseException] | None = None
        self.equations, self.compiled = 0, False

    def lower(self, computation: Computation, proceed: Callable[[], Any]) -> Any:
        self.equations = max(self.equations, compat.count_equations(computation.jaxpr))
        return self._step("lower", computation, proceed)

    def compile(self, computation: Computation, backend: Any, proceed: Callable[[], Any]) -> Any:
        self.compiled = True
        return self._step("compile", computation, proceed)

    def run(self, computation: Computation, arguments: Any, proceed: Callable[[], Any]) -> Any:
        return self._step("run", computation, proceed)

    def describe(self, error: BaseException) -> dict[str, Any]:
        """Take the error where it was raised: libraries catch and replace it."""
        if self._failed and any(cause is self._failed[1] for cause in frames.chain(error)):
            return {"phase": self._failed[0], **frames.describe(self._failed[1])}
        return {"phase": "trace", **frames.describe(error)}

    def _step(self, phase: str, computation: Computation, proceed: Callable[[], Any]) -> Any:
        with self._marker.step(phase, computation.number):
            try:
                result = proceed()
            except Exception as error:
                self._failed = phase, error
                raise
        if phase == self._last_phase and computation.name in ENTRY:
            raise FarEnough
        return result


def main(requests: int, replies: int, marker: str, fork: bool) -> None:
    os.set_inheritable(requests, False)
    os.set_inheritable(replies, False)
    gc.freeze()  # or each worker's first collection copies every page of the server's
    while fork and (worker := os.fork()):
        _send(replies, {"ended": os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])})
    _serve(requests, replies, Checker(marker))


def _serve(requests: int, replies: int, checker: Checker) -> None:
    hooks.install(checker)
    own_id = os.getpid()
    with open(requests, "rb") as lines:
        for line in lines:
            request = json.loads(line)
            if request["job"] == "retire":
                os._exit(0)
            _send(replies, {"worker": own_id})
            reply = (
                {"value": release.describe()} if request["job"] == "describe" else _run(checker, **request)
            )
            if os.getpid() != own_id:  # the candidate forked, and this is its child
                os._exit(0)
            _send(replies, reply)
    os.killpg(0, 9)  # the driver is gone


def _run(checker: Checker, job: str, path: str, last_phase: str | None, **options: Any) -> dict[str, Any]:
    """Run a file as `__main__`. For any job but "run" and "follow", the file hands a function to `probe`."""
    reply: dict[str, Any] = {}
    main: Any = type(sys)("__main__")
    main.__file__ = path
    argv = [path, *options.pop("argv", ())]
    if job not in ("run", "follow"):
        handler = jobs.JOBS[job](**options)
        main.note = handler.note
        main.probe = lambda function, *arguments: reply.update(value=handler(function, arguments))
    before = configuration(), sys.stdout, sys.stderr, list(sys.path)
    os.chdir(os.path.dirname(path))
    sys.modules["__main__"], sys.argv = main, argv
    sys.path.insert(0, os.getcwd())
    checker.begin(last_phase)
    try:
        if job == "follow":
            follower.follow(path, main.__dict__, **options)
        else:
            with open(path, "rb") as file:
                exec(compile(file.read(), path, "exec", dont_inherit=True), main.__dict__)
    except FarEnough:
        pass
    except BaseException as error:
        if not (isinstance(error, SystemExit) and error.code in (0, None)):
            reply["raised"] = checker.describe(error)
    config, sys.stdout, sys.stderr, sys.path[:] = before
    for name, value in configuration().items():
        if config.get(name, value) != value and name != "jax_num_cpu_devices":
            jax.config.update(name, config[name])
    return {**reply, "equations": checker.equations, "compiled": checker.compiled}


def _send(pipe: int, message: dict[str, Any]) -> None:
    data = memoryview(json.dumps(message).encode() + b"\n")
    while data:
        data = data[os.write(pipe, data) :]
