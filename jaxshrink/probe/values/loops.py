"""Find the loop that keeps a computation from ending."""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .. import compat
from ..compat.tracing import evaluated
from .evaluate import Evaluator

# A loop is taken to be stuck after this many rounds. Those that hold other loops are slower to follow.
ROUNDS, ROUNDS_WITH_INNER_LOOPS = 10_000, 300
STRIDE = 100  # rounds between two looks at the carry


class LoopIsStuck(Exception):
    def __init__(self, loop: Any, carry: list[Any], rounds: int, repeats: bool) -> None:
        self.loop, self.carry, self.rounds, self.repeats = loop, carry, rounds, repeats


class LoopFollower(Evaluator):
    """Raises `LoopIsStuck`. `noted` has the latest value of each variable that the program has marked."""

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
        count = params["cond_nconsts"] + params["body_nconsts"]
        is_outer = any(compat.holds(inner, "while") for inner in compat.opened(params["body_jaxpr"])[0].eqns)
        advance, stride, most = functools.partial(self._one_round, params), 1, ROUNDS_WITH_INNER_LOOPS
        if not is_outer:
            compiled = jax.jit(functools.partial(_several_rounds, params))
            advance, stride, most = self._compiled.setdefault(id(equation), compiled), STRIDE, ROUNDS
        carry, seen = operands[count:], set()
        for rounds in range(stride, most + 1, stride):
            self._watch_the_clock()
            is_going, carry = advance(operands[:count], carry)
            if not is_going:
                return carry
            if (state := hash(tuple(compat.to_host(value).tobytes() for value in carry))) in seen:
                raise LoopIsStuck(equation, carry, rounds, repeats=True)
            seen.add(state)
        raise LoopIsStuck(equation, carry, rounds, repeats=False)

    def _one_round(
        self, params: dict[str, Any], constants: list[Any], carry: list[Any]
    ) -> tuple[Any, list[Any]]:
        going = self.evaluate(params["cond_jaxpr"], constants[: params["cond_nconsts"]] + carry)[0]
        if not np.any(going):
            return False, carry
        after = self.evaluate(params["body_jaxpr"], constants[params["cond_nconsts"] :] + carry)
        return True, [_where_going(going, *pair) for pair in zip(after, carry)]


def _several_rounds(params: dict[str, Any], constants: list[Any], carry: list[Any]) -> tuple[Any, list[Any]]:
    def going(carry: list[Any]) -> Any:
        return evaluated(params["cond_jaxpr"], constants[: params["cond_nconsts"]] + carry)[0]

    def body(state: tuple[Any, list[Any]]) -> tuple[Any, list[Any]]:
        rounds, carry = state
        after = evaluated(params["body_jaxpr"], constants[params["cond_nconsts"] :] + carry)
        return rounds + 1, [_where_going(going(carry), *pair) for pair in zip(after, carry)]

    _, carry = jax.lax.while_loop(
        lambda state: (state[0] < STRIDE) & jnp.any(going(state[1])), body, (0, carry)
    )
    return jnp.any(going(carry)), carry


def _where_going(going: Any, new: Any, old: Any) -> Any:
    """The members of a batched loop end at different times."""
    if not np.ndim(going):
        return new
    return jnp.where(going.reshape(going.shape + (1,) * (new.ndim - going.ndim)), new, old)
