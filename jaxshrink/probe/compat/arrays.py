"""Where an array's data lies."""

from __future__ import annotations

from typing import Any

from jax._src.array import ArrayImpl


def is_in_host_memory(array: Any) -> bool:
    """Whether numpy can look at all of it without a copy."""
    if type(array) is not ArrayImpl:
        return False
    devices = array.sharding._device_assignment
    return len(devices) == 1 and devices[0].platform == "cpu"
