"""What a worker can find out about a candidate, which hands over its function and arguments.

A candidate for `types`, `record` or `stuck` passes each value through `note`, with its variable's number.
"""

from __future__ import annotations

import contextlib
import functools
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
from .cost import costs, timed_calls
from .memory import memory_plan
from .vetting import is_harmless

note_p = tracing.marking_primitive("note")
MOST_DATA = 1 << 30
# A loop that made-up values keep going for longer is taken to be endless.
ITERATIONS = 1000
TIMING_SECONDS = 0.2


class Job:
    """A request names one of the methods that take no argument."""

    def __init__(self, name: str, seconds: float, folder: str, **options: Any) -> None:
        self._name, self._seconds, self._options = name, seconds, options
        self._encoder = Encoder(rename=False) if name == "types" else Encoder(folder, MOST_DATA)
        self._types: dict[int, int] = {}

    def __call__(self, function: Any, arguments: Sequence[Any]) -> Any:
        self.function, self.arguments = function, arguments
        return getattr(self, self._name)()

    def note(self, number: int, value: Any) -> Any:
        if self._name == "types":
            self._types[number] = self._encoder.type(compat.type_of(value))
            return value
        is_array = type(compat.type_of(value)).__name__ in ("ShapedArray", "ConcreteArray")
        return note_p.bind(value, number=number) if is_array else value

    def count(self) -> int:
        """The equations that the function traces to. With `keep`, no transformation is applied."""
        if not self._options.get("keep"):
            return compat.count_equations(jax.make_jaxpr(self.function)(*self.arguments))
        with keeping_all():
            capture = KeepingCapture(Encoder(), strict=True)
            capture.order = 1  # so that every custom rule is traced
            return _count(capture.whole(jax.make_jaxpr(self.function)(*self.arguments))["main"])

    def types(self) -> Any:
        """The type that JAX infers for each variable."""
        self.count()
        return {"types": self._encoder.types, "variables": list(self._types.items())}

    def record(self) -> Any:
        """The first value of each variable, evaluated one operation at a time."""
        recorder = Recorder(self._seconds, self._encoder)
        with contextlib.suppress(CannotEvaluate):  # what was reached is still of use
            recorder.evaluate(*self._traced())
        return list(recorder.values.items())

    def stuck(self) -> Any:
        """The loop that does not end, by a variable of its carry; and each variable's value at that time."""
        follower, encode = LoopFollower(self._seconds), self._encoder.array
        try:
            follower.evaluate(*self._traced())
        except LoopIsStuck as stuck:
            body = compat.opened(stuck.loop.params["body_jaxpr"])[0]
            return {
                "variable": next(e for e in body.eqns if e.primitive is note_p).params["number"],
                "rounds": stuck.rounds,
                "repeats": stuck.repeats,
                "carry": list(map(encode, stuck.carry)),
                "values": [(number, encode(value)) for number, value in follower.noted.items()],
            }
        return None

    def ends(self) -> bool:
        """Raises unless every loop ends."""
        Lazy(self._seconds, ITERATIONS).evaluate(*self._traced())
        return True

    def results(self) -> Any:
        return list(map(self._encoder.array, self._compiled_results()))

    def compare(self) -> Any:
        """How the compiled function's results are wrong, if they are. `expected` names .npy files."""
        expected = self._options.get("expected")
        expected = expected and list(map(np.load, expected))
        return disagreement(*self._traced(), self._compiled_results(), self._seconds, expected)

    def timed_call(self) -> Any:
        """How long a call takes. Given `compare` seconds, also whether its results are right."""
        compiled = self.function.lower(*self.arguments).compile()
        seconds, agrees = min(timed_calls(compiled, self.arguments, "perf_counter", TIMING_SECONDS)), None
        if limit := self._options["compare"]:
            with contextlib.suppress(Exception):  # one operation alone may fail as the whole did
                agrees = disagreement(*self._traced(), self._compiled_results(), limit) is None
        return {"seconds": seconds, "agrees": agrees}

    def stablehlo(self) -> Any:
        return self.function.lower(*self.arguments).as_text()

    def nan_in_gradient(self) -> Any:
        return derivatives.nan_in_gradient(self.function, self.arguments, self._options["infinities"])

    def wrong_derivative(self) -> Any:
        return derivatives.wrong_derivative(self.function, self.arguments)

    def wrong_map(self) -> Any:
        return derivatives.wrong_map(self.function, self.arguments, self._options["in_axes"])

    def unlike_numpy(self) -> Any:
        """The function takes a module first. So do the arguments: JAX's, and its counterpart."""
        function, (ours, theirs, *given) = self.function, self.arguments
        return counterparts.unlike_numpy([function(ours, *given)], functools.partial(function, theirs), given)

    def memory(self) -> Any:
        """What the compiler plans to allocate. Nothing is run."""
        return memory_plan(self.function.lower(*self.arguments).compile())

    def cost(self) -> Any:
        return costs(self.function, self.arguments, self._options["clock"])

    def vet(self) -> Any:
        """What a stored recording needs to know of this JAX before it is read."""
        harmless = [path for path in self._options["paths"] if is_harmless(path, self._options["libraries"])]
        return {"harmless": harmless, "config": configuration()}

    def backend(self) -> Any:
        return [jax.devices()[0].platform, jax.devices()[0].device_kind]

    def _traced(self) -> tuple[Any, list[Any]]:
        """The function's jaxpr, and the arguments as an evaluator takes them."""
        jaxpr = jax.make_jaxpr(self.function)(*self.arguments)
        return jaxpr, [typed(argument, aval) for argument, aval in zip(self.arguments, jaxpr.in_avals)]

    def _compiled_results(self) -> list[Any]:
        return jax.tree_util.tree_leaves(jax.block_until_ready(self.function(*self.arguments)))


def _count(block: dict[str, Any]) -> int:
    return sum((e["primitive"] != "jit") + sum(map(_count, e["blocks"])) for e in block["equations"])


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
