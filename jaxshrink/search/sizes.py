"""Shrink a vector of sizes with Hypothesis, and a single large one by bisection."""

import functools
from collections.abc import Callable, Sequence


def shrink_sizes(sizes: Sequence[int], fails: Callable[[tuple[int, ...]], bool]) -> tuple[int, ...]:
    """Return the smallest sizes found, each between 1 and what it was, for which `fails` holds.

    `fails` is known to hold for `sizes`, and is asked about any other vector at most once.
    """
    # Importing Hypothesis takes a third of a second, and most repros end with nothing to shrink.
    from jaxshrink.search.hypothesis_backend import find_smallest

    original = tuple(sizes)
    return find_smallest(original, functools.cache(lambda vector: vector == original or fails(vector)))


def threshold(size: int, fails: Callable[[int], bool]) -> int:
    """Where a failure that shows at `size` begins, approached from below, since large checks are slow."""
    if not fails(size - 1):
        return size
    passing, failing = 0, size - 1
    while failing - passing > 1:
        middle = min(max(4 * passing, 4), (passing + failing) // 2)
        passing, failing = (passing, middle) if fails(middle) else (middle, failing)
    return failing
