"""Rules for typed PRNG keys."""

from collections.abc import Callable
from typing import Any

from jaxshrink.jaxpr.emit.expr import (
    Expr,
    call,
    dtype,
    expr,
    function_of,
    imported,
    key_call,
    name,
    without_idle_lambda,
)
from jaxshrink.jaxpr.emit.rules import Site, only_if, prints, prints_as
from jaxshrink.jaxpr.program import Dtype


def _for_each_key(at: Site, one: Callable[..., Expr], **operands: Expr) -> Expr:
    """The primitives take arrays of keys, and the functions only one."""
    if not at.operand.shape:
        return one(*operands.values())
    mapped = without_idle_lambda(function_of(list(operands), one(*map(Expr, operands))))
    for _ in at.operand.shape:
        mapped = call("jax.vmap", mapped)
    return mapped(*operands.values())


@prints("random_seed")
def _(at: Site, seed: Expr) -> Expr:
    return _for_each_key(at, lambda seed: key_call("jax.random.key", at.result.dtype, seed), seed=seed)


@prints("random_wrap")
def _(at: Site, data: Expr) -> Expr:
    return key_call("jax.random.wrap_key_data", at.result.dtype, data)


prints_as("random_unwrap", "jax.random.key_data")


@prints("random_clone")
def _(at: Site, key: Expr) -> Expr:
    return at.release.call("jax.random.clone", key)


@prints("random_split")
def _(at: Site, key: Expr, *, shape: tuple[int, ...]) -> Expr:
    count = [] if shape == (2,) else [shape[0] if len(shape) == 1 else shape]
    return _for_each_key(at, lambda key: call("jax.random.split", key, *count), key=key)


@prints("random_bits")
def _(at: Site, key: Expr, *, bit_width: int, shape: tuple[int, ...], num_streams: int = 1) -> Expr:
    only_if(num_streams == 1)
    default = bit_width == (64 if at.printer.program.context.x64 else 32)
    rest = [shape, dtype(f"uint{bit_width}")][: 2 if not default else 1 if shape else 0]
    return _for_each_key(at, lambda key: call("jax.random.bits", key, *rest), key=key)


@prints("random_fold_in")
def _(at: Site, key: Expr, data: Expr) -> Expr:
    shapes = [atom.type.shape for atom in at.equation.operands]
    if shapes[0] == shapes[1]:
        return _for_each_key(at, name("jax.random.fold_in"), key=key, data=data)
    only_if(() in shapes)
    mapped = name("jax.random.fold_in")
    for _ in max(shapes):
        mapped = call("jax.vmap", mapped, tuple(0 if shape else None for shape in shapes))
    return mapped(key, data)


@prints("random_gamma", "random_poisson")
def _(at: Site, key: Expr, rate: Expr, *, log_space: bool = False, dtype: Any = None) -> Expr:
    """An array of keys has the leading axes of the other operand."""
    only_if(at.operand.shape == at.result.shape[: len(at.operand.shape)])
    function = "loggamma" if log_space else at.primitive.removeprefix("random_")
    sampler = name(f"jax.random.{function}")
    bits = 64 if at.printer.program.context.x64 else 32
    options = {} if at.result.dtype in (f"float{bits}", f"int{bits}") else {"dtype": Dtype(at.result.dtype)}
    return _for_each_key(at, lambda key, rate: sampler(key, rate, **options), key=key, rate=rate)


@prints("threefry2x32")
def _(at: Site, *operands: Expr) -> Expr:
    """The function takes one key, and the two halves of the counter as one array."""
    shapes = [atom.type.shape for atom in at.equation.operands]
    only_if(shapes == [(), (), at.result.shape, at.result.shape])
    return imported("jax.extend.random:threefry_2x32")(operands[:2], call("jnp.stack", list(operands[2:])))


@prints("iota_2x32_shape")
def _(at: Site, *, shape: tuple[int, ...]) -> Expr:
    """The high and the low words of a 64-bit counter."""
    only_if(at.result.size < 1 << 32)
    low = call("lax.iota", dtype("uint32"), at.result.size)
    high = call("jnp.zeros", shape, dtype("uint32"))
    return expr((high, low if len(shape) == 1 else low.dot("reshape")(shape)))
