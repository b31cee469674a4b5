"""Decide whether a compiled result truly disagrees with its reference, and how to assert that."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from .. import compat
from .evaluate import Evaluator
from .rounding import Precise, is_float, widen

MARGIN = 8  # a difference counts once it is this many times what rounding was seen to do
NOISY_RUNS = [(seed, sign) for seed in (1, 2) for sign in (1, -1)]
RTOL = {64: 1e-7, 32: 1e-3, 16: 0.05}  # by bits; 1e-7 is the default of assert_allclose


def disagreement(
    jaxpr: Any, arguments: Sequence[Any], compiled: Sequence[Any], seconds: float, expected: Any = None
) -> dict[str, Any] | None:
    """The first output that is wrong, with tolerances that only a wrong result exceeds.

    The reference is `expected`, or else an evaluation of one operation at a time.
    """
    with np.errstate(all="ignore"), compat.configured(debug_nans=False, debug_infs=False):
        reference = Evaluator(seconds).evaluate(jaxpr, arguments) if expected is None else expected
        got, want = list(map(_numbers, compiled)), list(map(_numbers, reference))
        rtols = [_rtol(aval) for aval in jaxpr.out_avals]
        suspects = [i for i, rtol in enumerate(rtols) if _beyond(got[i], want[i], rtol * abs(want[i])).any()]
        if not suspects:
            return None
        with compat.configured(enable_x64=True):
            given = list(map(widen, arguments))
            runs = [Precise(seconds, *noise).evaluate(jaxpr, given) for noise in [(0, 0), *NOISY_RUNS]]
        for i in suspects:
            honest = [_numbers(run[i]) for run in runs]
            # Where only a reference is right, the float64 runs share the bug, and tell only of the noise.
            centre = want[i] if expected is None else honest[0]
            spread = np.max([_distance(run, centre) for run in honest], axis=0)
            if found := _judge(got[i], want[i], spread, rtols[i]):
                return {"output": i, **found}
    return None


def _judge(got: Any, want: Any, spread: Any, rtol: float) -> dict[str, Any] | None:
    finite = spread[np.isfinite(spread)]
    # By chance the injected errors cancel in a few elements, so none counts as steadier than most.
    floor = np.median(finite) if finite.size and rtol else 0
    allowed = MARGIN * np.maximum(spread, floor) if rtol else np.where(spread > 0, np.inf, 0)
    relative = rtol * np.where(np.isfinite(want), abs(want), 0)
    wrong = _beyond(got, want, 2 * allowed + relative) & np.isfinite(allowed)
    if not wrong.any():
        return None
    atol, element = _round_up(float(np.max(np.where(allowed > relative, allowed, 0)))), None
    if not (math.isfinite(atol) and _beyond(got, want, atol + relative)[wrong].any()):
        element = [int(i) for i in np.argwhere(wrong)[0]]  # other elements are too delicate to assert
        atol = _round_up(float(allowed[tuple(element)]))
    flavour = "values" if (np.isfinite(got) & np.isfinite(want))[wrong].any() else "NaN or infinity"
    return {"element": element, "rtol": rtol, "atol": atol, "flavour": flavour}


def _numbers(value: Any) -> Any:
    array = compat.to_host(value)
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def _rtol(aval: Any) -> float:
    return RTOL.get(jnp.finfo(aval.dtype).bits, 0.5) if is_float(aval.dtype) else 0


def _distance(first: Any, second: Any) -> Any:
    same = (first == second) | (np.isnan(first) & np.isnan(second))
    return np.where(same, 0, np.where(np.isfinite(first - second), abs(first - second), np.inf))


def _beyond(got: Any, want: Any, tolerance: Any) -> Any:
    distance = _distance(got, want)
    return np.isinf(distance) | (distance > tolerance)


def _round_up(number: float) -> float:
    if number == 0 or not math.isfinite(number):
        return number
    exponent = math.floor(math.log10(number))
    return float(f"{math.ceil(number / 10.0**exponent)}e{exponent}")
