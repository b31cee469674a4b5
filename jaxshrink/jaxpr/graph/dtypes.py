"""The pass that makes dtypes ordinary."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from jaxshrink.jaxpr.graph.surgery import edited
from jaxshrink.jaxpr.program import Dtype, Program, Type
from jaxshrink.jaxpr.program.edits import retype
from jaxshrink.jaxpr.program.params import mapped
from jaxshrink.search import one_at_a_time

NARROWER = {"float64": "float32", "int64": "int32", "uint64": "uint32", "complex128": "complex64"}
X64 = "jax_enable_x64"


def with_dtypes(program: Program, new: Mapping[str, str]) -> Program:
    """Change dtypes throughout. Where all 64-bit ones go, so does the flag that allows them."""

    def param(value: Any) -> Any:
        return Dtype(new.get(value.name, value.name)) if isinstance(value, Dtype) else value

    program = edited(
        program, lambda e: [replace(e, params={k: mapped(v, param) for k, v in e.params.items()})]
    )
    program = retype(
        program, lambda atom: replace(atom.type, dtype=new.get(atom.type.dtype, atom.type.dtype))
    )
    config = tuple(option for option in program.context.config if option[0] != X64 or new is not NARROWER)
    return replace(program, context=replace(program.context, config=config), stale=True)


def widened(program: Program) -> Program:
    """With float64 in place of float32."""
    config = (*program.context.config, (X64, True))
    return with_dtypes(
        replace(program, context=replace(program.context, config=config)), {"float32": "float64"}
    )


def plainer_dtypes(program: Program) -> Iterator[Mapping[str, str]]:
    if program.context.x64:
        yield NARROWER
    types = [Type((), name) for name in sorted({type.dtype for type in program.types} - {"float32"})]
    yield from ({type.dtype: "int32"} for type in types if type.is_int and type.dtype != "int32")
    yield from ({type.dtype: "float32"} for type in types if type.dtype not in _no_floats(program))


def _no_floats(program: Program) -> set[str]:
    """One release may trace a float for an index, a semaphore or a mask, though none should run it."""
    indexing = [e for e in program.equations if e.params.keys() & {"indexers", "views"}]
    indices = {a.type.dtype for e in indexing for a in e.operands if a.type.is_int and not a.type.ref}
    masks = {atom.type.dtype for call in program.walk("public_call") for atom in call.operands} & {"bool"}
    return {"token", "float0", "dma_sem", "semaphore", "barrier_semaphore", *indices, *masks}


@one_at_a_time(with_dtypes)
def simplify_dtypes(program: Program) -> Iterator[Mapping[str, str]]:
    """Do without 64 bits, and use float32 or int32 for any other dtype."""
    return plainer_dtypes(program)


@one_at_a_time(with_dtypes)
def drop_unused_x64(program: Program) -> list[Mapping[str, str]]:
    wide = any(type.is_float and type.dtype in NARROWER for type in program.types)
    return [NARROWER] if program.context.x64 and not wide else []
