"""What the probe needs of JAX's private data, in one spelling for all releases."""

from __future__ import annotations

import contextlib
import inspect
import traceback
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax._src import core, dtypes, xla_bridge

from ..protocol import log_fault

Primitive = core.Primitive
Effect = core.Effect
canonical_platform = xla_bridge.canonicalize_platform
RUN_STATE = "jax._src.state.discharge:run_state"  # for the releases that have no public name for it


def is_jaxpr(value: Any) -> bool:
    return hasattr(value, "eqns")


def opened(jaxpr: Any) -> tuple[Any, list[Any]]:
    """A jaxpr and its constants, whether it is closed or not."""
    return getattr(jaxpr, "jaxpr", jaxpr), list(getattr(jaxpr, "consts", ()))


def is_literal(atom: Any) -> bool:
    return isinstance(atom, core.Literal)


def inner_jaxprs(equation: Any) -> Iterator[Any]:
    for value in equation.params.values():
        yield from filter(is_jaxpr, value if isinstance(value, (tuple, list)) else [value])


def count_equations(jaxpr: Any) -> int:
    """Nested equations count, and `jit` wrappers do not."""
    return sum(
        (equation.primitive.name not in ("jit", "pjit")) + sum(map(count_equations, inner_jaxprs(equation)))
        for equation in jaxpr.eqns
    )


def holds(equation: Any, primitive: str) -> bool:
    """Whether the equation is of this primitive, or has one inside it."""
    inner = (e for jaxpr in inner_jaxprs(equation) for e in jaxpr.eqns)
    return equation.primitive.name == primitive or any(holds(e, primitive) for e in inner)


def scan_counts(equation: Any) -> tuple[int, int]:
    """How many of a scan's operands are constants, and how many are carried."""
    if "ft_in" in equation.params:
        constants, carries, _ = equation.params["ft_in"].unpack()
        return len(list(constants)), len(list(carries))
    return equation.params["num_consts"], equation.params["num_carry"]


def axes_of_pmap_being_lowered() -> tuple[list[Any], list[Any]]:
    """Its `in_axes` and `out_axes`, which an older pmap does not pass on to the lowering."""
    frames = (frame for frame, _ in traceback.walk_stack(None))
    info = next(f for f in frames if f.f_code.co_name == "lower_parallel_callable").f_locals["pci"]
    return list(info.in_axes), list(info.out_axes)


def exported_jaxpr(exported: Any) -> Any:
    """The jaxpr that an export of this process was made of. None for one that was read from bytes."""
    differentiate = getattr(exported, "_get_vjp", None)
    if not inspect.isfunction(differentiate):
        return None
    return inspect.getclosurevars(differentiate).nonlocals.get("jaxpr")


def compute_type(equation: Any) -> str | None:
    """Where a `compute_on` around the equation has placed it."""
    return getattr(getattr(equation, "ctx", None), "compute_type", None)


def layout_fields(layout: Any) -> dict[str, Any]:
    """The arguments that make the layout again."""
    fields = {"": layout.major_to_minor}
    for name in ("tiling", "_tiling", "sub_byte_element_size_in_bits", "_sub_byte_element_size_in_bits"):
        if vars(layout).get(name) not in (None, 0):
            fields[name] = vars(layout)[name]
    return fields


def type_of(value: Any) -> Any:
    return jax.typeof(value) if hasattr(jax, "typeof") else core.get_aval(value)


def is_key(dtype: Any) -> bool:
    return bool(dtypes.issubdtype(dtype, dtypes.prng_key))


def key_implementation(dtype: Any) -> str:
    return str(dtype._impl.name)


def without_keys(value: Any) -> Any:
    """Their data, which a callback or a file can take."""
    return jax.random.key_data(value) if is_key(getattr(value, "dtype", np.bool_)) else value


def to_host(value: Any) -> Any:
    """A numpy array of a dtype that numpy can save: keys become their data, bfloat16 float32."""
    array = np.asarray(without_keys(value))
    if array.dtype == jax.dtypes.float0:
        return np.zeros(array.shape, bool)
    if array.dtype.type.__module__ != "numpy":
        return array.astype(np.int8 if "int" in array.dtype.name else np.float32)
    return array


def bind(equation: Any, operands: list[Any], **changes: Any) -> list[Any]:
    """Evaluate one equation."""
    prepared = equation.primitive.get_bind_params({**equation.params, **changes})
    functions, params = prepared if isinstance(prepared, tuple) else ((), prepared)
    results = equation.primitive.bind(*functions, *operands, **params)
    return list(results) if equation.primitive.multiple_results else [results]


def implementation(equation: Any) -> Any:
    """The jaxpr of what an equation does eagerly, or None if that is not written with other primitives."""
    primitive = equation.primitive
    expand = primitive.to_lojax if primitive.name == "call_hi_primitive" else primitive.impl
    examples = [jax.ShapeDtypeStruct(atom.aval.shape, atom.aval.dtype) for atom in equation.invars]
    try:
        jaxpr = jax.make_jaxpr(lambda *operands: expand(*operands, **equation.params))(*examples)
    except Exception:
        log_fault(f"expanding {primitive.name}")
        return None
    wanted = [(var.aval.shape, var.aval.dtype) for var in equation.outvars]
    fits = [(aval.shape, aval.dtype) for aval in jaxpr.out_avals] == wanted
    return jaxpr if fits and not any(holds(inner, primitive.name) for inner in jaxpr.eqns) else None


def tiling(sharding: Any, rank: int) -> list[int]:
    """Into how many parts any sharding cuts each axis."""
    hlo = sharding._to_xla_hlo_sharding(rank)
    return [1] * rank if hlo.is_replicated() else list(hlo.tile_assignment_dimensions())[:rank]


def as_given(sharding: Any) -> Any:
    """The sharding as the user wrote it, where JAX has converted it but remembers."""
    return getattr(sharding, "_original_sharding", sharding)


@contextlib.contextmanager
def configured(**options: bool) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for name, value in options.items():
            stack.enter_context(getattr(jax._src.config, name)(value))
        yield


def varying_axes(value: Any) -> Any:
    """Inside a `shard_map`, the mesh axes along which a value differs. Before jax 0.6, none are known."""
    aval = type_of(value)
    return aval.mat.varying if hasattr(aval, "mat") else getattr(aval, "vma", ())
