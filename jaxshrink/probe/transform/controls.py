"""Ways to run a program under which a bug in JAX may not show, though a mistake in the program would."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from ..compat.tracing import evaluated
from . import calls
from .forms import REVERSE, Kept

DERIVATIVES = calls.TRANSFORMATIONS - {"vmap"}
NOT_FORWARD = DERIVATIVES - {"jvp", "jacfwd", "hessian"}


def _zeros(kept: Kept, operands: Sequence[Any]) -> list[Any]:
    """The function has been traced, which is all that this asks of it."""
    return [jnp.zeros(aval.shape, aval.dtype) for aval in kept.result_types]


def _forward(kept: Kept, operands: Sequence[Any]) -> list[Any]:
    """The zeros depend on the tangents. Else `jit` would drop them, and never refuse to lower one."""
    zeros = _zeros(kept, operands)
    if kept.kind not in (*REVERSE, "linearize"):
        return zeros
    point = list(operands[: len(kept.jaxpr.in_avals)])  # the rest are tangents
    _, tangents = calls.real_jvp(lambda *primals: evaluated(kept.jaxpr, primals), point, point)
    any_tangent = jnp.any(jnp.array([jnp.any(t) for t in tangents if t.dtype != jax.dtypes.float0]))
    return [jnp.where(any_tangent, zero, zero) for zero in zeros]


def _first_member(kept: Kept, operands: Sequence[Any]) -> list[Any]:
    if kept.params["size"] == 0:
        return _zeros(kept, operands)
    members = [
        jnp.asarray(x)[(*[slice(None)] * axis, 0)] for x, axis in zip(operands, kept.params["in_axes"])
    ]
    results = zip(evaluated(kept.jaxpr, members), kept.params["out_axes"], kept.result_types)
    return [y if i is None else jnp.broadcast_to(jnp.expand_dims(y, i), aval.shape) for y, i, aval in results]


@contextlib.contextmanager
def _without_varying_axes() -> Iterator[None]:
    real = jax.shard_map
    jax.shard_map = lambda *args, **options: real(*args, **{**options, "check_vma": False})
    try:
        yield
    finally:
        jax.shard_map = real


# By the words that the report has for each. A contract says which of them apply.
CONTROLS: dict[str | None, Callable[[], Any]] = {
    None: contextlib.nullcontext,
    "without differentiation": lambda: calls.changed(_zeros, DERIVATIVES, caches=2),
    "in forward mode": lambda: calls.changed(_forward, NOT_FORWARD, caches=3, at_once=True),
    "without vmap": lambda: calls.changed(_first_member, {"vmap"}, caches=4),
    "with check_vma=False": _without_varying_axes,
    "with a wait after each call": contextlib.nullcontext,  # as in any check that seeks no hang
    "without jit": jax.disable_jit,
    "on the CPU": lambda: jax.default_device(jax.devices("cpu")[0]),
}
