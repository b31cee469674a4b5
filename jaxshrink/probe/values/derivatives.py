"""Judge a function's derivative, or its `vmap`, on given arguments. In doubt, nothing is wrong."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

STEP = 1e-4  # that of `check_grads`
MARGIN = 20  # an error counts once it is this many times what is uncertain
# An error must be this large, beside the derivative or beside 1, by the bits of the dtype.
GROSS = {64: 1e-3, 32: 0.05}
# What `check_grads` allows. Finite differences must be well within it, or it would fail after the fix too.
TOLERANCE = {64: 1e-5, 32: 2e-3}


def as_numbers(tree: Any) -> Any:
    arrays = [np.asarray(leaf) for leaf in jax.tree_util.tree_leaves(tree)]
    return np.concatenate([a.astype(complex if a.dtype.kind == "c" else float).ravel() for a in arrays])


def nan_in_gradient(function: Any, arguments: Sequence[Any], infinities: bool) -> dict[str, Any] | None:
    """Which argument's gradient has a NaN, though the value is finite and no argument is NaN."""
    value, gradients = jax.value_and_grad(function, tuple(range(len(arguments))))(*arguments)
    given = as_numbers(arguments)
    if (
        not np.isfinite(as_numbers(value)).all()
        or np.isnan(given).any()
        or (np.isinf(given).any() and not infinities)
    ):
        return None
    for which, gradient in enumerate(gradients):
        if len(elements := np.argwhere(np.isnan(as_numbers(gradient)).reshape(np.shape(gradient)))):
            return {"check": "nan", "which": which, "element": elements[0].tolist()}
    return None


def wrong_derivative(function: Any, arguments: Sequence[Any]) -> dict[str, Any] | None:
    """How to show that it is wrong. {"check": "none"} if it is surely right, and None if that is unknown."""
    primals, random = [jnp.asarray(x) for x in arguments], np.random.RandomState(0)
    value, pull_back = jax.vjp(function, *primals)
    bits = min(jnp.finfo(x.dtype).bits for x in [*primals, *jax.tree_util.tree_leaves(value)])
    if bits not in GROSS or any(np.iscomplexobj(x) for x in [*primals, as_numbers(value)]):
        return None
    direction = [np.asarray(random.randn(*x.shape), x.dtype) for x in primals]
    weights = jax.tree_util.tree_map(lambda y: np.asarray(random.randn(*y.shape), y.dtype), value)
    terms = as_numbers(pull_back(weights)) * as_numbers(direction)
    try:
        forward = as_numbers(jax.jvp(function, primals, direction)[1]) @ as_numbers(weights)
    except (TypeError, NotImplementedError):  # a custom_vjp has no forward mode
        forward = None

    def at(step: float) -> float:
        moved = [x + np.asarray(step * d, x.dtype) for x, d in zip(primals, direction)]
        return float(as_numbers(function(*moved)) @ as_numbers(weights))

    reverse, centre, above, below = terms.sum(), at(0), at(STEP), at(-STEP)
    slope, wider = (above - below) / (2 * STEP), (at(3 * STEP) - at(-3 * STEP)) / (6 * STEP)
    if not np.isfinite([reverse, forward or 0, slope, wider]).all():
        return None
    scale = max(1, abs(slope), abs(reverse), 1e-3 * abs(terms).sum())
    noise = abs(slope - wider) + abs(centre) * float(jnp.finfo(f"float{bits}").eps) / STEP / 4
    kink = abs((above - centre) - (centre - below)) / STEP
    error = max(abs(mode - slope) for mode in (reverse, forward) if mode is not None)
    if error > max(GROSS[bits] * scale, MARGIN * (noise + kink)) and noise < TOLERANCE[bits] * scale / 2:
        return {"check": "differences" if forward is not None else "reverse differences", "which": 0}
    if forward is not None and abs(forward - reverse) > GROSS[bits] * max(
        scale, abs(forward), abs(terms).sum()
    ):
        return {"check": "modes", "which": 0}
    return {"check": "none"} if error < TOLERANCE[bits] * scale else None


def wrong_map(function: Any, arguments: Sequence[Any], in_axes: Sequence[int]) -> dict[str, Any] | None:
    """Which result differs between `vmap` and a loop, by far more than a nudge of the arguments moves it."""

    def looped(arrays: Sequence[Any]) -> list[Any]:
        members = zip(*(jnp.moveaxis(jnp.asarray(x), axis, 0) for x, axis in zip(arrays, in_axes)))
        results = [jax.tree_util.tree_leaves(function(*member)) for member in members]
        return [as_numbers(column) for column in zip(*results)]

    mapped = jax.tree_util.tree_leaves(jax.vmap(function, tuple(in_axes))(*arguments))
    expected = looped(arguments)
    for which, (got, want) in enumerate(zip(map(as_numbers, mapped), expected)):
        if is_gross(error := largest_difference(got, want), want):
            moved = [looped([nudged(x, sign) for x in arguments])[which] for sign in (1, -1)]
            if error > MARGIN * max(largest_difference(other, want) for other in moved):
                is_exact = needs_no_tolerance(mapped[which], want)
                return {"check": "exact loop" if is_exact else "loop", "which": which}
    return None


def nudged(x: Any, sign: int) -> Any:
    """A few units in the last place away."""
    if not jnp.issubdtype(dtype := jnp.result_type(x), np.floating):
        return x
    change = np.random.RandomState(0).choice([-sign, sign], np.shape(x)) * 8 * float(jnp.finfo(dtype).eps)
    return np.asarray(np.asarray(x) * (1 + change), dtype)


def is_gross(error: float, want: Any) -> bool:
    return bool(error > 0.05 * max(1, np.abs(want[np.isfinite(want)]).max(initial=0)))


def needs_no_tolerance(result: Any, want: Any) -> bool:
    """Whether nothing is rounded: the result has integers, or has each wanted number in some place."""
    has_integers = not jnp.issubdtype(result.dtype, np.inexact)
    return has_integers or bool(np.isin(want[np.isfinite(want)], as_numbers(result)).all())


def largest_difference(got: Any, want: Any) -> float:
    """Infinite if only one has a number somewhere. NaN and infinity count as the same."""
    finite = np.isfinite(want)
    if (np.isfinite(got) != finite).any():
        return float("inf")
    return float(np.abs(got[finite] - want[finite]).max(initial=0))
