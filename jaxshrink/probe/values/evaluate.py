"""Evaluate a jaxpr one operation at a time, on one device, with its loops and branches in Python."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .. import compat
from ..capture import origins
from . import in_numpy

CALLS = ("jit", "pjit", "closed_call", "core_call", "eval_jaxpr", "remat2", "checkpoint", "custom_jvp_call")
CALLS_WITH_RULES = ("custom_vjp_call", "custom_vjp_call_jaxpr", "custom_vmap_call")
PLACEMENTS = ("sharding_constraint", "device_put", "reshard", "layout_constraint")


class CannotEvaluate(Exception):
    """It takes too long this way, or doing it a second time would have an effect on the world."""


class Evaluator:
    """Subclasses change `apply`, and may carry something else than arrays by `wrap` and `unwrap`."""

    def __init__(self, seconds: float, iterations: float = float("inf")) -> None:
        self._deadline = time.monotonic() + seconds
        self._iterations = iterations
        self.outer: list[Any] = []  # the equations around the current one

    def apply(self, equation: Any, operands: list[Any]) -> list[Any]:
        return bind_unsharded(equation, operands)

    def takes_apart(self, equation: Any) -> bool:
        """Whether a call, a loop or a branch is evaluated from within."""
        return True

    def wrap(self, array: Any) -> Any:
        return array

    def unwrap(self, value: Any) -> Any:
        return value

    def row(self, value: Any, index: int) -> Any:
        return value[index] if compat.is_key(value.dtype) else np.asarray(value)[index]

    def stack(self, values: list[Any]) -> Any:
        return jnp.stack(values) if compat.is_key(values[0].dtype) else np.stack(values)

    def origin(self, equation: Any, start: origins.Provenance) -> origins.Provenance:
        for step in [*self.outer, equation]:
            start = origins.origin_of(step, start)
        return start

    def evaluate(self, jaxpr: Any, arguments: Sequence[Any]) -> list[Any]:
        jaxpr, constants = compat.opened(jaxpr)
        given = [self.wrap(typed(value, v.aval)) for v, value in zip(jaxpr.constvars, constants)]
        values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*given, *arguments]))

        def read(atom: Any) -> Any:
            return self.wrap(typed(atom.val, atom.aval)) if compat.is_literal(atom) else values[atom]

        self._watch_the_clock()
        for equation in jaxpr.eqns:
            self._watch_the_clock()
            values.update(zip(equation.outvars, self._equation(equation, list(map(read, equation.invars)))))
        return list(map(read, jaxpr.outvars))

    def _watch_the_clock(self) -> None:
        if time.monotonic() > self._deadline:
            raise CannotEvaluate("it takes too long one operation at a time")

    def _equation(self, equation: Any, operands: list[Any]) -> list[Any]:
        name = equation.primitive.name
        if name in PLACEMENTS:
            return operands
        if name in ("debug_callback", "debug_print"):
            return []
        if name == "io_callback":
            raise CannotEvaluate("it has an io_callback")
        control = {"while": self._while, "scan": self._scan, "cond": self._cond}
        control["custom_linear_solve"] = self._solve
        nested = self._call if name in CALLS or name in CALLS_WITH_RULES else control.get(name)
        if nested is None or not self.takes_apart(equation):
            return self.apply(equation, operands)
        self.outer.append(equation)
        try:
            return nested(equation, operands)
        finally:
            self.outer.pop()

    def _call(self, equation: Any, operands: list[Any]) -> list[Any]:
        return self.evaluate(next(compat.inner_jaxprs(equation)), operands)

    def _solve(self, equation: Any, operands: list[Any]) -> list[Any]:
        lengths = equation.params["const_lengths"]
        start = lengths.matvec + lengths.vecmat
        given = operands[start : start + lengths.solve] + operands[sum(lengths) :]
        return self.evaluate(equation.params["jaxprs"].solve, given)

    def _cond(self, equation: Any, operands: list[Any]) -> list[Any]:
        branches = equation.params["branches"]
        return self.evaluate(branches[int(self.unwrap(operands[0]))], operands[1:])

    def _while(self, equation: Any, operands: list[Any]) -> list[Any]:
        params = equation.params
        first = params["cond_nconsts"]
        second = first + params["body_nconsts"]
        carry, count = operands[second:], 0
        while True:
            going = np.asarray(self.unwrap(self.evaluate(params["cond_jaxpr"], operands[:first] + carry)[0]))
            if not going.any():
                return carry
            if not going.all():  # the lanes of a batched loop end at different times
                return self.apply(equation, operands[:second] + carry)
            if (count := count + 1) > self._iterations:
                raise CannotEvaluate("a loop does not end")
            carry = self.evaluate(params["body_jaxpr"], operands[first:second] + carry)

    def _scan(self, equation: Any, operands: list[Any]) -> list[Any]:
        constants, carries = compat.scan_counts(equation)
        length, step = equation.params["length"], -1 if equation.params["reverse"] else 1
        if length == 0:
            return self.apply(equation, operands)
        carry, sequences, rows = operands[constants:][:carries], operands[constants + carries :], []
        for index in range(length)[::step]:
            given = [*operands[:constants], *carry, *(self.row(value, index) for value in sequences)]
            results = self.evaluate(equation.params["jaxpr"], given)
            carry = results[:carries]
            rows.append(results[carries:])
        return carry + [self.stack(list(column)) for column in zip(*rows[::step])]


def bind_unsharded(equation: Any, operands: list[Any], **changes: Any) -> list[Any]:
    if (result := in_numpy.result_of(equation, operands, {**equation.params, **changes})) is not None:
        return [result]
    placements = {name: None for name in ("sharding", "out_sharding") if name in equation.params}
    results = compat.bind(equation, operands, **placements, **changes)
    if equation.primitive.name in ("shard_map", "xla_pmap"):
        return [typed(result, v.aval) for result, v in zip(results, equation.outvars)]
    return results


def typed(value: Any, aval: Any) -> Any:
    """A copy of the value on the host, with exactly this dtype, that outlives donation."""
    if not hasattr(aval, "dtype"):
        return value
    if compat.is_key(aval.dtype):
        data = np.array(jax.random.key_data(value))
        return jax.random.wrap_key_data(data, impl=compat.key_implementation(aval.dtype))
    return np.array(value, aval.dtype)
