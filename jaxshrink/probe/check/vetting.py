"""Which of the names in a stranger's recording stand for something that a repro may safely use."""

from __future__ import annotations

import dataclasses
import enum
import functools
import importlib
import importlib.util
import re
from typing import Any

import numpy as np

from .. import compat, frames
from ..compat import kinds

# Importing these does more than define things.
_NO_LIBRARY = re.compile(r"__main__|\b(?:tools|collect_profile|setup|conftest)\b|test")
# Their functions and classes only build computations.
_OPERATIONS = re.compile(r"jax\.(?:_src|experimental)\.(?:lax|pallas|state|compute_on|layout)\b(?!.*test)")


def is_harmless(path: str, libraries: bool) -> bool:
    """`path` is "module:name", or "module:" for the import alone. `libraries` allows others than JAX."""
    module, _, name = path.partition(":")
    if not re.fullmatch(r"\w+(?:\.\w+)*", module) or _NO_LIBRARY.search(module) or "__" in name:
        return False
    try:
        if not (_is_jax(module) or (libraries and _is_a_library(module))):
            return False
        thing = functools.reduce(getattr, filter(None, name.split(".")), importlib.import_module(module))
    except Exception:  # it is not there
        return False
    return not name or _is_inert(thing)


def _is_jax(module: str) -> bool:
    return module.partition(".")[0] in ("jax", "jaxlib")


def _is_a_library(module: str) -> bool:
    spec = importlib.util.find_spec(module.partition(".")[0])
    return spec is not None and frames.owner(spec.origin or "<") == "library"


def _is_inert(thing: Any) -> bool:
    home = str(getattr(thing, "__module__", ""))
    if not isinstance(thing, type):
        is_member = isinstance(thing, enum.Enum) or hasattr(type(thing), "__members__")
        is_marker = isinstance(thing, (compat.Primitive, compat.Effect)) or kinds.is_key_implementation(thing)
        return is_member or is_marker or (callable(thing) and _OPERATIONS.match(home) is not None)
    is_record = dataclasses.is_dataclass(thing) or thing.__name__ in ("ShapedArray", "ShapeDtypeStruct")
    is_named_tuple = issubclass(thing, tuple) and hasattr(thing, "_fields")
    is_scalar_type = isinstance(getattr(thing, "dtype", None), np.dtype)
    return (
        is_named_tuple
        or ((is_record or is_scalar_type) and _is_jax(home))
        or _OPERATIONS.match(home) is not None
    )
