"""Write down a jaxpr that still has its transformations, with the custom rules that they would use."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .. import compat, frames
from ..capture import computation, origins  # noqa: F401  (the first fills the table of rules)
from ..capture.blocks import RULES, Block, Capture, Visit
from ..capture.encode import Encoder
from ..capture.paths import path_of
from ..compat import tracing
from ..protocol import log_fault
from .calls import real_vjp
from .forms import FORWARD, REVERSE


class KeepingCapture(Capture):
    """`expands` puts what a library's primitive computes in its place. `strict` lets a rule's error out."""

    def __init__(self, encoder: Encoder, expands: bool = False, strict: bool = False) -> None:
        super().__init__(encoder, jax.default_backend())
        self.expands, self.strict = expands, strict
        self.has_expanded = False
        self.order = 0  # how many times the present block is differentiated

    def rule_for(self, equation: Any) -> Callable[[Visit], None]:
        name = equation.primitive.name
        if (
            self.expands
            and name not in KEEPING
            and not (path_of(equation.primitive) or "").startswith("jax.")
        ):
            return _expand
        return KEEPING.get(name) or super().rule_for(equation)

    @contextlib.contextmanager
    def at_order(self, order: int) -> Iterator[None]:
        before, self.order = self.order, order
        try:
            yield
        finally:
            self.order = before

    def whole(self, closed: Any) -> dict[str, Any]:
        """As a computation whose arguments are the jaxpr's constants."""
        jaxpr = tracing.with_constants_as_inputs(closed)
        main = self.block(jaxpr, (), origins.here(), 0)
        shardings = [self._on_its_mesh(var.aval) for var in compat.opened(jaxpr)[0].invars]
        plain = {
            "input_shardings": shardings,
            "output_shardings": [],
            "donated": [],
            "platforms": [self.platform],
        }
        return {**plain, "exported": False, "ahead_of_time": False, "main": main, **self.tables()}

    def _on_its_mesh(self, aval: Any) -> dict[str, Any] | None:
        """A rule may take another path for an array on a mesh, even if it is only replicated there."""
        sharding = getattr(aval, "sharding", None)
        if sharding is None or sharding.mesh.empty or getattr(sharding.mesh, "manual_axes", ()):
            return None
        return self.encoder.sharding(sharding, len(aval.shape))


def _expand(site: Any) -> None:
    if jaxpr := compat.implementation(site.equation):
        site.capture.has_expanded = True
        site.inline(jaxpr, site.operands)
    else:
        site.add_as_it_is()


def _kept(site: Any) -> None:
    kept, capture = site.params["kept"], site.capture
    if kept.jaxpr is None:
        return site.add(kept.kind, site.operands, **kept.params)
    closed_over = len(compat.opened(kept.jaxpr)[1])
    with capture.at_order(capture.order + 1 if kept.kind in (*FORWARD, *REVERSE) else capture.order):
        block = site.block(tracing.with_constants_as_inputs(kept.jaxpr), site.operands[:closed_over])
    params = {name: site.encoder.value(value) for name, value in kept.params.items()}
    for name in ("axis_name", "spmd_axis_name"):
        if params.get(name) is not None:
            params[name] = site.encoder.axis(kept.params[name])
    site.add(kept.kind, site.operands[closed_over:], [block], **params)


def _remat(site: Visit) -> None:
    if site.params["differentiated"]:
        RULES[site.equation.primitive.name](site)
    else:
        known = [name for name, one in vars(jax.checkpoint_policies).items() if one is site.params["policy"]]
        policy = {"policy": known[0]} if known and site.params["policy"] else {}
        site.add("remat", site.operands, [site.block(site.params["jaxpr"])], **policy)


def _with_rule(name: str, trace_rule: Callable[[Any], tuple[Block, dict[str, Any]]]) -> Callable[[Any], None]:
    """Its blocks are the function and the rule. A rule that is unused, or cannot be traced, is dropped."""

    def add(site: Any) -> None:
        capture, function = site.capture, tracing.primal_function(site.equation)
        if capture.order == 0:
            return site.inline(function, site.operands)
        try:
            with capture.at_order(capture.order - 1):
                rule, params = trace_rule(site)
        except Exception:
            if capture.strict:
                raise
            log_fault(f"tracing the rule of a {name}")
            return site.inline(function, site.operands)
        with capture.at_order(0):
            site.add(name, site.operands, [site.block(function), rule], **params)

    return add


def _is_inexact(aval: Any) -> bool:
    return bool(jnp.issubdtype(aval.dtype, np.inexact))


def _tangent_type(site: Visit, aval: Any) -> int:
    return site.encoder.type(
        aval if _is_inexact(aval) else tracing.ShapedArray(aval.shape, jax.dtypes.float0)
    )


def _jvp_rule(site: Any) -> tuple[Block, dict[str, Any]]:
    """The block takes all operands and then their tangents, and gives the results and then theirs."""
    avals, skipped = [atom.aval for atom in site.equation.invars], site.params["num_consts"]
    zeros = [site.params["symbolic_zeros"] and not _is_inexact(aval) for aval in avals[skipped:]]
    jaxpr, constants, zero_results = tracing.jvp_rule(site.equation, zeros)
    primals = [site.capture.variable(site.encoder.type(aval)) for aval in avals]
    tangents = [site.capture.variable(_tangent_type(site, aval)) for aval in avals]
    given = [site.capture.constant(value, compat.type_of(value)) for value in constants]
    given += [*primals[skipped:], *(t for t, is_zero in zip(tangents[skipped:], zeros) if not is_zero)]
    block = site.block(tracing.with_constants_as_inputs(jaxpr), given)
    outputs, count = block["outputs"], len(zero_results)
    for position, (var, is_zero) in enumerate(zip(site.equation.outvars, zero_results)):
        if is_zero:
            outputs.insert(count + position, {"type": _tangent_type(site, var.aval), "value": None})
    if jaxpr.eqns:
        site.origin = origins.origin_of(jaxpr.eqns[-1], site.origin)
    return {**block, "inputs": [*primals, *tangents]}, {"symbolic_zeros": list(map(bool, zero_results))}


def _backward(equation: Any, skipped: int) -> Any:
    """The jaxpr of a `custom_vjp`'s way back. Its first operands are what its function has closed over."""
    chosen = [i for i, atom in enumerate(equation.invars) if i >= skipped and _is_inexact(atom.aval)]

    def backward(operands: list[Any], cotangents: list[Any]) -> list[Any]:
        def function(*primals: Any) -> list[Any]:
            given = dict(zip(chosen, primals))
            results = compat.bind(equation, [given.get(i, x) for i, x in enumerate(operands)])
            return [y for y in results if _is_inexact(y)]

        pull_back = real_vjp(function, *(operands[i] for i in chosen))[1]
        with tracing.with_own_tracebacks():
            found = dict(zip(chosen, pull_back([c for c in cotangents if _is_inexact(c)])))
        return [found[i] if i in found else np.zeros(x.shape, np.float32) for i, x in enumerate(operands)]

    examples = (
        [jax.ShapeDtypeStruct(a.aval.shape, a.aval.dtype) for a in side]
        for side in (equation.invars, equation.outvars)
    )
    try:
        return jax.make_jaxpr(backward)(*examples)
    except tracing.CustomVJPException:  # once an equation is traced again, only this tells how many they are
        if len(chosen) < 2:
            raise
        return _backward(equation, chosen[1])


def _vjp_rule(site: Any) -> tuple[Block, dict[str, Any]]:
    """The block takes all operands and then the results' cotangents, and gives the operands'."""
    equation = site.equation
    block = site.block(_backward(equation, site.params.get("num_consts", 0)))
    code = tracing.code_of_backward_rule(equation)
    if code and frames.owner(code.co_filename) == "user":
        place = frames.portable(code.co_filename), code.co_firstlineno, code.co_name
        site.origin = origins.Provenance(place)
    return block, {}


KEEPING: dict[str, Callable[[Any], None]] = {"kept": _kept, "remat2": _remat, "checkpoint": _remat}
KEEPING["custom_jvp_call"] = _with_rule("custom_jvp", _jvp_rule)
KEEPING["custom_vjp_call"] = KEEPING["custom_vjp_call_jaxpr"] = _with_rule("custom_vjp", _vjp_rule)
