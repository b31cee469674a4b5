"""Find the loop that keeps a computation from ending."""

from __future__ import annotations

import functools
from typing import Any

import jax
import numpy as np

from .. import compat
from ..compat.tracing import evaluated
from .evaluate import Evaluator

# A loop is taken to be stuck after this many rounds. Those that hold other loops are slower to follow.
ROUNDS, ROUNDS_WITH_INNER_LOOPS = 10_000, 300


class Stuck(Exception):
    def __init__(self, loop: Any, carry: list[Any], rounds: int, repeats: bool) -> None:
        self.loop, self.carry, self.rounds, self.repeats = loop, carry, rounds, repeats


class LoopFollower(Evaluator):
    """Raises `Stuck`. `noted` has the latest value of each variable that the program has marked."""

    def __init__(self, seconds: float) -> None:
        super().__init__(seconds)
        self.noted: dict[int, Any] = {}
        self._compiled: dict[int, Any] = {}

    def apply(self, equation: Any, operands: list[Any]) -> list[Any]:
        if equation.primitive.name != "note":
            return super().apply(equation, operands)
        self.noted[equation.params["number"]] = operands[0]
        return operands

    def _while(self, equation: Any, operands: list[Any]) -> list[Any]:
        params = equation.params
        first = params["cond_nconsts"]
        second = first + params["body_nconsts"]
        is_outer = any(compat.holds(inner, "while") for inner in compat.opened(params["body_jaxpr"])[0].eqns)
        test, body = (self._function(params[name], is_outer) for name in ("cond_jaxpr", "body_jaxpr"))
        carry, seen = operands[second:], set()
        for rounds in range(ROUNDS_WITH_INNER_LOOPS if is_outer else ROUNDS):
            self._watch_the_clock()
            going = np.asarray(test(operands[:first] + carry)[0])
            if not going.any():
                return carry
            if (state := hash(tuple(compat.to_host(value).tobytes() for value in carry))) in seen:
                raise Stuck(equation, carry, rounds, repeats=True)
            seen.add(state)
            after = body(operands[first:second] + carry)
            carry = list(after) if going.all() else [_where_going(going, *pair) for pair in zip(after, carry)]
        raise Stuck(equation, carry, rounds + 1, repeats=False)

    def _function(self, jaxpr: Any, is_outer: bool) -> Any:
        if is_outer:
            return functools.partial(self.evaluate, jaxpr)
        return self._compiled.setdefault(id(jaxpr), jax.jit(functools.partial(evaluated, jaxpr)))


def _where_going(going: Any, new: Any, old: Any) -> Any:
    """The members of a batched loop end at different times."""
    return jax.numpy.where(going.reshape(going.shape + (1,) * (new.ndim - going.ndim)), new, old)
