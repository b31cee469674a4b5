"""What a worker can find out about a candidate, which hands over its function and arguments.

A candidate for `Types` or `Record` passes each value through `note`, with its variable's number.
"""

from __future__ import annotations

import contextlib
import functools
import os
import time
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from .. import compat
from ..capture.computation import configuration
from ..capture.encode import Encoder
from ..compat import tracing
from ..transform.capture import KeepingCapture
from ..transform.keeping import keeping_all
from ..values import counterparts, derivatives
from ..values.compare import disagreement
from ..values.evaluate import CannotEvaluate, Evaluator, bind_unsharded, typed
from ..values.loops import LoopFollower, LoopIsStuck
from .cost import costs
from .memory import memory_plan
from .vetting import is_harmless

note_p = tracing.marking_primitive("note")
MOST_DATA = 1 << 30
# A loop that made-up values keep going for longer is taken to be endless.
ITERATIONS = 1000
TIMED_CALLS, TIMING_SECONDS = 20, 0.2


class Job:
    def __init__(self, seconds: float, folder: str, **options: Any) -> None:
        self.seconds, self.folder, self.options = seconds, folder, options

    def note(self, number: int, value: Any) -> Any:
        return value

    def __call__(self, function: Any, arguments: Sequence[Any]) -> Any:
        raise NotImplementedError

    def traced(self, function: Any, arguments: Sequence[Any]) -> int:
        """Trace the function, and count its equations. With `keep`, no transformation is applied."""
        if not self.options.get("keep"):
            return compat.count_equations(jax.make_jaxpr(function)(*arguments))
        with keeping_all():
            capture = KeepingCapture(Encoder(), strict=True)
            capture.order = 1  # so that every custom rule is traced
            return _count(capture.whole(jax.make_jaxpr(function)(*arguments))["main"])


def _count(block: dict[str, Any]) -> int:
    return sum((e["primitive"] != "jit") + sum(map(_count, e["blocks"])) for e in block["equations"])


def trace(function: Any, arguments: Sequence[Any]) -> tuple[Any, list[Any]]:
    """The function's jaxpr, and the arguments as an evaluator takes them."""
    jaxpr = jax.make_jaxpr(function)(*arguments)
    return jaxpr, [typed(argument, aval) for argument, aval in zip(arguments, jaxpr.in_avals)]


class Types(Job):
    """The type that JAX infers for each variable."""

    def note(self, number: int, value: Any) -> Any:
        self._types[number] = self._encoder.type(compat.type_of(value))
        return value

    def __call__(self, function: Any, arguments: Sequence[Any]) -> Any:
        self._encoder = Encoder(rename=False)
        self._types: dict[int, int] = {}
        self.traced(function, arguments)
        return {"types": self._encoder.types, "variables": list(self._types.items())}


class Recorder(Evaluator):
    def __init__(self, seconds: float, encoder: Encoder) -> None:
        super().__init__(seconds)
        self.values: dict[int, Any] = {}
        self._encoder, self._room = encoder, MOST_DATA

    def apply(self, equation: Any, operands: list[Any]) -> list[Any]:
        if equation.primitive.name != "note":
            return super().apply(equation, operands)
        number = equation.params["number"]
        if number not in self.values and self._room > 0:
            self._room -= getattr(operands[0], "nbytes", 0)
            self.values[number] = self._encoder.array(operands[0])
        return operands


class Record(Job):
    """The first value of each variable, evaluated one operation at a time."""

    def note(self, number: int, value: Any) -> Any:
        is_array = type(compat.type_of(value)).__name__ in ("ShapedArray", "ConcreteArray")
        return note_p.bind(value, number=number) if is_array else value

    def __call__(self, function: Any, arguments: Sequence[Any]) -> Any:
        recorder = Recorder(self.seconds, Encoder(self.folder, MOST_DATA))
        with contextlib.suppress(CannotEvaluate):  # what was reached is still of use
            recorder.evaluate(*trace(function, arguments))
        return list(recorder.values.items())


class Lazy(Evaluator):
    """Computes only what decides a loop or a branch: the rest may be slow, or hold the very bug."""

    def apply(self, equation: Any, operands: list[Any]) -> list[Any]:
        if compat.holds(equation, "while"):
            raise CannotEvaluate("a loop is out of reach")
        results = functools.cache(lambda: bind_unsharded(equation, list(map(self.unwrap, operands))))
        return [lambda i=i: results()[i] for i in range(len(equation.outvars))]

    def unwrap(self, value: Any) -> Any:
        return value() if callable(value) else value

    def row(self, value: Any, index: int) -> Any:
        return lambda: Evaluator.row(self, self.unwrap(value), index)

    def stack(self, values: list[Any]) -> Any:
        return functools.cache(lambda: Evaluator.stack(self, list(map(self.unwrap, values))))

    def takes_apart(self, equation: Any) -> bool:
        return compat.holds(equation, "while")


class StuckLoop(Record):
    """The loop that does not end, by a variable of its carry; and each variable's value at that time."""

    def __call__(self, function: Any, arguments: Sequence[Any]) -> Any:
        follower, encoder = LoopFollower(self.seconds), Encoder(self.folder, MOST_DATA)
        try:
            follower.evaluate(*trace(function, arguments))
        except LoopIsStuck as stuck:
            notes = [
                e for e in compat.opened(stuck.loop.params["body_jaxpr"])[0].eqns if e.primitive is note_p
            ]
            return {
                "variable": notes[0].params["number"],
                "rounds": stuck.rounds,
                "repeats": stuck.repeats,
                "carry": list(map(encoder.array, stuck.carry)),
                "values": [(number, encoder.array(value)) for number, value in follower.noted.items()],
            }
        return None


class Ends(Job):
    """Whether every loop ends."""

    def __call__(self, function: Any, arguments: Sequence[Any]) -> Any:
        Lazy(self.seconds, ITERATIONS).evaluate(*trace(function, arguments))
        return True


class Count(Job):
    """The equations that the function traces to."""

    def __call__(self, function: Any, arguments: Sequence[Any]) -> Any:
        return self.traced(function, arguments)


class Results(Job):
    """The compiled function's results."""

    def __call__(self, function: Any, arguments: Sequence[Any]) -> Any:
        encoder = Encoder(self.folder, MOST_DATA)
        return [encoder.array(result) for result in jax.tree_util.tree_leaves(function(*arguments))]


class Compare(Job):
    """How the compiled function's results are wrong, if they are. `expected` names .npy files."""

    def __call__(self, function: Any, arguments: Sequence[Any]) -> Any:
        jaxpr, given = trace(function, arguments)
        expected = self.options.get("expected")
        expected = expected and [np.load(os.path.join(os.getcwd(), name)) for name in expected]
        results = jax.tree_util.tree_leaves(jax.block_until_ready(function(*arguments)))
        return disagreement(jaxpr, given, results, self.seconds, expected)


class TimedCall(Job):
    """How long a call takes. Given `compare` seconds, also whether its results are right, if that shows."""

    def __call__(self, function: Any, arguments: Sequence[Any]) -> Any:
        def timed() -> tuple[float, Any]:
            given = [x.copy() if isinstance(x, jax.Array) else x for x in arguments]  # it may donate them
            given = jax.block_until_ready([jax.device_put(x) if np.ndim(x) else x for x in given])
            started = time.perf_counter()
            results = jax.block_until_ready(function(*given))
            return time.perf_counter() - started, results

        results, seconds, agrees = timed()[1], [timed()[0]], None
        while len(seconds) < TIMED_CALLS and sum(seconds) < TIMING_SECONDS:
            seconds.append(timed()[0])
        if limit := self.options["compare"]:
            with contextlib.suppress(Exception):  # one operation alone may fail as the whole did
                leaves = jax.tree_util.tree_leaves(results)
                agrees = disagreement(*trace(function, arguments), leaves, limit) is None
        return {"seconds": min(seconds), "agrees": agrees}


class StableHlo(Job):
    def __call__(self, function: Any, arguments: Sequence[Any]) -> Any:
        return function.lower(*arguments).as_text()


class NanInGradient(Job):
    def __call__(self, function: Any, arguments: Sequence[Any]) -> Any:
        return derivatives.nan_in_gradient(function, arguments, self.options["infinities"])


class WrongDerivative(Job):
    def __call__(self, function: Any, arguments: Sequence[Any]) -> Any:
        return derivatives.wrong_derivative(function, arguments)


class WrongMap(Job):
    def __call__(self, function: Any, arguments: Sequence[Any]) -> Any:
        return derivatives.wrong_map(function, arguments, self.options["in_axes"])


class UnlikeNumpy(Job):
    """The function takes a module first. So do the arguments: JAX's, and its counterpart."""

    def __call__(self, function: Any, arguments: Sequence[Any]) -> Any:
        ours, theirs, *given = arguments
        return counterparts.unlike_numpy([function(ours, *given)], functools.partial(function, theirs), given)


class Memory(Job):
    """What the compiler plans to allocate. Nothing is run."""

    def __call__(self, function: Any, arguments: Sequence[Any]) -> Any:
        return memory_plan(function.lower(*arguments).compile())


class Cost(Job):
    def __call__(self, function: Any, arguments: Sequence[Any]) -> Any:
        return costs(function, arguments, self.options["clock"])


class Vet(Job):
    """What a stored recording needs to know of this JAX before it is read."""

    def __call__(self, function: Any, arguments: Sequence[Any]) -> Any:
        harmless = [path for path in self.options["paths"] if is_harmless(path, self.options["libraries"])]
        return {"harmless": harmless, "config": configuration()}


class Backend(Job):
    def __call__(self, function: Any, arguments: Sequence[Any]) -> Any:
        return [jax.devices()[0].platform, jax.devices()[0].device_kind]


JOBS: dict[str, type[Job]] = {
    job.__name__.lower(): job
    for job in (Types, Record, Ends, Count, Results, Compare, Memory, Cost, TimedCall, StableHlo)
}
JOBS.update(
    stuck=StuckLoop, nan_in_gradient=NanInGradient, wrong_derivative=WrongDerivative, wrong_map=WrongMap
)
JOBS.update(unlike_numpy=UnlikeNumpy, vet=Vet, backend=Backend)
