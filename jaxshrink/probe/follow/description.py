"""What the source passes need to know of a value that an expression gave."""

from __future__ import annotations

import hashlib
import inspect
import re
from typing import Any

import jax
import numpy as np

from .. import compat
from ..frames import owner
from ..protocol import log_fault
from .spelling import Speller, Unspellable, is_array, is_linen

MOST_LEAVES, LONGEST = 1000, 4000
LARGEST_COMMON, LONGEST_COMMON = 9, 20  # a whole number, and a text


def describe(value: Any, names: dict[str, Any]) -> dict[str, Any]:
    """The fields of the driver's `Value`. Odd objects raise anything, and then a field stays empty."""

    def attempt(function: Any) -> Any:
        try:
            found = function(value)
        except Unspellable:
            return None
        except Exception:
            log_fault("describing a value")
            return None
        return None if isinstance(found, str) and len(found) > LONGEST else found

    speller = Speller(names)
    template = attempt(speller.spell)
    exact = template and ".ones(" in template and attempt(Speller(names, exact=True).spell)
    return {
        "kind": attempt(_kind) or "",
        "outline": attempt(_outline) or "",
        "template": template,
        "exact": exact or None,
        "tracers": speller.tracers if template else [],
        "imports": speller.imports if template else [],
        "digest": attempt(_digest) or "",
        "is_telling": bool(attempt(_is_telling)),
        "identity": id(value),
        "line": attempt(_line),
    }


def _kind(value: Any) -> str:
    if type(value) in (bool, int, float, complex):
        return f"{type(value).__name__}/0"
    if is_array(value):
        name = re.sub(r"^(?:u|b(?=f))|[\d<].*", "", value.dtype.name)
        return f"{name}/{min(len(value.shape), 2)}"
    if type(value) is tuple and all(type(item) is int for item in value):
        return "sizes"
    if isinstance(value, jax.sharding.Sharding):
        return "sharding"
    if type(value) in (list, tuple, dict):
        leaves = jax.tree_util.tree_leaves(value)[:MOST_LEAVES]
        return " ".join(["tree", *sorted(set(map(_kind, leaves)))])
    if callable(value):
        return "flax module" if is_linen(value) else "callable"
    return f"other:{type(value).__name__}" if type(value).__module__.startswith("jax") else "other"


def _outline(value: Any) -> str:
    """All but the numbers in its arrays."""

    def of_leaf(leaf: Any) -> str:
        if is_array(leaf):
            is_placed = type(leaf).__name__ == "ArrayImpl" and leaf._committed
            return f"{leaf.dtype}{leaf.shape}{leaf.sharding if is_placed else ''}"
        is_plain = type(leaf).__module__ == "builtins" and not callable(leaf)
        is_placement = isinstance(
            leaf, (jax.sharding.Sharding, jax.sharding.Mesh, jax.sharding.PartitionSpec)
        )
        return repr(leaf) if is_plain or is_placement else type(leaf).__name__

    leaves, tree = jax.tree_util.tree_flatten(value)
    return hashlib.sha256(repr([str(tree), *map(of_leaf, leaves[:MOST_LEAVES])]).encode()).hexdigest()[:16]


def _digest(value: Any) -> str:
    digest = hashlib.sha256()
    for leaf in jax.tree_util.tree_leaves(value):
        if isinstance(leaf, (jax.core.Tracer, jax.ShapeDtypeStruct)):
            digest.update(f"{leaf.shape}{leaf.dtype}".encode())
        elif is_array(leaf):
            digest.update(str(leaf.shape).encode() + compat.to_host(leaf).tobytes())
        else:
            digest.update(
                (repr(leaf) if type(leaf).__module__ == "builtins" and not callable(leaf) else "").encode()
            )
    return digest.hexdigest()[:16]


def _is_telling(value: Any) -> bool:
    """Zeros, ones, NaNs, flags, small counts and unseen contents could come from any code."""

    def tells(leaf: Any) -> bool:
        if isinstance(leaf, (jax.core.Tracer, jax.ShapeDtypeStruct)):
            return False
        if not (is_array(leaf) or isinstance(leaf, (int, float, complex))):
            return isinstance(leaf, str) and len(leaf) > LONGEST_COMMON
        sizes = np.abs(compat.to_host(leaf) if is_array(leaf) else np.asarray(leaf))
        if sizes.size == 1 and sizes.dtype.kind in "iu":
            return bool(sizes.item() > LARGEST_COMMON)
        return bool(((sizes != 0) & (sizes != 1) & np.isfinite(sizes)).any())

    return any(map(tells, jax.tree_util.tree_leaves(value)))


def _line(value: Any) -> int | None:
    """For a method or a callable object of the program's, the line that defines what a call runs."""
    method = value if inspect.ismethod(value) else None
    if callable(value) and type(value).__module__ == "__main__":
        method = value.__call__
    code = inspect.unwrap(getattr(method, "__func__", method)).__code__ if method else None
    return code.co_firstlineno if code and owner(code.co_filename) == "user" else None
