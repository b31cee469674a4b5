"""The contents of an argument or a constant. All but `Data` fit any shape."""

import cmath
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Fill:
    scalar: complex


@dataclass(frozen=True)
class Ramp:
    """0, 1, 2 and so on."""


@dataclass(frozen=True)
class Noise:
    """Seeded random numbers."""

    seed: int


@dataclass(frozen=True, eq=False)
class Data:
    """Recorded numbers, in a dtype of numpy's own. A key has its data in one more axis."""

    array: np.ndarray


Value = Fill | Ramp | Noise | Data
ZEROS, ONES = Fill(0), Fill(1)


def value_of(array: np.ndarray) -> Value:
    """The simplest description of an array."""
    flat = array.ravel()
    if flat.size == 0:
        return ZEROS
    if (flat == flat[0]).all() or (flat != flat).all():
        return Fill(flat[0].item())
    if flat[0] == 0 and flat[1] == 1 and array.dtype != bool and (flat == np.arange(flat.size)).all():
        return Ramp()
    return Data(array)


def resized(value: Value, old: tuple[int, ...], new: tuple[int, ...]) -> Value:
    """The value for another shape: its leading corner, or the same numbers with fewer axes."""
    if not isinstance(value, Data) or old == new:
        return value
    rest = value.array.shape[len(old) :]
    corner = value.array[tuple(map(slice, new))] if len(old) == len(new) else value.array
    return value_of(np.resize(corner, new + rest))


def member_of(value: Value, shape: tuple[int, ...]) -> Value:
    """A value recorded under `vmap` has the batch in front. This is its first member of this shape."""
    if not isinstance(value, Data) or value.array.shape == shape:
        return value
    member = value.array[(0,) * max(value.array.ndim - len(shape), 0)]
    return value_of(np.resize(member, shape))


def is_real(value: Value) -> bool:
    """Whether it may tell something of the user's data. A few of 0, 1, -1, NaN and infinity do not."""
    if isinstance(value, Data):
        return value.array.size > 4 or any(map(_tells, value.array.ravel().tolist()))
    return isinstance(value, Fill) and _tells(value.scalar)


def complexity(value: Value) -> int:
    """Orders values by how much a reader must take in."""
    if isinstance(value, Fill):
        return 0 if value == ZEROS else 1 if value == ONES else 2 + min(len(repr(value.scalar)), 20)
    if isinstance(value, Data):
        return 30 + value.array.size + sum(len(str(number)) for number in value.array.ravel()[:32])
    return 24 if isinstance(value, Ramp) else 26


def _tells(scalar: Any) -> bool:
    return scalar not in (0, 1, -1) and cmath.isfinite(scalar)
