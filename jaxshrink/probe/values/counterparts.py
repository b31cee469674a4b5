"""NumPy and SciPy as the reference for the functions that JAX has named after theirs."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from .derivatives import MARGIN, as_numbers, is_gross, largest_difference, needs_no_tolerance, nudged

MODULES = ["jax.numpy", "jax.numpy.linalg", "jax.numpy.fft"]
MODULES += ["jax.scipy.special", "jax.scipy.linalg", "jax.scipy.signal"]
# More than one result of these is right, or they do more than compute.
NO_REFERENCE = re.compile(
    "eig|svd|qr|schur|hessenberg|lu|cho_|roots|argsort|(arg)?partition|empty|save|load|from|_"
)


def quietly(function: Callable[..., Any], arguments: Sequence[Any]) -> list[Any] | None:
    """NumPy's results. None if it refuses, or warns as of a division by zero, where JAX may differ."""
    try:
        with warnings.catch_warnings(), np.errstate(all="warn", under="ignore"):
            warnings.simplefilter("ignore")
            warnings.simplefilter("error", RuntimeWarning)
            results = function(*(np.array(x) if hasattr(x, "dtype") else x for x in arguments))
    except Exception:
        return None
    return list(
        map(np.asarray, jax.tree_util.tree_leaves(tuple(results) if isinstance(results, tuple) else results))
    )


def unlike_numpy(
    results: Sequence[Any], counterpart: Callable[..., Any], arguments: Sequence[Any]
) -> dict[str, Any] | None:
    """Which result differs from the counterpart's, by far more than a nudge of the arguments moves that."""
    expected = quietly(counterpart, arguments)
    if expected is None or len(expected) != len(results):
        return None
    for which, (result, reference) in enumerate(zip(results, expected)):
        if np.shape(result) != reference.shape or reference.dtype.kind not in "biufc":
            continue
        with np.errstate(all="ignore"):  # JAX's integers are narrower, and overflow sooner
            got, want = as_numbers(result), as_numbers(reference.astype(result.dtype))
        if not is_gross(error := largest_difference(got, want), want):
            continue
        moved = [quietly(counterpart, [nudged(x, sign) for x in arguments]) for sign in (1, -1)]
        others = [as_numbers(run[which]) for run in moved if run and run[which].shape == reference.shape]
        if len(others) == 2 and error > MARGIN * max(
            largest_difference(x, as_numbers(reference)) for x in others
        ):
            return {
                "which": which,
                "is_exact": needs_no_tolerance(result, want),
                "is_finite": bool(np.isfinite(want).all()),
            }
    return None
