"""See a call's results after JAX's fast path has made it, as `jax_debug_nans` does."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from jax._src import api, config

_state: Any = getattr(api, "_post_hook_state", None)
CAN_BE_SEEN = _state is not None  # since jax 0.8


def see(hook: Callable[[Any, Any, Any, Any], None] | None) -> None:
    """`hook` gets the function, its arguments, its keywords and its results. None gives JAX its own back."""
    if not CAN_BE_SEEN or (hook is None and api._post_hook_state is _state):
        return
    if hook is None:
        api._post_hook_state = _state
        _state.set_local(config.config_ext.unset)
        api._update_debug_special_global(None)
        return
    # JAX would put its own hook, or none, in the place of ours whenever `jax_debug_nans` is set.
    api._post_hook_state = SimpleNamespace(set_global=lambda _: None, set_local=lambda _: None)
    _state.set_global(hook)
    _state.set_local(config.config_ext.unset)


def through_python(function: Any, arguments: Any, keywords: Any) -> Any:
    """Make the call again, so that a listener hears it."""
    return function._cache_miss(*arguments, **keywords)[0]
