"""The listener that runs each member of a `vmap` on its own, after a call has failed."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from .. import compat
from ..capture import origins
from ..compat import hooks, tracing
from ..compat.hooks import Computation
from ..protocol import MembersFailed
from ..transform import calls
from ..transform.forms import Kept
from .watcher import Watcher

MOST_MEMBERS, MOST_SHOWN, LARGEST_SHOWN = 1024, 8, 4  # the last in elements


class MemberWatcher(Watcher):
    def __init__(self, *how: Any) -> None:
        super().__init__(*how)
        # For each `vmap`: its function, what that closes over with the operands, and which of those are keys.
        self._latest: dict[origins.Provenance, tuple[Kept, list[Any], dict[int, Any]]] = {}

    def make(self, call: calls.Call, outer: tuple[str, ...]) -> Any:
        return call.in_form(self._tapped) if call.name == "vmap" and not outer else call.real()

    def _tapped(self, kept: Kept, operands: Sequence[Any]) -> list[Any]:
        """Under `jit` the values exist only later. One passes through the callback, to put that first."""
        closed_over, origin, operands = compat.opened(kept.jaxpr)[1], origins.here(), list(operands)
        given = [*closed_over, *operands]
        keys = {i: x.dtype for i, x in enumerate(given) if compat.is_key(compat.type_of(x).dtype)}
        through = next((i for i in range(len(closed_over), len(given)) if i not in keys), None)

        def keep(*arrays: Any) -> Any:
            self._latest[origin] = kept, list(map(np.array, arrays)), keys
            return arrays[through or 0]

        if through is not None:
            plain = list(map(compat.without_keys, given))
            shape = jax.ShapeDtypeStruct(plain[through].shape, compat.type_of(plain[through]).dtype)
            operands[through - len(closed_over)] = jax.pure_callback(keep, shape, *plain)
        axes = tuple(kept.params["in_axes"]), list(kept.params["out_axes"])
        options = {"axis_name": kept.params["axis_name"], "axis_size": kept.params["size"]}
        mapped = jax.vmap(lambda *member: tracing.evaluated(kept.jaxpr, member), *axes, **options)
        return list(mapped(*operands))

    def run(self, computation: Computation, arguments: Sequence[Any], proceed: Callable[[], Any]) -> Any:
        try:
            return super().run(computation, arguments, proceed)
        except Exception:
            if self._latest:
                with hooks.unheard():
                    # A library may have a `vmap` of its own, so the user's come first.
                    for origin in sorted(self._latest, key=lambda origin: bool(origin.library)):
                        if self._some_fail(origin, *self._latest[origin]):
                            break
                self.journal.end_program(1)
            raise

    def _some_fail(
        self, origin: origins.Provenance, kept: Kept, arrays: list[Any], keys: dict[int, Any]
    ) -> bool:
        for i, dtype in keys.items():
            arrays[i] = jax.random.wrap_key_data(arrays[i], impl=compat.key_implementation(dtype))
        jaxpr, closed_over = compat.opened(kept.jaxpr)
        function = jax.jit(functools.partial(tracing.eval_jaxpr, jaxpr))
        failing: list[Any] = []
        tried = min(kept.params["size"], MOST_MEMBERS)
        for index in range(tried):
            pairs = zip(arrays[len(closed_over) :], kept.params["in_axes"])
            member = [array[(*[slice(None)] * axis, index)] for array, axis in pairs]
            try:
                jax.block_until_ready(function(arrays[: len(closed_over)], *member))
            except Exception:
                small = [(n, x) for n, x in zip(kept.names, member) if x.size <= LARGEST_SHOWN]
                values = {n: _text(x) for n, x in small if not compat.is_key(x.dtype)}
                failing.append([index, values if len(failing) < MOST_SHOWN else {}])
        self.journal.write(MembersFailed(list(origin), tried, failing))
        return bool(failing)


def _text(array: Any) -> str:
    return np.array2string(compat.to_host(array), separator=", ", formatter={"float_kind": "{:.5g}".format})
