"""The private parts of JAX that it takes to keep transformations and custom rules in a jaxpr."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import jax
from jax._src import config, core, public_test_util, source_info_util
from jax._src.interpreters import ad, batching, mlir
from jax._src.numpy import array_methods

from . import opened

ShapedArray = core.ShapedArray
Tracer = core.Tracer
eval_jaxpr = core.eval_jaxpr
CustomVJPException = ad.CustomVJPException
IndexedArray = array_methods._IndexUpdateRef  # what `x.at[i]` is
# Where the functions of these names are defined, and called from.
CHECKS_OF_GRADIENTS = public_test_util, ("check_jvp", "check_vjp")
BACKWARD_PASSES = ad, [name for name in ("backward_pass", "backward_pass3") if hasattr(ad, name)]


def with_own_caches(number: int) -> Any:
    """A context in which JAX shares no trace with the outside. The option does nothing else on its own."""
    return config.jax_xla_profile_version(1_000_000 + number)


def module_of_shard_map() -> Any:
    return jax if hasattr(jax, "shard_map") else importlib.import_module("jax.experimental.shard_map")


def evaluated(closed: Any, arguments: Sequence[Any]) -> list[Any]:
    return list(eval_jaxpr(*opened(closed), *arguments))


def with_constants_as_inputs(closed: Any) -> Any:
    """As much of a jaxpr as a capture reads."""
    jaxpr = opened(closed)[0]
    inputs = [*jaxpr.constvars, *jaxpr.invars]
    return SimpleNamespace(constvars=[], invars=inputs, eqns=jaxpr.eqns, outvars=jaxpr.outvars)


def primitive_for_tracing(name: str) -> Any:
    """One that is never run. Its parameter `kept` knows the types of its results."""
    primitive = core.Primitive(name)
    primitive.multiple_results = True
    primitive.def_abstract_eval(lambda *_, kept: kept.result_types)
    for register in ("register_standard_check", "register_standard_rewrite"):  # of an older shard_map
        if hasattr(module_of_shard_map(), register):
            getattr(module_of_shard_map(), register)(primitive)
    return primitive


def marking_primitive(name: str) -> Any:
    """The identity. Under `vmap` it sees the batch in front, and under a derivative only the value."""
    primitive = core.Primitive(name)
    primitive.def_impl(lambda x, **_: x)
    primitive.def_abstract_eval(lambda x, **_: x)
    mlir.register_lowering(primitive, lambda context, x, **_: [x])
    ad.primitive_jvps[primitive] = lambda xs, ts, **params: (primitive.bind(*xs, **params), ts[0])
    ad.primitive_transposes[primitive] = lambda cotangent, x, **_: [cotangent]
    batching.primitive_batchers[primitive] = lambda xs, axes, **params: (
        primitive.bind(jax.numpy.moveaxis(xs[0], axes[0], 0), **params),
        0,
    )
    for register in ("register_standard_check", "register_standard_rewrite"):
        if hasattr(module_of_shard_map(), register):
            getattr(module_of_shard_map(), register)(primitive)
    return primitive


def primal_function(equation: Any) -> Any:
    """The jaxpr of a `custom_jvp` or a `custom_vjp`."""
    return equation.params.get("call_jaxpr") or equation.params["fun_jaxpr"]


def jvp_rule(equation: Any, zeros: list[bool]) -> tuple[Any, list[Any], list[bool]]:
    """Its jaxpr, which takes no tangent for `zeros`; its constants; and the tangents that it leaves out."""
    make = equation.params.get("jvp_jaxpr_fun") or equation.params["jvp_jaxpr_thunk"]
    return getattr(make, "call_wrapped", make)(*zeros)


def code_of_backward_rule(equation: Any) -> Any:
    rule = equation.params["bwd"]
    while inspect.isfunction(rule) and "bwd" in rule.__code__.co_freevars:  # old releases wrap it in a lambda
        rule = inspect.getclosurevars(rule).nonlocals["bwd"]
    rule = getattr(getattr(rule, "__self__", rule), "f", None)
    while isinstance(rule, functools.partial):
        rule = rule.func
    return getattr(rule, "__code__", None)


def replace_function(module: Any, name: str, wrap: Callable[[Any], Any]) -> None:
    real = getattr(module, name)
    setattr(module, name, functools.wraps(real)(wrap(real)))


@contextlib.contextmanager
def with_own_tracebacks() -> Iterator[None]:
    """JAX gives what a backward pass computes the forward line. Here a rule's equations get the rule's."""
    real: Any = source_info_util.user_context
    source_info_util.user_context = lambda _, **how: real(None, **how)
    try:
        yield
    finally:
        source_info_util.user_context = real
