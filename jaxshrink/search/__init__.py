"""The search engine. It knows no JAX and no Python syntax."""

from jaxshrink.search.engine import Ledger, Pass, PassStats, Search, in_chunks, one_at_a_time, singly
from jaxshrink.search.sizes import shrink_sizes, threshold

__all__ = [
    "Ledger",
    "Pass",
    "PassStats",
    "Search",
    "in_chunks",
    "one_at_a_time",
    "shrink_sizes",
    "singly",
    "threshold",
]
