"""Each public transformation in terms of a few plain ones, on flat lists of arrays.

A form gets a function `apply(Kept, operands)`, which gives the results of one plain transformation. Its
other parameters are those of JAX's function, and it returns what that would.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.api_util import flatten_axes
from jax.tree_util import keystr, tree_flatten, tree_flatten_with_path, tree_leaves, tree_map

from .. import compat
from ..compat.tracing import ShapedArray, evaluated

FORWARD, REVERSE = ("jvp", "linearize", "jacfwd"), ("grad", "jacrev", "linear_transpose")


@dataclass(eq=False)
class Kept:
    """A plain transformation. docs/architecture.md gives the operands and results of each kind."""

    kind: str
    jaxpr: Any  # a closed one
    result_types: list[Any]
    params: dict[str, Any] = field(default_factory=dict)
    names: Sequence[str] = ()  # of the operands of a `vmap`, as its function knows them


Apply = Callable[[Kept, Sequence[Any]], list[Any]]


def is_array(value: Any) -> bool:
    return isinstance(value, (jax.Array, np.ndarray, np.generic))


def _is_inexact(value: Any) -> bool:
    return isinstance(value, (float, complex)) or (
        is_array(value) and jnp.issubdtype(value.dtype, np.inexact)
    )


def _filled(leaves: list[Any], chosen: Sequence[bool], values: Sequence[Any]) -> list[Any]:
    given = iter(values)
    return [next(given) if is_chosen else leaf for leaf, is_chosen in zip(leaves, chosen)]


def _type(shape: Sequence[int], like: Any) -> Any:
    return ShapedArray(tuple(shape), like.dtype)


class Differentiated:
    """A function, traced once on its floating-point arguments."""

    def __init__(self, function: Any, arguments: Any, has_aux: bool) -> None:
        self._leaves, self._tree = tree_flatten(arguments)
        self._chosen = list(map(_is_inexact, self._leaves))
        self.primals = self.chosen_of(self._leaves)

        def flat(*primals: Any) -> list[Any]:
            result = function(*self._tree.unflatten(_filled(self._leaves, self._chosen, primals)))
            value, aux = result if has_aux else (result, None)
            (values, self._value_tree), (self._aux, self._aux_tree) = tree_flatten(value), tree_flatten(aux)
            return [*values, *filter(is_array, self._aux)]

        self._jaxpr = jax.make_jaxpr(flat)(*self.primals)
        self.types = self._jaxpr.out_avals[: self._value_tree.num_leaves]
        self._has_aux = has_aux

    def chosen_of(self, tree: Any) -> list[Any]:
        return [leaf for leaf, is_chosen in zip(tree_leaves(tree), self._chosen) if is_chosen]

    def evaluate(self) -> tuple[Any, ...]:
        """Its value, and its `aux` if it has one."""
        results, count = evaluated(self._jaxpr, self.primals), len(self.types)
        aux = self._aux_tree.unflatten(_filled(self._aux, list(map(is_array, self._aux)), results[count:]))
        value = self._value_tree.unflatten(results[:count])
        return (value, aux) if self._has_aux else (value,)

    def weighted(self, cotangents: Any = None) -> Any:
        """The jaxpr of its values, each multiplied by its cotangent if there are any."""

        def values(*primals: Any) -> list[Any]:
            results = evaluated(self._jaxpr, primals)[: len(self.types)]
            if cotangents is None:
                return results
            return [y * weight for y, weight in zip(results, tree_leaves(cotangents)) if _is_inexact(y)]

        return jax.make_jaxpr(values)(*self.primals)

    def backward(self, apply: Apply, kind: str, cotangents: Any = None) -> Any:
        front = self.types[0].shape if kind == "jacrev" else ()
        types = [_type((*front, *aval.shape), aval) for aval in self._jaxpr.in_avals]
        results = apply(Kept(kind, self.weighted(cotangents), types), self.primals)
        zeros = [
            None if c else np.zeros(np.shape(x), jax.dtypes.float0)
            for x, c in zip(self._leaves, self._chosen)
        ]
        return self._tree.unflatten(_filled(zeros, self._chosen, results))

    def forward(self, apply: Apply, kind: str, tangents: Any = None) -> Any:
        behind = np.shape(self.primals[0]) if kind == "jacfwd" else ()
        dtypes = [a.dtype if jnp.issubdtype(a.dtype, np.inexact) else jax.dtypes.float0 for a in self.types]
        types = [ShapedArray((*aval.shape, *behind), dtype) for aval, dtype in zip(self.types, dtypes)]
        tangents = self.primals if tangents is None else self.chosen_of(tangents)
        operands = self.primals if kind == "jacfwd" else [*self.primals, *tangents]
        return self._value_tree.unflatten(apply(Kept(kind, self.weighted(), types), operands))


def _by_argnums(fun: Any, argnums: Any, has_aux: bool, args: Any, kwargs: Any) -> Differentiated:
    numbers = [number % len(args) for number in ([argnums] if isinstance(argnums, int) else argnums)]

    def function(*chosen: Any) -> Any:
        given = dict(zip(numbers, chosen))
        return fun(*(given.get(i, argument) for i, argument in enumerate(args)), **kwargs)

    return Differentiated(function, tuple(args[number] for number in numbers), has_aux)


def _derivative(kind: str, with_value: bool = False) -> Any:
    def form(
        apply: Apply,
        fun: Any,
        argnums: Any = 0,
        has_aux: bool = False,
        holomorphic: bool = False,
        *_: Any,
        **__: Any,
    ) -> Any:
        numbers = np.complexfloating if holomorphic else np.floating

        def derivative(*args: Any, **kwargs: Any) -> Any:
            traced = _by_argnums(fun, argnums, has_aux, args, kwargs)
            if kind == "grad" and [aval.shape for aval in traced.types] != [()]:
                raise TypeError("a gradient is only defined for a function that returns a scalar")
            if kind in REVERSE and not all(jnp.issubdtype(aval.dtype, numbers) for aval in traced.types):
                # JAX refuses that too, but only after it has differentiated.
                raise TypeError(f"{kind} needs a function whose results are real, unless it is holomorphic")
            if kind == "jacfwd" and len(traced.primals) == 1:
                result = traced.forward(apply, kind)
            elif kind == "grad" or (kind == "jacrev" and len(traced.types) == 1):
                result = traced.backward(apply, kind)
                result = result[0] if isinstance(argnums, int) else result
            else:  # too many blocks to keep: this is of use only where nothing needs the result
                return traced.forward(apply, "jvp") if kind == "jacfwd" else traced.backward(apply, "grad")
            if with_value:
                value = traced.evaluate()
                return (value if has_aux else value[0]), result
            return (result, traced.evaluate()[1]) if has_aux else result

        return derivative

    return form


def _hessian(apply: Apply, fun: Any, *options: Any, **keywords: Any) -> Any:
    return jax.jacfwd(jax.jacrev(fun, *options, **keywords), *options, **keywords)


def _jvp(apply: Apply, fun: Any, primals: Any, tangents: Any, has_aux: bool = False) -> Any:
    traced = Differentiated(fun, tuple(primals), has_aux)
    value, *aux = traced.evaluate()
    return (value, traced.forward(apply, "jvp", tangents), *aux)


def _vjp(apply: Apply, fun: Any, *primals: Any, has_aux: bool = False, **_: Any) -> Any:
    traced = Differentiated(fun, primals, has_aux)
    value, *aux = traced.evaluate()
    return (value, lambda cotangents=None: traced.backward(apply, "grad", cotangents), *aux)


def _linearize(apply: Apply, fun: Any, *primals: Any, has_aux: bool = False) -> Any:
    traced = Differentiated(fun, primals, has_aux)
    value, *aux = traced.evaluate()
    return (value, lambda *tangents: traced.forward(apply, "linearize", tangents or None), *aux)


def _linear_transpose(apply: Apply, fun: Any, *primals: Any, **_: Any) -> Any:
    zeros = tree_map(lambda x: jnp.zeros(np.shape(x), jnp.result_type(x)), primals)
    traced = Differentiated(fun, zeros, False)
    return lambda cotangents=None: traced.backward(apply, "linear_transpose", cotangents)


def _vmap(
    apply: Apply,
    fun: Any,
    in_axes: Any = 0,
    out_axes: Any = 0,
    axis_name: Any = None,
    axis_size: Any = None,
    spmd_axis_name: Any = None,
    **_: Any,
) -> Any:
    def mapped(*args: Any, **kwargs: Any) -> Any:
        leaves, tree = tree_flatten((args, kwargs))
        axes = flatten_axes(
            "vmap in_axes", tree, (tuple(in_axes) if isinstance(in_axes, list) else in_axes, 0)
        )
        chosen = [axis is not None for axis in axes]
        operands = [leaf for leaf, is_chosen in zip(leaves, chosen) if is_chosen]
        types = list(map(compat.type_of, operands))
        axes = [axis % aval.ndim for axis, aval in zip((a for a in axes if a is not None), types)]
        size = types[0].shape[axes[0]] if operands else axis_size
        found: list[Any] = []

        def flat(*members: Any) -> list[Any]:
            args, kwargs = tree.unflatten(_filled(leaves, chosen, members))
            results, result_tree = tree_flatten(fun(*args, **kwargs))
            found[:] = result_tree, results, flatten_axes("vmap out_axes", result_tree, out_axes)
            return [y for y, axis in zip(results, found[2]) if axis is not None or is_array(y)]

        members = [jax.ShapeDtypeStruct(np.delete(t.shape, i).tolist(), t.dtype) for t, i in zip(types, axes)]
        jaxpr = jax.make_jaxpr(flat, axis_env=None if axis_name is None else [(axis_name, size)])(*members)
        result_tree, results, placed = found
        computed = [axis is not None or is_array(y) for y, axis in zip(results, placed)]
        placed = [axis for axis, is_computed in zip(placed, computed) if is_computed]
        placed = [None if i is None else i % (aval.ndim + 1) for i, aval in zip(placed, jaxpr.out_avals)]
        result_types = [
            aval if i is None else _type((*aval.shape[:i], size, *aval.shape[i:]), aval)
            for i, aval in zip(placed, jaxpr.out_avals)
        ]
        params = {"in_axes": axes, "out_axes": placed, "size": size, "axis_name": axis_name}
        params["spmd_axis_name"] = spmd_axis_name
        names = [name for name, is_chosen in zip(_names(fun, args, kwargs), chosen) if is_chosen]
        given = apply(Kept("vmap", jaxpr, result_types, params, names), operands)
        return result_tree.unflatten(_filled(results, computed, given))

    return mapped


def _names(function: Any, args: Any, kwargs: Any) -> list[str]:
    """For each leaf of the arguments, such as "params['rate']"."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    parameters = dict(enumerate(code.co_varnames[: code.co_argcount] if code else ()))
    named = [*((parameters.get(i, f"argument {i}"), x) for i, x in enumerate(args)), *sorted(kwargs.items())]
    return [name + keystr(path) for name, value in named for path, _ in tree_flatten_with_path(value)[0]]


# By their names in `jax`: those that return the transformed function, and those that call it at once.
MAKERS = {kind: _derivative(kind) for kind in ("grad", "jacrev", "jacfwd")}
MAKERS.update(value_and_grad=_derivative("grad", with_value=True), jacobian=MAKERS["jacrev"])
MAKERS.update(hessian=_hessian, vmap=_vmap, linear_transpose=_linear_transpose)
CALLERS: dict[str, Any] = {"jvp": _jvp, "vjp": _vjp, "linearize": _linearize}
