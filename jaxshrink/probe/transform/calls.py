"""Wrap `jax.grad`, `jax.vmap` and the rest, so that each call can be watched or changed."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any

import jax

from ..compat import tracing
from .forms import CALLERS, MAKERS, Apply

TRANSFORMATIONS = frozenset([*MAKERS, *CALLERS])
real_vjp, real_jvp = jax.vjp, jax.jvp


@dataclass(frozen=True)
class Call:
    name: str
    real: Callable[[], Any]
    in_form: Callable[[Apply], Any]  # the same call, through its form


class _State(threading.local):
    apply: Apply | None = None
    names: Collection[str] = ()  # of the transformations that go through `apply`
    at_once: bool = False
    under_way: tuple[str, ...] = ()


_state = _State()
# Is given each call that is not changed, and the names of those around it. It returns the call's result.
_listeners: list[Callable[[Call, tuple[str, ...]], Any]] = []


@contextlib.contextmanager
def changed(apply: Apply, names: Collection[str], caches: int, at_once: bool = False) -> Iterator[None]:
    """Inside, the transformations with these names go through `apply`. Each use has its own `caches`.

    `vjp` and `linearize` get there only when the function that they return is called, unless `at_once`.
    """
    before = _state.apply, _state.names, _state.at_once
    _state.apply, _state.names, _state.at_once = apply, names, at_once
    try:
        with tracing.with_own_caches(caches):
            yield
    finally:
        _state.apply, _state.names, _state.at_once = before


def change_for_good(apply: Apply, names: Collection[str]) -> None:
    """As `changed`, for the rest of this thread's life."""
    _state.apply, _state.names = apply, names


def _make(call: Call) -> Any:
    if _state.apply:
        if call.name not in _state.names:
            return call.real()
        result = call.in_form(_state.apply)
        if _state.at_once and call.name in ("vjp", "linearize"):
            result[1]()
        return result
    outer, _state.under_way = _state.under_way, (*_state.under_way, call.name)
    try:
        return _listeners[0](call, outer) if _listeners else call.real()
    finally:
        _state.under_way = outer


def _maker(name: str, real: Any) -> Any:
    def make(*options: Any, **keywords: Any) -> Any:
        if name == "shard_map" and not options and "f" not in keywords:  # as a decorator
            return lambda function: make(function, **keywords)
        transformed = real(*options, **keywords)

        @functools.wraps(transformed)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            def in_form(apply: Apply) -> Any:
                function = MAKERS[name](apply, *options, **keywords) if name in MAKERS else transformed
                return function(*args, **kwargs)

            return _make(Call(name, lambda: transformed(*args, **kwargs), in_form))

        return wrapper

    return make


def _caller(name: str, real: Any) -> Any:
    def call(*args: Any, **kwargs: Any) -> Any:
        return _make(Call(name, lambda: real(*args, **kwargs), lambda a: CALLERS[name](a, *args, **kwargs)))

    return call


@functools.cache
def install() -> None:
    """`shard_map` has no form. It is wrapped because it may refuse what a transformation inside it makes."""
    for name in MAKERS:
        tracing.replace_function(jax, name, functools.partial(_maker, name))
    for name in CALLERS:
        tracing.replace_function(jax, name, functools.partial(_caller, name))
    tracing.replace_function(
        tracing.module_of_shard_map(), "shard_map", functools.partial(_maker, "shard_map")
    )


def listen(listener: Callable[[Call, tuple[str, ...]], Any]) -> None:
    install()
    _listeners[:] = [listener]
