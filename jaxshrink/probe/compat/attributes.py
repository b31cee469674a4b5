"""Read what JAX's objects keep to themselves, in one spelling for all releases."""

from __future__ import annotations

import inspect
from typing import Any

# For the releases that have no public name for it.
RUN_STATE = "jax._src.state.discharge:run_state"


def exported_jaxpr(exported: Any) -> Any:
    """The jaxpr that an export of this process was made of. None for one that was read from bytes."""
    differentiate = getattr(exported, "_get_vjp", None)
    if not inspect.isfunction(differentiate):
        return None
    return inspect.getclosurevars(differentiate).nonlocals.get("jaxpr")


def compute_type(equation: Any) -> str | None:
    """Where a `compute_on` around the equation has placed it."""
    return getattr(getattr(equation, "ctx", None), "compute_type", None)


def layout_fields(layout: Any) -> dict[str, Any]:
    """The arguments that make the layout again."""
    fields = {"": layout.major_to_minor}
    for name in ("tiling", "_tiling", "sub_byte_element_size_in_bits", "_sub_byte_element_size_in_bits"):
        if vars(layout).get(name) not in (None, 0):
            fields[name] = vars(layout)[name]
    return fields
