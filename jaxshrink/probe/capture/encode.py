"""Turn the types, arrays, shardings and parameters of one computation into JSON's plain data."""

from __future__ import annotations

import dataclasses
import enum
import functools
import math
import os
from collections.abc import Iterable, Mapping
from typing import Any

import jax
import numpy as np

from .. import compat
from ..compat import kinds
from .paths import path_of

AXIS_NAMES = "xyzwvu"


class Encoder:
    """Arrays of up to `array_bytes` go to files in `folder`. Mesh axes lose the user's names.

    In a folder that is `movable`, a file goes by its name alone.
    """

    def __init__(
        self, folder: str = "", array_bytes: int = 0, rename: bool = True, movable: bool = False
    ) -> None:
        self.left_out = 0  # the bytes of the arrays that were too large
        self._movable = movable
        self.types: list[dict[str, Any]] = []
        self.axes: dict[str, list[Any]] = {}
        self._folder, self._array_bytes, self._rename = folder, array_bytes, rename
        self._type_numbers: dict[Any, int] = {}
        self._names: dict[Any, str] = {}
        self._files: dict[int, tuple[Any, str]] = {}

    def type(self, aval: Any) -> int:
        if aval not in self._type_numbers:
            self._type_numbers[aval] = self.add_type(self._type(aval))
        return self._type_numbers[aval]

    def add_type(self, plain: dict[str, Any]) -> int:
        self.types.append(plain)
        return len(self.types) - 1

    def _type(self, aval: Any) -> dict[str, Any]:
        if not hasattr(aval, "dtype"):
            return {"shape": [], "dtype": "token"}
        plain: dict[str, Any] = {"shape": [int(size) for size in aval.shape], "dtype": self.dtype(aval.dtype)}
        if kinds.is_reference_type(aval):
            return {**plain, "ref": True}
        sharding = getattr(aval, "sharding", None)
        if sharding is not None and any(sharding.spec):
            plain["sharding"] = self.sharding(sharding, len(aval.shape))
        return {**plain, "weak": bool(getattr(aval, "weak_type", False))}

    def dtype(self, dtype: Any) -> str:
        if compat.is_key(dtype):
            return f"key<{compat.key_implementation(dtype)}>"
        return "float0" if dtype == jax.dtypes.float0 else str(getattr(dtype, "name", dtype))

    def array(self, value: Any) -> dict[str, Any] | None:
        """A scalar in place, an array as a file, or None for one that is too large to read."""
        shape = np.shape(value)
        if not shape and not compat.is_key(getattr(value, "dtype", np.bool_)):
            return {"scalar": self.value(compat.to_host(value).item())}
        if (size := math.prod(shape) * value.dtype.itemsize) > self._array_bytes:
            self.left_out += size
            return None
        if id(value) not in self._files:
            path = os.path.join(self._folder, f"{os.urandom(8).hex()}.npy")
            np.save(path, compat.to_host(value))
            self._files[id(value)] = value, os.path.basename(path) if self._movable else path
        return {"file": self._files[id(value)][1]}

    def axis(self, name: Any) -> Any:
        """The name of a mesh axis, or the names in a collection of them."""
        if isinstance(name, (tuple, list, set, frozenset)):
            names = [self.axis(one) for one in name]
            return names if isinstance(name, (tuple, list)) else sorted(names)
        if name is None or isinstance(name, (int, np.integer)):
            return self.value(name)
        if name not in self._names:
            count = len(self._names)
            fresh = AXIS_NAMES[count] if count < len(AXIS_NAMES) else f"x{count}"
            self._names[name] = fresh if self._rename else str(name)
        return self._names[name]

    def add_axis(self, name: Any, size: int, kind: str = "Auto") -> str:
        self.axes.setdefault(self.axis(name), [int(size), kind])
        return str(self.axis(name))

    def mesh(self, mesh: Any) -> list[str]:
        axis_types = getattr(mesh, "axis_types", None)
        if not isinstance(axis_types, tuple):
            axis_types = [None] * len(mesh.shape)
        return [
            self.add_axis(name, size, "Explicit" if getattr(kind, "name", "") == "Explicit" else "Auto")
            for (name, size), kind in zip(mesh.shape.items(), axis_types)
        ]

    def spec(self, spec: Any) -> list[Any]:
        """For each array axis the mesh axes that split it, or None where it is unconstrained."""
        free = jax.sharding.PartitionSpec.UNCONSTRAINED
        parts: list[Any] = []
        for part in getattr(spec, "partitions", spec):
            if part is free:
                parts.append(None)
            elif part is None:
                parts.append([])
            else:
                parts.append(self.axis(part if isinstance(part, tuple) else [part]))
        return _trimmed(parts)

    def explicit_sharding(self, sharding: Any, rank: int) -> Any:
        """An operation's `out_sharding`. JAX also fills one in under a mesh for which it means nothing."""
        axis_types = getattr(getattr(sharding, "mesh", None), "axis_types", None)
        if isinstance(axis_types, tuple) and all(kind.name != "Explicit" for kind in axis_types):
            return None
        return self.value(sharding, rank)

    def sharding(self, sharding: Any, rank: int) -> dict[str, Any] | None:
        """Any sharding as a mesh and a spec. None if it says no more than "the default device"."""
        sharding = compat.as_given(sharding)
        if not isinstance(sharding, jax.sharding.Sharding):
            return None
        memory = sharding.memory_kind if sharding.memory_kind == "pinned_host" else None
        if isinstance(sharding, jax.sharding.NamedSharding):
            mesh, spec = self.mesh(sharding.mesh), self.spec(sharding.spec)
        elif len(sharding.device_set) > 1 or memory:
            parts = compat.tiling(sharding, rank)
            spec = [[self.add_axis(f"part{i}of{n}", n)] if n > 1 else [] for i, n in enumerate(parts)]
            spec = _trimmed(spec)
            mesh = [name for names in spec for name in names]
            copies = len(sharding.device_set) // math.prod(parts)
            mesh += [self.add_axis(f"copies{copies}", copies)] if copies > 1 or not mesh else []
        else:
            return None
        return {"is": "sharding", "mesh": mesh, "spec": spec, "memory": memory} if mesh else None

    def shardings(self, shardings: Iterable[Any], avals: Iterable[Any]) -> list[Any]:
        return [self.sharding(one, len(getattr(aval, "shape", ()))) for one, aval in zip(shardings, avals)]

    def value(self, value: Any, rank: int = 0) -> Any:
        """A parameter. What cannot be rebuilt from public or importable parts is marked opaque."""
        if isinstance(value, enum.Enum) or hasattr(type(value), "__members__"):
            return self._named(type(value), f".{value.name}")
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, (bool, str)):
            return value
        for plain in (int, float):
            if isinstance(value, plain):
                return plain(value)
        if isinstance(value, complex):
            return {"is": "complex", "parts": [value.real, value.imag]}
        if kinds.is_key_dtype(value):
            return {"is": "dtype", "name": self.dtype(value)}
        if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
            return {"is": "dtype", "name": self.dtype(np.dtype(value))}
        if isinstance(value, jax.sharding.Sharding) or kinds.is_unspecified_sharding(value):
            return self.sharding(value, rank)
        if kinds.is_array_type(value):
            return self._built(type(value), {"shape": value.shape, "dtype": value.dtype})
        return self._compound(value, rank)

    def _compound(self, value: Any, rank: int) -> Any:
        if kinds.is_key_implementation(value):
            return self._named(value)
        if kinds.is_layout(value):
            return self._built(type(value), compat.layout_fields(value))
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return self._built(type(value), dict(zip(value._fields, value)))
        if isinstance(value, (tuple, list, range)):
            return [self.value(item, rank) for item in value]
        if isinstance(value, (set, frozenset)):
            return {"is": "built", "path": "builtins:frozenset", "fields": {"": self.value(sorted(value))}}
        if isinstance(value, Mapping) and all(isinstance(key, str) and key.isidentifier() for key in value):
            return self._built(dict, value)
        if isinstance(value, np.ndarray) and value.size <= 1024:
            fields = {"": self.value(value.tolist()), "dtype": self.value(value.dtype)}
            return {"is": "built", "path": "numpy:array", "fields": fields}
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            pairs = [(f, getattr(value, f.name)) for f in dataclasses.fields(value) if f.init]
            return self._built(type(value), {f.name: given for f, given in pairs if given is not f.default})
        shared = callable(value) or isinstance(value, (compat.Primitive, compat.Effect))
        fresh = isinstance(value, functools.partial) or "<" in getattr(value, "__qualname__", "")
        return self._named(value) if shared and not fresh else _opaque(value)

    def _named(self, thing: Any, suffix: str = "") -> dict[str, Any]:
        path = path_of(thing)
        return {"is": "named", "path": path + suffix} if path else _opaque(thing)

    def _built(self, kind: Any, fields: Mapping[str, Any]) -> dict[str, Any]:
        path = "builtins:dict" if kind is dict else path_of(kind)
        plain = {name: self.value(field) for name, field in fields.items()}
        return {"is": "built", "path": path, "fields": plain} if path else _opaque(kind)


def _trimmed(spec: list[Any]) -> list[Any]:
    while spec and spec[-1] == []:
        spec.pop()
    return spec


def is_opaque(plain: Any) -> bool:
    """Whether any part of an encoded value cannot be printed."""
    if isinstance(plain, dict):
        return plain.get("is") == "opaque" or any(map(is_opaque, plain.values()))
    return isinstance(plain, list) and any(map(is_opaque, plain))


def _opaque(value: Any) -> dict[str, Any]:
    return {"is": "opaque", "what": type(value).__name__}
