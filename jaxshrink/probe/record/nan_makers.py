"""Save the operation that made a NaN, and say what is known of it."""

from __future__ import annotations

from typing import Any

import jax
import numpy as np

from .. import compat
from ..capture.encode import Encoder
from ..compat.hooks import Computation
from ..protocol import NanMade
from ..values import sources
from ..values.evaluate import bind_unsharded, typed
from ..values.nans import Maker, healed
from .watcher import MOST_DATA, Watcher


def save_maker(watcher: Watcher, maker: Maker, number: int, computation: Computation, given: Any) -> NanMade:
    """The one equation becomes a computation of its own. `given` are the arguments of the call, if known."""
    avals = [atom.aval for atom in maker.equation.invars]
    operands = [healed(typed(operand, aval)) for operand, aval in zip(maker.operands, avals)]
    jaxpr = jax.make_jaxpr(lambda *given: bind_unsharded(maker.equation, list(given)))(*operands)
    plain = {"arg_shardings": None, "result_shardings": None, "donated_args": (), "num_const_args": 0}
    alone = Computation(number, computation.name, jaxpr, {**computation.options, **plain})
    watcher.save(alone, MOST_DATA)
    watcher.save_arguments(alone, operands)
    return NanMade(
        number,
        list(maker.origin),
        maker.histories,
        list(maker.element),
        computation.calls,
        computation.function,
        computation.argument_names,
        [_culprit(maker, position, element, given) for position, element in maker.culprits().items()],
    )


def _culprit(maker: Maker, position: int, element: tuple[int, ...], given: Any) -> dict[str, Any]:
    number = compat.to_host(np.asarray(maker.operands[position])[element]).item()
    value = Encoder().value(number)
    argument, place = (given and sources.source(maker.addresses[position], element, given)) or (None, [])
    infinity = maker.infinities[position] if np.isinf(number) else None
    return {"operand": position, "value": value, "argument": argument, "element": place, "infinity": infinity}
