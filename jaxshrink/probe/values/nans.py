"""Follow each NaN, element by element, from the equation that made it."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import compat
from ..capture import origins
from .evaluate import Evaluator, bind_unsharded
from .rounding import is_float

CLEAN = np.iinfo(np.int32).max  # the label of an element that is no NaN; the earliest maker is the least
FOREIGN = CLEAN - 1  # a NaN that was a constant, or came from outside JAX
CHAIN = 4
MOST_LABELS = 8  # tried for one equation; what is left of its NaNs goes to the earliest
NOT_ELEMENTWISE = {"dot_general", "transpose", "rev", "sort", "fft", "gather", "pad", "triangular_solve"}


@dataclass
class Tracked:
    array: Any
    labels: Any = None  # for each element the number of its NaN's maker; None if there is no NaN
    history: tuple[tuple[str, origins.Provenance], ...] = ()  # the operations that made it, the last first


@dataclass
class Maker:
    equation: Any
    operands: list[Any]
    origin: origins.Provenance
    histories: list[tuple[tuple[str, origins.Provenance], ...]]
    where: Any  # which elements of the result it made NaN


def nans_in(array: Any) -> Any:
    """A mask of the NaNs, or None if there are none."""
    if not is_float(getattr(array, "dtype", bool)):
        return None
    mask = np.isnan(np.asarray(array))
    return mask if mask.any() else None


class NanTracker(Evaluator):
    def __init__(self, seconds: float, makers: list[Maker]) -> None:
        super().__init__(seconds)
        self._makers, self._here = makers, origins.here()

    def wrap(self, array: Any) -> Tracked:
        mask = nans_in(array)
        return Tracked(array, None if mask is None else np.where(mask, FOREIGN, CLEAN))

    def unwrap(self, value: Tracked) -> Any:
        return value.array

    def row(self, value: Tracked, index: int) -> Tracked:
        array = super().row(value.array, index)
        return Tracked(array, None if nans_in(array) is None else value.labels[index], value.history)

    def stack(self, values: list[Tracked]) -> Tracked:
        array = super().stack([value.array for value in values])
        labels = None if nans_in(array) is None else np.stack(list(map(_labels, values)))
        return Tracked(array, labels, values[-1].history)

    def apply(self, equation: Any, operands: list[Tracked]) -> list[Tracked]:
        arrays = [operand.array for operand in operands]
        origin = self.origin(equation, self._here)
        earlier = max((operand.history for operand in operands), key=len, default=())
        history = ((equation.primitive.name, origin), *earlier)[:CHAIN]
        tracked = []
        for position, result in enumerate(bind_unsharded(equation, arrays)):
            labels, mask = None, nans_in(result)
            if mask is not None:
                labels = np.where(mask, _inherited(equation, operands, position, mask.shape), CLEAN)
                if (made := mask & (labels == CLEAN)).any():
                    labels = np.where(made, len(self._makers), labels)
                    self._makers.append(Maker(equation, arrays, origin, [o.history for o in operands], made))
            tracked.append(Tracked(result, labels, history))
        return tracked


def _labels(value: Tracked) -> Any:
    return np.full(np.shape(value.array), CLEAN) if value.labels is None else value.labels


def _inherited(equation: Any, operands: list[Tracked], position: int, shape: tuple[int, ...]) -> Any:
    """For each element of a result, the earliest label among the operands' NaNs that reach it."""
    name, tainted = equation.primitive.name, [o.labels for o in operands if o.labels is not None]
    if not tainted:
        return CLEAN
    if name == "select_n":
        return np.choose(np.asarray(operands[0].array, int), list(map(_labels, operands[1:])))
    same_shapes = all(np.shape(operand.array) in (shape, ()) for operand in operands)
    structural = name in NOT_ELEMENTWISE or name.startswith(("cum", "scatter", "reduce", "dynamic", "conv_"))
    if same_shapes and not structural and not equation.primitive.multiple_results:
        return functools.reduce(np.minimum, tainted)
    present = sorted({int(label) for labels in tainted for label in np.unique(labels)} - {CLEAN})
    inherited = np.full(shape, present[0] if len(present) > MOST_LABELS else CLEAN)
    for label in reversed(present[:MOST_LABELS]):  # heal all NaNs but this label's, and see where they go
        given = [
            o.array if o.labels is None else _healed(o.array, (o.labels != label) & (o.labels != CLEAN))
            for o in operands
        ]
        reached = np.isnan(compat.to_host(bind_unsharded(equation, given)[position]))
        inherited = np.where(reached, label, inherited)
    return inherited


def healed(array: Any) -> Any:
    """The array with ones for its NaNs."""
    mask = nans_in(array)
    return array if mask is None else _healed(array, mask)


def _healed(array: Any, where: Any) -> Any:
    return np.where(where, np.ones((), array.dtype), np.asarray(array))
