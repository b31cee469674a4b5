"""Tell which element of which argument an operand is, where it has only been moved about."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .evaluate import bind_unsharded

# For each operation that only moves elements, the operands that it moves. The others steer it.
MOVED = {
    **dict.fromkeys(
        ["reshape", "broadcast_in_dim", "transpose", "squeeze", "slice", "rev", "split", "dynamic_slice"],
        slice(1),
    ),
    "gather": slice(1),
    "concatenate": slice(None),
    "select_n": slice(1, None),  # also how a negative index is wrapped round
}
UNMOVED = ("convert_element_type", "copy", "copy_p", "stop_gradient", "name")
MOST_MOVES = 50  # a loop could make a chain without end
NOWHERE = -1


class Addresses(NamedTuple):
    """For each element, its place among the elements of all arguments. Computed only if it is asked for."""

    compute: Callable[[], Any]
    moves: int = 0


def of_arguments(arguments: Sequence[Any]) -> list[Addresses]:
    def counted(start: int, argument: Any) -> Any:
        return np.arange(start, start + np.size(argument), dtype=np.int32).reshape(np.shape(argument))

    return [Addresses(functools.partial(counted, *pair)) for pair in zip(_starts(arguments), arguments)]


def after(equation: Any, arrays: list[Any], given: list[Addresses | None], position: int) -> Addresses | None:
    """The addresses of one of an equation's results."""
    name = equation.primitive.name
    if name in UNMOVED:
        return given[0]
    moved = range(len(arrays))[MOVED.get(name, slice(0))]
    depths = [addresses.moves for i, addresses in enumerate(given) if addresses and i in moved]
    if not depths or max(depths) >= MOST_MOVES:
        return None

    @functools.cache
    def compute() -> Any:
        operands = list(arrays)
        for i in moved:
            addresses = given[i]
            operands[i] = (
                addresses.compute() if addresses else np.full(np.shape(arrays[i]), NOWHERE, np.int32)
            )
        changes = {"fill_value": NOWHERE} if name == "gather" else {}
        return np.asarray(bind_unsharded(equation, operands, **changes)[position])

    return Addresses(compute, max(depths) + 1)


def source(addresses: Addresses | None, element: tuple[int, ...], arguments: Sequence[Any]) -> Any:
    """[argument, element], or None."""
    address = NOWHERE if addresses is None else int(addresses.compute()[element])
    if address < 0:
        return None
    starts = _starts(arguments)
    argument = int(np.searchsorted(starts, address, side="right")) - 1
    within = np.unravel_index(address - starts[argument], np.shape(arguments[argument]))
    return [argument, [int(i) for i in within]]


def _starts(arguments: Sequence[Any]) -> list[int]:
    return np.cumsum([0, *map(np.size, arguments)]).tolist()[:-1]
