"""Group the items whose failures and reduced programs match."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from jaxshrink.execute.failure.record import BACKEND_ERRORS

# What one spelling of an operation adds and another does not: `lax.switch` clamps, `lax.cond` converts.
_GLUE = {
    *("broadcast_in_dim", "clamp", "convert_element_type", "copy", "iota", "jit", "pjit", "reshape"),
    *("select_n", "squeeze", "eq", "ne", "lt", "le", "gt", "ge", "pvary"),
}
# Two searches of one bug may stop an operation apart.
LEAST_OVERLAP = 0.6


def find_duplicates(entries: Sequence[Mapping[str, Any]], repros: Mapping[str, str]) -> list[list[str]]:
    """Groups of two or more names. Each member matches the first of its group."""
    groups: list[tuple[tuple[str, str], set[str], list[str]]] = []
    for entry in entries:
        if entry["status"] != "reduced":
            continue
        if not entry.get("shrunk", True) and entry["failure"]["error"] == "AssertionError":
            continue  # two failed assertions read alike, whatever their bugs
        error = entry["failure"]["error"]
        failure = (BACKEND_ERRORS[0] if error in BACKEND_ERRORS else error, entry["failure"]["fingerprint"])
        operations = _operations(entry, repros.get(entry["name"], ""))
        for other_failure, others, names in groups:
            overlaps = len(operations & others) >= LEAST_OVERLAP * len(operations | others)
            if failure == other_failure and overlaps:
                names.append(entry["name"])
                break
        else:
            groups.append((failure, operations, [entry["name"]]))
    return [names for *_, names in groups if len(names) > 1]


def _operations(entry: Mapping[str, Any], repro: str) -> set[str]:
    if entry["route"] == "installation":
        return set()
    if primitives := {name.replace("scan", "while") for name in entry["primitives"]}:
        return primitives - _GLUE or primitives
    # Without a jaxpr, the functions that it calls stand in, less those that only make operands.
    called = set(re.findall(r"\.(\w+)\(|^@.*\.(\w+)$", repro, re.MULTILINE))
    return {"".join(names) for names in called} - {"ones", "zeros", "array", "arange", "float32", "update"}
