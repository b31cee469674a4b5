"""Find the importable name of a primitive, a class or a function, the most public one first."""

from __future__ import annotations

import sys
from typing import Any

from ..frames import owner

PUBLIC = [
    "jax.lax",
    "jax.lax.linalg",
    "jax.random",
    "jax.sharding",
    "jax",
    "jax.core",
    "jax.extend.core.primitives",
    "jax.extend.random",
    "jax.ad_checkpoint",
]

_found: dict[int, tuple[Any, str | None]] = {}


def path_of(thing: Any) -> str | None:
    """A name such as "jax.lax:add_p", or None if only the user's own code has the thing."""
    if id(thing) not in _found:
        _found[id(thing)] = thing, _search(thing, PUBLIC) or _search(thing, _importable())
    return _found[id(thing)][1]


def first_present(*paths: str) -> dict[str, str]:
    """As a parameter: the first of these names that the program has imported, or else the last."""
    present = (
        p for p in paths if p.split(":")[1] in getattr(sys.modules.get(p.split(":")[0]), "__dict__", ())
    )
    return {"is": "named", "path": next(present, paths[-1])}


def _search(thing: Any, modules: list[str]) -> str | None:
    for module in modules:
        for name, value in list(getattr(sys.modules.get(module), "__dict__", {}).items()):
            if value is thing:
                return f"{module}:{name}"
    return None


def _importable() -> list[str]:
    files = {name: getattr(m, "__dict__", {}).get("__file__") for name, m in list(sys.modules.items())}
    names = [n for n, file in files.items() if file and owner(file) != "user" and not n.startswith("_")]
    return sorted(names, key=lambda name: (name.split(".")[0] != "jax", "._" in name, name.count("."), name))
