"""Write a live value as Python that makes another of its kind."""

from __future__ import annotations

import enum
import inspect
import itertools
import math
import re
import sys
from typing import Any

import jax
import numpy as np

from .. import compat

HOLE = "\0"
MOST_ITEMS, MOST_NUMBERS, DEEPEST = 40, 64, 6
PUBLIC = ["jax.numpy", "jax", "jax.lax", "jax.nn", "jax.random", "jax.numpy.linalg", "jax.numpy.fft"]
PUBLIC += ["jax.lax.linalg", "jax.scipy.linalg", "jax.scipy.special", "jax.scipy.signal", "jax.image"]
PUBLIC += ["jax.sharding", "jax.tree_util", "jax.ops", "jax.debug", "builtins"]
_SHORT = {"jax.numpy": "jnp", "numpy": "np", "jax": "jax", "builtins": ""}
_RANDOMNESS = {"key": "jax.random.key(0)", "rngs": "flax.nnx.Rngs(0)"}
_TRANSFORMATIONS = {"BatchTracer": "vmap", "JVPTracer": "grad", "LinearizeTracer": "grad"}


class Unspellable(Exception):
    pass


class Speller:
    """`exact` keeps the numbers of small arrays. `names` are the program's globals."""

    def __init__(self, names: dict[str, Any], exact: bool = False) -> None:
        self._names, self._exact = names, exact
        self.tracers: list[list[Any]] = []
        self.imports: list[str] = []

    def spell(self, value: Any, depth: int = 0) -> str:
        def each(items: Any) -> list[str]:
            if len(items) > MOST_ITEMS or depth > DEEPEST:
                raise Unspellable
            return [self.spell(item, depth + 1) for item in items]

        kind = type(value)
        if kind is float and not math.isfinite(value):
            return f"float('{value}')"
        if value is None or value is ... or kind in (bool, int, float, complex, str, bytes, range):
            return repr(value)
        if is_array(value):
            return self._array(value)
        if isinstance(value, np.dtype):
            return f"jnp.{value.name}"
        if isinstance(value, enum.Enum):
            return f"{self.name(kind)}.{value.name}"
        if kind is slice:
            return f"slice({', '.join(each([value.start, value.stop, value.step]))})"
        if kind is list:
            return f"[{', '.join(each(value))}]"
        if kind is tuple:
            return f"({''.join(f'{item}, ' for item in each(value))})"
        if kind is dict:
            return "{" + ", ".join(map(": ".join, zip(each(value), each(value.values())))) + "}"
        if isinstance(value, jax.sharding.PartitionSpec):
            return f"jax.sharding.PartitionSpec({', '.join(each(tuple(value)))})"
        if inspect.isclass(value) or hasattr(value, "__name__"):
            return self.name(value)
        constructor, given = self.name(kind), self._constructor_arguments(value)
        texts = {**_RANDOMNESS, **dict(zip(given, each(given.values())))}
        needed = [
            n for n, p in inspect.signature(kind).parameters.items() if p.default is p.empty or n in given
        ]
        return f"{constructor}({', '.join(f'{name}={texts[name]}' for name in needed)})"

    def _constructor_arguments(self, value: Any) -> dict[str, Any]:
        """Dataclasses, named tuples and most layers keep each argument in an attribute of its name."""
        given = {}
        for name, parameter in inspect.signature(type(value)).parameters.items():
            default, kept = parameter.default, getattr(value, name, parameter.default)
            if name in _RANDOMNESS and default is parameter.empty and not is_array(kept):
                if name == "rngs":
                    self.imports.append("import flax.nnx")
            elif kept is parameter.empty:
                raise Unspellable
            elif not (is_linen(value) and name in ("parent", "name")) and (is_array(kept) or kept != default):
                given[name] = kept
        return given

    def name(self, value: Any) -> str:
        """Of a function or a class: the program's own name for it, or the most public one."""
        name, home = getattr(value, "__name__", None), getattr(value, "__module__", None)
        if not isinstance(name, str) or inspect.ismodule(value):
            raise Unspellable
        parts = home.split(".") if isinstance(home, str) and home != "__main__" else []
        parts = list(itertools.takewhile(lambda part: not part.startswith("_"), parts))
        for module in [*PUBLIC, *(".".join(parts[:end]) for end in range(1, len(parts) + 1))]:
            if getattr(sys.modules.get(module), "__dict__", {}).get(name) is value:
                return self._qualified(module, name)
        if self._names.get(name) is value:
            return name
        raise Unspellable

    def _qualified(self, module: str, name: str) -> str:
        for long, short in _SHORT.items():
            if module == long or (module in PUBLIC and module.startswith(long + ".")):
                return f"{short}{module[len(long) :]}.{name}".lstrip(".")
        aliases = {v.__name__: alias for alias, v in self._names.items() if inspect.ismodule(v)}
        known = max((n for n in aliases if f"{module}.".startswith(f"{n}.")), key=len, default=None)
        if known and (known == module or aliases[known] != known):  # `import a` alone may not give `a.b`
            return f"{aliases[known]}{module[len(known) :]}.{name}"
        self.imports.append(f"import {module}")
        return f"{module}.{name}"

    def _array(self, value: Any) -> str:
        shape, on_host = tuple(map(int, value.shape)), isinstance(value, (np.ndarray, np.generic))
        size = str(shape[0] if len(shape) == 1 else shape)
        dtype = _dtype(value.dtype, on_host)
        if isinstance(value, jax.core.Tracer):
            inexact = dtype != "key" and bool(jax.numpy.issubdtype(value.dtype, np.inexact))
            varying = sorted(map(str, compat.varying_axes(value))) if shape else []
            self.tracers.append([shape, dtype, inexact, _transformations(value), varying])
            return HOLE
        if dtype == "key":
            return f"jax.random.split(jax.random.key(0), {size})" if shape else "jax.random.key(0)"
        module = "np" if on_host else "jnp"
        if self._exact and 0 < math.prod(shape) <= MOST_NUMBERS:
            numbers = re.sub(r"\b(nan|inf)\b", r"np.\1", repr(compat.to_host(value).tolist()))
            return f"{module}.array({numbers}, {dtype})"
        return f"{module}.ones({size}, {dtype})"


def is_array(value: Any) -> bool:
    return isinstance(value, (jax.Array, jax.core.Tracer, jax.ShapeDtypeStruct, np.ndarray, np.generic))


def is_linen(value: Any) -> bool:
    return hasattr(type(value), "init_with_output")


def _dtype(dtype: Any, on_host: bool) -> str:
    if compat.is_key(dtype):
        return "key"
    for kind, spelled in ((float, ""), (int, "int"), (bool, "bool"), (complex, "complex")):
        if dtype == (np.dtype(kind) if on_host else jax.dtypes.canonicalize_dtype(kind)):
            return spelled
    if dtype.kind in "OSUMm":
        raise Unspellable
    return f"{'np' if on_host and hasattr(np, dtype.name) else 'jnp'}.{dtype.name}"


def _transformations(tracer: Any) -> list[str]:
    found: list[str] = []
    while isinstance(tracer, jax.core.Tracer):
        found.insert(0, _TRANSFORMATIONS.get(type(tracer).__name__, "jit"))
        tracer = {"vmap": lambda t: t.val, "grad": lambda t: t.primal}.get(found[0], lambda t: None)(tracer)
    return found
