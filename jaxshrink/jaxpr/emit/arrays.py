"""Arrays as literals or one-line constructions. Only large recorded ones go to a file."""

import io
import math
import zlib
from typing import Any

import numpy as np

from jaxshrink.jaxpr.emit.expr import NUMPY_DTYPES, Expr, call, dtype, expr, key_call
from jaxshrink.jaxpr.program import ONES, ZEROS, Data, Fill, Noise, Ramp, Style, Type, Value

LARGEST_LITERAL = 32
KEY_WORDS = {"key<threefry2x32>": 2, "key<rbg>": 4, "key<unsafe_rbg>": 4}


class Arrays:
    def __init__(self, style: Style, x64: bool) -> None:
        self.files: dict[str, bytes] = {}
        self._names: dict[Data, str] = {}
        self._style = style
        bits = 64 if x64 else 32
        self._python = {"bool": "bool", f"int{bits}": "int", f"float{bits}": "float"}
        self._python[f"complex{2 * bits}"] = "complex"

    def array(self, type: Type, value: Value, module: str = "np") -> Expr:
        """`module` is "np" or "jnp"."""
        if type.dtype == "token":
            return call("lax.create_token")
        if type.is_key:
            return self._key(type, value)
        if not type.shape and not isinstance(value, Data) and type.dtype != "float0":
            return self._scalar(type, value)
        shape = type.shape[0] if len(type.shape) == 1 else type.shape
        if type.weak and isinstance(value, Fill) and type.dtype in self._python and module == "jnp":
            return call("jnp.full", shape, _number(value.scalar, type))
        kind = self._dtype(type, module)
        if value in (ZEROS, ONES):
            return call(f"{module}.{'zeros' if value == ZEROS else 'ones'}", shape, *kind)
        if isinstance(value, Fill):
            return call(f"{module}.full", shape, _number(value.scalar, type), *kind)
        if isinstance(value, Ramp) and type.dtype != "bool":
            count = float(type.size) if not kind else type.size
            ramp = call(f"{module}.arange", count, **({"dtype": kind[0]} if kind else {}))
            return ramp if len(type.shape) == 1 else ramp.dot("reshape")(*type.shape)
        if isinstance(value, Data):
            return self._data(type, value, module)
        generator = call("np.random.RandomState", value.seed if isinstance(value, Noise) else 0)
        numbers = (
            generator.dot("randn")(*type.shape) if type.is_float else generator.dot("randint")(2, size=shape)
        )
        return numbers.dot("astype")(dtype(type.dtype))

    def _dtype(self, type: Type, module: str) -> list[Expr]:
        """The dtype argument, if one is needed."""
        is_converted = module == "jnp" or Style.NO_DTYPES in self._style
        python = self._python.get(type.dtype) if is_converted else None
        return [] if python == "float" else [Expr(python) if python else dtype(type.dtype)]

    def _scalar(self, type: Type, value: Value) -> Expr:
        number = _number(value.scalar if isinstance(value, Fill) else int(isinstance(value, Noise)), type)
        if type.dtype == "bool" or (
            type.dtype in self._python and (type.weak or Style.SCALARS in self._style)
        ):
            return expr(number)
        if type.dtype in NUMPY_DTYPES:
            whole = number in (1, -1) or repr(number) in ("0.0", "0j")
            return dtype(type.dtype)(int(number.real) if whole else number)
        return call("np.array", number, dtype(type.dtype))

    def _data(self, type: Type, value: Data, module: str) -> Expr:
        if value.array.size <= LARGEST_LITERAL:
            numbers = np.frompyfunc(lambda x: _number(x, type), 1, 1)(value.array.astype(object))
            given = [] if type.dtype == "bool" else self._dtype(type, module)
            return call(f"{module}.array", np.asarray(numbers, object).tolist(), *given)
        if value not in self._names:
            np.save(buffer := io.BytesIO(), value.array)
            # Named by its content, so that saving a better repro never breaks the one before it.
            self._names[value] = f"data-{zlib.crc32(buffer.getbuffer()):08x}.npy"
            self.files[self._names[value]] = buffer.getvalue()
        loaded = call("np.load", Expr(f'"{self._names[value]}"'))
        return loaded if value.array.dtype.name == type.dtype else loaded.dot("astype")(dtype(type.dtype))

    def _key(self, type: Type, value: Value) -> Expr:
        words = value.array.shape[-1] if isinstance(value, Data) else KEY_WORDS.get(type.dtype)
        # `jax.random.key` would compile a computation of its own, as the functions of `jnp` do.
        if words and not (Style.JNP in self._style and value == ZEROS and not type.shape):
            data = self.array(Type((*type.shape, words), "uint32"), value)
            return key_call("jax.random.wrap_key_data", type.dtype, data)
        key = key_call("jax.random.key", type.dtype, 0)
        return call("jax.random.split", key, type.shape) if type.shape else key


def _number(scalar: Any, type: Type) -> Any:
    """The shortest Python number that is this one in the type's dtype."""
    if type.dtype.startswith("complex"):
        part = Type((), "float32" if type.dtype == "complex64" else "float64")
        return complex(_number(scalar.real, part), _number(scalar.imag, part))
    if type.is_float:
        with np.errstate(over="ignore"):
            shortest = float(scalar.real if type.dtype == "float64" else str(np.float32(scalar.real)))
        return math.copysign(shortest, scalar.real)  # the text of a NaN has no sign
    if type.dtype == "bool":
        return bool(scalar)
    return int(scalar.real) if np.isfinite(float(scalar.real)) else 0
