"""Python expressions as text, with their precedence and the imports that they need."""

import ast
import cmath
import itertools
import keyword
import math
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from jaxshrink.jaxpr.program import Built, Dtype, Named, Opaque

LAMBDA, COMPARISON, OR, XOR, AND, SHIFT, SUM, PRODUCT, UNARY, POWER, ATOM = range(11)
LEVELS = {"|": OR, "^": XOR, "&": AND, "+": SUM, "-": SUM, "**": POWER} | dict.fromkeys("*/@", PRODUCT)

# The names that a repro may start a dotted name with.
IMPORTS = {
    "os": "import os",
    "sys": "import sys",
    "jax": "import jax",
    "jnp": "import jax.numpy as jnp",
    "np": "import numpy as np",
    "lax": "from jax import lax",
    "pl": "from jax.experimental import pallas as pl",
    "pltpu": "from jax.experimental.pallas import tpu as pltpu",
    "export": "from jax.experimental import export",
    "io_callback": "from jax.experimental import io_callback",
    "shard_map": "from jax.experimental.shard_map import shard_map",
    "sparse": "from jax.experimental import sparse",
    "AxisType": "from jax.sharding import AxisType",
    "Mesh": "from jax.sharding import Mesh",
    "NamedSharding": "from jax.sharding import NamedSharding",
    "P": "from jax.sharding import PartitionSpec as P",
}
SHORT = {"jax.lax": "lax", "jax.lax.linalg": "lax.linalg", "numpy": "np", "jax": "jax"}
SHORT |= {"jax.experimental.pallas": "pl", "jax.experimental.pallas.tpu": "pltpu"}
SHORT |= {f"jax.{name}": f"jax.{name}" for name in ("random", "sharding", "core")}
NUMPY_DTYPES = {f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)}
NUMPY_DTYPES |= {"float16", "float32", "float64", "complex64", "complex128"}
# Apart from classes, these are all that a parameter may be built with.
BUILDERS = {"builtins:dict", "builtins:frozenset", "numpy:array", "numpy:bool", "numpy:bool_"}
BUILDERS |= {f"numpy:{name}" for name in NUMPY_DTYPES}


class Unprintable(Exception):
    """Says what it is that has no form in Python source."""


@dataclass(frozen=True, slots=True)
class Expr:
    text: str
    level: int = ATOM
    imports: frozenset[str] = frozenset()

    def at_least(self, level: int) -> str:
        return self.text if self.level >= level else f"({self.text})"

    def needing(self, *imports: str) -> "Expr":
        return Expr(self.text, self.level, self.imports.union(imports))

    def dot(self, attribute: str) -> "Expr":
        receiver = f"({self.text})" if self.text[0].isdigit() else self.at_least(ATOM)
        return Expr(f"{receiver}.{checked(attribute)}", ATOM, self.imports)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> "Expr":
        parts = [expr(argument) for argument in arguments]
        for key, value in keywords.items():
            plain = key.isidentifier() and not keyword.iskeyword(key)
            parts.append(joined(f"{key}=" if plain else f"**{{{key!r}: ", [value], "" if plain else "}"))
        return joined(self.at_least(ATOM) + "(", parts, ")").needing(*self.imports)

    def __getitem__(self, index: Any) -> "Expr":
        parts = index if isinstance(index, list) else [index]
        return joined(self.at_least(ATOM) + "[", parts, "]").needing(*self.imports)


def checked(dotted: str) -> str:
    """A recording may come from anyone, so a name from it enters the code only if it is just a name."""
    if not all(part.isidentifier() and not keyword.iskeyword(part) for part in dotted.split(".")):
        raise Unprintable(f"the name {dotted!r}")
    return dotted


def import_of(module: str) -> str:
    """No computation needs the standard library, and a recording must not reach `os.system`."""
    if module.split(".")[0] in sys.stdlib_module_names or "__main__" in module:
        raise Unprintable(f"something of the module {module!r}")
    return f"import {checked(module)}"


def name(dotted: str) -> Expr:
    """A name such as "lax.add", whose first part is a builtin or one of `IMPORTS`."""
    line = IMPORTS.get(dotted.split(".", 1)[0])
    return Expr(checked(dotted), ATOM, frozenset([line] if line else []))


def call(function: str, /, *arguments: Any, **keywords: Any) -> Expr:
    return name(function)(*arguments, **keywords)


def only_set(**keywords: Any) -> dict[str, Any]:
    """Those that are worth writing, where the default is None, false, zero or empty."""
    return {key: value for key, value in keywords.items() if value}


def imported(path: str) -> Expr:
    """Something that the probe found at "module:name"."""
    module, _, attribute = path.partition(":")
    if module == "builtins" and path in BUILDERS:
        return Expr(attribute)
    if "." in attribute and not _is_class(attribute.split(".")[0]):  # a dot leads to an enumeration's member
        raise Unprintable(f"the name {path!r}")
    if module in SHORT:
        return name(f"{SHORT[module]}.{attribute}")
    return Expr(checked(f"{module}.{attribute}")).needing(import_of(module))


def _is_class(attribute: str) -> bool:
    return attribute.isidentifier() and attribute.lstrip("_")[:1].isupper()


def constructor(path: str) -> Expr:
    """What a parameter is built with. The file calls it, so it must not be any function."""
    if path not in BUILDERS and not _is_class(path.partition(":")[2]):
        raise Unprintable(f"a call of {path!r}")
    return imported(path)


def joined(opening: str, items: Iterable[Any], closing: str, level: int = ATOM) -> Expr:
    parts = [expr(item) for item in items]
    imports = frozenset[str]().union(*(part.imports for part in parts))
    return Expr(opening + ", ".join(part.text for part in parts) + closing, level, imports)


def dictionary(items: Iterable[tuple[Any, Any]]) -> Expr:
    return joined("{", [joined(f"{expr(key).text}: ", [value], "") for key, value in items], "}")


def binary(left: Expr, operator: str, right: Expr) -> Expr:
    level = LEVELS.get(operator, COMPARISON)
    first = left.at_least(level + 1 if level in (COMPARISON, POWER) else level)
    sign = operator if operator == "**" else f" {operator} "
    return Expr(first + sign + right.at_least(level + 1), level, left.imports | right.imports)


def unary(operator: str, operand: Expr) -> Expr:
    return Expr(operator + operand.at_least(POWER), UNARY, operand.imports)


def starred(items: Expr) -> Expr:
    return Expr(f"*{items.at_least(OR)}", ATOM, items.imports)


def function_of(parameters: Sequence[str], body: Any) -> Expr:
    return joined(f"lambda {', '.join(parameters)}".strip() + ": ", [body], "", LAMBDA)


def pack(items: Sequence[Any]) -> Any:
    """None, the one item, or a tuple: how a person passes any number of values as one."""
    return None if not items else items[0] if len(items) == 1 else tuple(items)


def dtype(dtype_name: str) -> Expr:
    if dtype_name == "bool":
        return Expr("bool")
    if dtype_name == "float0":
        return name("jax.dtypes.float0")
    if dtype_name.startswith("key<"):
        return key_call("jax.random.key", dtype_name, 0).dot("dtype")
    if not re.fullmatch(r"(u?int|b?float|complex)\d\w*", dtype_name):
        raise Unprintable(f"the dtype {dtype_name}")
    return name(f"{'np' if dtype_name in NUMPY_DTYPES else 'jnp'}.{dtype_name}")


def key_call(function: str, key_dtype: str, argument: Any) -> Expr:
    implementation = key_dtype[4:-1]
    return call(function, argument, **({} if implementation == "threefry2x32" else {"impl": implementation}))


def expr(value: Any) -> Expr:
    """A Python value or a parameter as an expression."""
    match value:
        case Expr():
            return value
        case tuple() if len(value) > 3 and isinstance(value[0], Expr) and len(set(value)) == 1:
            return binary(expr(value[:1]), "*", expr(len(value)))
        case tuple():
            return joined("(", value, ",)" if len(value) == 1 else ")")
        case list():
            return joined("[", value, "]")
        case str():
            return Expr(f'"{value}"' if value.isidentifier() else repr(value))
        case float() if not math.isfinite(value):  # a sort sees a NaN's sign
            magnitude = name("np.nan" if value != value else "np.inf")
            return magnitude if math.copysign(1, value) > 0 else unary("-", magnitude)
        case complex() if not cmath.isfinite(value) or repr(ast.literal_eval(repr(value))) != repr(value):
            return call("complex", value.real, value.imag)  # a literal would lose the sign of a zero
        case None | int() | float() | complex():
            return Expr(text := repr(value), UNARY if text.startswith("-") else ATOM)
        case Dtype():
            return dtype(value.name)
        case Named():
            return imported(value.path)
        case Built():
            fields = dict(value.fields)
            return constructor(value.path)(*([fields.pop("")] if "" in fields else []), **fields)
    raise Unprintable(f"a {value.what if isinstance(value, Opaque) else type(value).__name__}")


def without_idle_lambda(function: Expr) -> Expr:
    """`g` in place of `lambda a: g(a)`."""
    if found := re.fullmatch(r"lambda ([\w, ]+): (.+[\w)])\(\1\)", function.text):
        callee, parameters = found[2], found[1].split(", ")
        is_one_call = re.fullmatch(r"[\w.]+|(?:jax\.)?\w+\(.*\)", callee) and is_balanced(callee)
        if is_one_call and not set(parameters) & set(re.findall(r"\w+", callee)):
            return Expr(callee, imports=function.imports)
    return function


def is_balanced(text: str) -> bool:
    """Whether its first parenthesis, if it has one, closes at its very end."""
    steps = ((character == "(") - (character == ")") for character in text[text.find("(") : -1])
    return all(itertools.accumulate(steps))
