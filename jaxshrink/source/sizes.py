"""Shrink the integers. Equal ones change together, since they are most often the same axis."""

from collections import defaultdict

import libcst as cst

from jaxshrink.search import Pass, Search
from jaxshrink.source.code import Code, Edit

MOST_SIZES = 8  # Hypothesis takes some ten checks for each


def _is_an_exponent(parent: cst.CSTNode) -> bool:
    """Of a variable. `x ** 1` would only puzzle the reader."""
    if not (isinstance(parent, cst.BinaryOperation) and isinstance(parent.operator, cst.Power)):
        return False
    return not isinstance(parent.left, cst.Integer)


def _shrink_integers(search: Search[Code]) -> None:
    code = search.best
    groups: dict[int, list[cst.Integer]] = defaultdict(list)
    for number in code.tree.walk(cst.Integer):
        if number.evaluated_value > 1 and not _is_an_exponent(code.tree.parent[number]):
            groups[number.evaluated_value].append(number)
    sizes = sorted(groups, reverse=True)[:MOST_SIZES]

    def fails(vector: tuple[int, ...]) -> bool:
        changes = {number: str(new) for old, new in zip(sizes, vector) for number in groups[old]}
        return search.still_fails(code.edited([Edit(changes)]))  # type: ignore[arg-type]

    if not sizes or fails((1,) * len(sizes)) or sizes == [2]:
        return
    from jaxshrink.size_search import shrink_sizes

    shrink_sizes(sizes, fails)


shrink_integers = Pass("shrink_integers", _shrink_integers)
