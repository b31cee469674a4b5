"""Make a warm worker look to a candidate like a new interpreter."""

from __future__ import annotations

import builtins
import contextlib
import enum
import os
import sys
import threading
from collections.abc import Iterator
from typing import Any

import jax

from ..capture.computation import configuration


@contextlib.contextmanager
def as_main(path: str) -> Iterator[dict[str, Any]]:
    """Yield the globals of a new `__main__`. Afterwards, undo what the file has set."""
    config, variables, search_path = configuration(), dict(os.environ), list(sys.path)
    streams, real_import = (sys.stdin, sys.stdout, sys.stderr), builtins.__import__

    def import_module(name: str, names: Any = None, *rest: Any, **keywords: Any) -> Any:
        """JAX reads its variables when it is imported, and here that was before the file set them."""
        if names is main.__dict__:
            _configure_from({key: text for key, text in os.environ.items() if variables.get(key) != text})
            if name.partition(".")[0] == "jax":
                builtins.__import__ = real_import
        return real_import(name, names, *rest, **keywords)

    def update(name: str, val: Any) -> None:
        """Once a backend has started, JAX refuses to set the number of devices, even to what it is."""
        if name != "jax_num_cpu_devices" or config.get(name) != val:
            type(jax.config).update(jax.config, name, val)

    main = type(sys)("__main__")
    main.__file__ = path
    os.chdir(os.path.dirname(path))
    sys.modules["__main__"], sys.argv = main, [path]
    sys.path.insert(0, os.getcwd())
    builtins.__import__, jax.config.update = import_module, update  # type: ignore[assignment]
    try:
        yield main.__dict__
    finally:
        builtins.__import__ = real_import
        del jax.config.update
        (sys.stdin, sys.stdout, sys.stderr), sys.path[:] = streams, search_path
        for name in [name for name in os.environ if name.startswith("JAX_") and name not in variables]:
            del os.environ[name]
        os.environ.update({name: text for name, text in variables.items() if name.startswith("JAX_")})
        for name, value in configuration().items():
            if config.get(name, value) != value and name != "jax_num_cpu_devices":
                jax.config.update(name, config[name])


def has_lasting_state() -> bool:
    """Whether a file has left a thread or a mesh (some releases cannot unset it)."""
    has_mesh = hasattr(jax.sharding, "set_mesh") and not jax.sharding.get_abstract_mesh().empty
    return has_mesh or sum(not thread.daemon for thread in threading.enumerate()) > 1


def _configure_from(variables: dict[str, str]) -> None:
    for variable, text in variables.items():
        name = variable.lower()
        if variable.startswith("JAX_") and name in jax.config.meta:
            value = _parsed(text, jax.config.meta[name][0])
            if jax.config.values[name] != value:
                jax.config.update(name, value)


def _parsed(text: str, kind: Any) -> Any:
    if kind is bool:
        return text.lower() in ("y", "yes", "t", "true", "on", "1")
    if kind in (int, float) or (isinstance(kind, type) and issubclass(kind, enum.Enum)):
        return kind(text)
    return text
