"""Hypothesis shrinks only what it drew, so this backend makes it draw the sizes that we have."""

import random
import tempfile
from collections.abc import Callable
from typing import Any

from hypothesis import HealthCheck, Phase, Verbosity, configuration, find, settings
from hypothesis import strategies as st
from hypothesis.internal.conjecture.providers import AVAILABLE_PROVIDERS, HypothesisProvider

BACKEND = "jaxshrink-largest"


class Largest(HypothesisProvider):
    """Draws the upper bound of every integer."""

    def draw_integer(self, min_value: Any = None, max_value: Any = None, **_: Any) -> int:
        return int(max_value)


def find_smallest(sizes: tuple[int, ...], fails: Callable[[tuple[int, ...]], bool]) -> tuple[int, ...]:
    AVAILABLE_PROVIDERS[BACKEND] = f"{__name__}.Largest"
    options = settings(
        backend=BACKEND,
        max_examples=5,
        database=None,
        deadline=None,
        derandomize=False,
        phases=[Phase.generate, Phase.shrink],
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )
    vectors = st.tuples(*(st.integers(1, size) for size in sizes))
    with tempfile.TemporaryDirectory(prefix="jaxshrink-") as home:
        configuration.set_hypothesis_home_dir(home)  # or it leaves .hypothesis/ in the user's folder
        try:
            return find(vectors, fails, settings=options, random=random.Random(0))
        finally:
            configuration.set_hypothesis_home_dir(None)
