"""Keep the arguments that a call is about to overwrite."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from ..compat.arrays import is_in_host_memory
from ..compat.hooks import Computation


class Donations:
    """Each computation's copies are overwritten by its next call's, so memory does not grow."""

    def __init__(self) -> None:
        self._buffers: dict[tuple[int, int], Any] = {}

    def outliving(self, computation: Computation, arguments: Sequence[Any]) -> list[Any]:
        kept = list(arguments)
        for position in computation.overwritten:
            if hasattr(kept[position], "is_deleted") and not kept[position].is_deleted():
                kept[position] = self._copy(kept[position], (computation.number, position))
        return kept

    def _copy(self, array: Any, place: tuple[int, int]) -> Any:
        if not is_in_host_memory(array):
            return jnp.copy(array)
        if place not in self._buffers:  # a new one each time would cost more in page faults than the copy
            self._buffers[place] = np.empty(array.shape, array.dtype)
        np.copyto(self._buffers[place], np.asarray(array))
        return self._buffers[place]
