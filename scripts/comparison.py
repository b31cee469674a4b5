"""The round trip of one computation: capture it, print it, run the text, and compare.

This runs in an interpreter that has JAX, and patches that JAX when it is first used.
"""

import contextlib
import functools
import json
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
from normal_form import normal_form

from jaxshrink.jaxpr.emit import JaxApi, LastLine, emit
from jaxshrink.jaxpr.program import Program, Style
from jaxshrink.jaxpr.program.decode import decode_program, decode_type
from jaxshrink.jaxpr.program.edits import with_values
from jaxshrink.jaxpr.program.values import value_of
from jaxshrink.probe import compat
from jaxshrink.probe.capture.computation import capture_computation
from jaxshrink.probe.capture.encode import Encoder
from jaxshrink.probe.check.jobs import MOST_DATA, Job
from jaxshrink.probe.check.release import describe
from jaxshrink.probe.compat import hooks

EVERYDAY = Style.FOLD | Style.OPERATORS | Style.INDEXING
# Of the largest magnitude in a result. The same operations may be fused, and so rounded, otherwise.
TOLERANCE = 1e-5


@dataclass
class Recording:
    name: str
    program: Program  # with the arguments of its first call
    results: list[np.ndarray] | None = None  # of that call, if there was one


class _Enough(Exception):
    """Ends a lowering once its computation is captured."""


@dataclass
class _Recorder(hooks.Listener):
    sink: dict[int, Recording] | None = None
    lowers: bool = True
    folder: tempfile.TemporaryDirectory[str] = field(default_factory=tempfile.TemporaryDirectory)

    def lower(self, computation: hooks.Computation, proceed: Callable[[], Any]) -> Any:
        if self.sink is not None:
            plain = capture_computation(computation, Encoder(self.folder.name, MOST_DATA))
            config = {"jax_enable_x64": True} if jax.config.jax_enable_x64 else {}
            program = decode_program(json.loads(json.dumps({**plain, "config": config, "flags": {}})))
            if plain["ahead_of_time"]:
                program = replace(program, context=replace(program.context, lower_for=(*plain["platforms"],)))
            self.sink[computation.number] = Recording(computation.name, program)
        if not self.lowers:
            raise _Enough
        return proceed()

    def run(
        self, computation: hooks.Computation, arguments: Sequence[Any], proceed: Callable[[], Any]
    ) -> Any:
        recording = (self.sink or {}).get(computation.number)
        if recording is None or recording.results is not None:
            return proceed()
        values = [value_of(np.array(compat.to_host(argument))) for argument in arguments]
        recording.program = with_values(recording.program, zip(recording.program.main.inputs, values))
        results = proceed()
        recording.results = [np.array(compat.to_host(result)) for result in results]
        return results


@functools.cache
def _recorder() -> _Recorder:
    hooks.install(recorder := _Recorder())
    return recorder


@functools.cache
def release() -> JaxApi:
    version = tuple(int(part) for part in jax.__version__.split(".")[:3])
    return JaxApi.described(version, json.loads(json.dumps(describe()["names"])))


def recordings(action: Callable[[], object], *, lowers: bool = True) -> list[Recording]:
    """Each computation that JAX lowers during `action`. Unless `lowers`, it stops at the first."""
    recorder, sink = _recorder(), dict[int, Recording]()
    recorder.sink, recorder.lowers = sink, lowers
    try:
        with contextlib.suppress(_Enough):
            action()
    finally:
        recorder.sink, recorder.lowers = None, True
    return list(sink.values())


def hand_over(
    program: Program,
    job: Callable[[Any, Sequence[Any]], Any],
    ending: LastLine,
    note: Callable[[int, Any], Any] | None = None,
) -> Any:
    """Print the program, run the text, and give its function and arguments to `job`."""
    module, answers = emit(program, release(), ending), []
    names = {"probe": lambda f, *arguments: answers.append(job(f, arguments)), "note": note}
    with _in_folder_with(module.files):
        exec(compile(module.text, "<repro>", "exec"), names)
    return answers[0] if answers else None


@contextlib.contextmanager
def _in_folder_with(files: dict[str, bytes]) -> Iterator[None]:
    before = Path.cwd()
    os.chdir(_recorder().folder.name)
    try:
        for name, content in files.items():
            Path(name).write_bytes(content)
        yield
    finally:
        os.chdir(before)


def recaptured(program: Program) -> Program:
    if program.context.lower_for:  # the text itself must ask for the same lowering
        return recordings(lambda: hand_over(program, print, LastLine.CALL), lowers=False)[-1].program

    def job(function: Any, arguments: Sequence[Any]) -> Program:
        jax.eval_shape(function, *arguments)  # an export inside the function is lowered while it is traced
        return recordings(lambda: function.lower(*arguments), lowers=False)[-1].program

    return hand_over(program, job, LastLine.HAND_OVER)


def results_of(program: Program) -> list[np.ndarray]:
    def job(function: Any, arguments: Sequence[Any]) -> list[np.ndarray]:
        function = function.__wrapped__ if Style.EAGER in program.style else function
        return [compat.to_host(result) for result in jax.tree_util.tree_leaves(function(*arguments))]

    return hand_over(program, job, LastLine.HAND_OVER)


def exact_difference(program: Program) -> str | None:
    """How the exact form, captured again, differs from the program."""
    again = recaptured(replace(program, exact=frozenset(program.homes)))
    for old, new in zip(normal_form(program), normal_form(again)):
        if old != new:
            return f"{old} became {new}"
    return None


def public_difference(recording: Recording) -> str | None:
    """How the public form differs: in any variable's type, or, in everyday style, in its numbers."""
    program = recording.program
    job = Job("types", 0, "")
    answer = hand_over(program, job, LastLine.NOTE, job.note)
    types = {number: decode_type(answer["types"][index]) for number, index in answer["variables"]}
    for var in program.main.definitions():
        if types.get(var.id, var.type) != var.type:
            return f"a variable of type {var.type} became {types[var.id]}"
    everyday = replace(program, style=program.style | EVERYDAY)
    if recording.results is None:
        same = [a.type for a in recaptured(everyday).main.outputs] == [a.type for a in program.main.outputs]
        return None if same else "the types of the results differ"
    results = results_of(everyday)
    if len(results) != len(program.main.outputs):
        return f"{len(program.main.outputs)} results became {len(results)}"
    # A computation returns the new contents of its references last, and its caller gets none of them.
    for position, (old, new) in enumerate(zip(recording.results, results)):
        if (old.shape, old.dtype) != (new.shape, new.dtype) or not _close(old, new):
            return f"result {position} was {old.ravel()[:8]!r} and is {new.ravel()[:8]!r}"
    return None


def _close(old: np.ndarray, new: np.ndarray) -> bool:
    if old.dtype.kind not in "fc":
        return bool(np.array_equal(old, new))
    scale = np.abs(old[np.isfinite(old)]).max(initial=0)
    return bool(np.allclose(new, old, rtol=0, atol=TOLERANCE * scale, equal_nan=True))


def differences(recording: Recording) -> dict[str, str]:
    """What is wrong with the "exact" form and with the "public" one. Empty if the round trip holds."""
    checks = {
        "exact": lambda: exact_difference(recording.program),
        "public": lambda: public_difference(recording),
    }
    found = {}
    for form, check in checks.items():
        try:
            difference = check()
        except Exception as error:
            difference = f"{type(error).__name__}: {error}"
        if difference:
            found[form] = difference
    return found
