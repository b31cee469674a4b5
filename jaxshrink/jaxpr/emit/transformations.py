"""Rules for transformations, for functions with custom rules, and for the assertions on both."""

import functools
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from jaxshrink.jaxpr.emit.expr import Expr, Unprintable, binary, call, dtype, expr, function_of, name, pack
from jaxshrink.jaxpr.emit.rules import Site, Unpacked, only_if, prints
from jaxshrink.jaxpr.program import Atom, Style

# The modules whose functions a repro may call by a recorded name.
PUBLIC_MODULE = re.compile(r"jax\.(nn|numpy(\.linalg|\.fft)?|scipy\.(special|linalg|signal|stats\.[a-z]\w*))")
WITH_FILES = re.compile("save|load|file|txt|regex|memmap|^_|^from")  # which a recording must not reach
MODULE = "xp"  # stands for JAX's module, or for NumPy's


def _inexact(atoms: Sequence[Atom]) -> list[Atom]:
    if not (inexact := [atom for atom in atoms if atom.type.is_float]):
        raise Unprintable("no result that has a derivative")
    return inexact


def _real_part(at: Site, atom: Atom) -> Expr:
    """Reverse mode takes no complex results."""
    value = at.printer.atom(atom)
    return value.dot("real") if atom.type.dtype.startswith("complex") else value


def _total(at: Site) -> Expr:
    """The function with its outputs summed, as reverse mode needs it."""
    (block,) = at.equation.blocks
    if len(_inexact(block.inputs)) < len(block.inputs):
        raise Unprintable("an argument that has no derivative")

    def total() -> Expr:
        terms = []
        for atom in _inexact(block.outputs):
            term = _real_part(at, atom)
            terms.append(term.dot("sum")() if atom.type.shape else term)
        return functools.reduce(lambda first, second: binary(first, "+", second), terms)

    return at.callee("loss", total)


def _argnums(operands: Sequence[Expr]) -> list[Any]:
    return [tuple(range(len(operands)))] if len(operands) > 1 else []


def _named(at: Site, value: Expr, variable: str = "model") -> Expr:
    """For what is needed twice."""
    if value.text.isidentifier():
        return value
    at.printer.lines.append(f"{variable} = {at.printer.text(value)}")
    return Expr(variable)


@prints("grad")
def _(at: Site, *operands: Expr, check: str = "", which: int = 0, of_total: bool = True) -> Expr:
    if not check:
        return call("jax.grad", _total(at), *_argnums(operands))(*operands)
    (block,) = at.equation.blocks
    function = _total(at) if of_total else at.callee("model", pack(_inexact(block.outputs)))
    if check == "nan":
        isnan = "jnp.isnan" if at.wants(Style.JNP) else "np.isnan"
        has_nan = call(isnan, call("jax.grad", function, *([which] if which else []))(*operands))
        has_nan = has_nan.dot("any")() if block.inputs[which].type.size > 1 else has_nan
        return replace(has_nan, text=f"assert not {has_nan.text}")
    if check == "modes":
        function, argnums = _named(at, function), _argnums(operands)
        jacobians = [call(f"jax.{mode}", function, *argnums)(*operands) for mode in ("jacrev", "jacfwd")]
        if argnums or len(_inexact(block.outputs)) > 1:
            same = call("np.testing.assert_allclose", Expr("a"), Expr("b"), 0.01, 0.01)
            return call("jax.tree_util.tree_map", function_of(["a", "b"], same), *jacobians)
        return call("np.testing.assert_allclose", *jacobians, rtol=0.01, atol=0.01)
    if check.endswith("differences"):
        check_grads = Expr("check_grads").needing("from jax.test_util import check_grads")
        return check_grads(function, operands, 1, *([["rev"]] if check.startswith("reverse") else []))
    return Expr("probe")(function, *operands) if check == "probe" else function(*operands)


@prints("jacrev")
def _(at: Site, *operands: Expr) -> Expr:
    (block,) = at.equation.blocks
    function = at.callee("model", lambda: pack([_real_part(at, atom) for atom in block.outputs]))
    return call("jax.jacrev", function, *_argnums(operands))(*operands)


@prints("jacfwd")
def _(at: Site, *operands: Expr) -> Expr:
    function = at.callee("model")
    if len(operands) > 1:
        return call("jax.jacfwd", function, len(operands) - 1)(*operands)
    if inner := re.fullmatch(r"jax\.jacrev\((.*)\)", function.text):
        return call("jax.hessian", replace(function, text=inner[1]))(*operands)
    return call("jax.jacfwd", function)(*operands)


@prints("linear_transpose")
def _(at: Site, *operands: Expr) -> Unpacked:
    kind = _inexact(at.equation.blocks[0].outputs)[0].type.dtype
    is_default = kind in ("float32", "complex64") and not at.printer.program.context.x64
    transposed = call("jax.linear_transpose", _total(at), *operands)(1.0 if is_default else dtype(kind)(1))
    return Unpacked(transposed, tuple(range(len(operands))))


@prints("jvp", "linearize")
def _(at: Site, *operands: Expr) -> Expr:
    primals, tangents = list(operands[: len(operands) // 2]), list(operands[len(operands) // 2 :])
    is_used = any(map(at.printer.times_used, at.equation.results)) or at.printer.notes
    if at.primitive == "linearize":  # under a `custom_vjp`, every release refuses to apply the result
        pair = call("jax.linearize", at.callee("model"), *primals)
        return pair[1](*tangents) if is_used else pair
    pair = call("jax.jvp", at.callee("model"), primals, tangents)
    return pair[1] if is_used else pair


@prints("vmap")
def _(at: Site, *operands: Expr, in_axes: Any, out_axes: Any, size: int, **params: Any) -> Expr:
    check, function, options = params.get("check"), at.callee("model"), dict[str, Any]()
    if check == "probe":
        return Expr("probe")(function, *operands)
    if is_compared := check in ("loop", "exact loop"):
        function = _named(at, function)
        operands = tuple(_named(at, x, f"xs{i + 1}" if i else "xs") for i, x in enumerate(operands))
    if set(out_axes) - {0}:
        options["out_axes"] = pack(out_axes)
    if any("axis_name" in e.params or "axes" in e.params for e in at.equation.blocks[0].walk()):
        options |= {"axis_name": params["axis_name"]} if "axis_name" in params else {}
    if "spmd_axis_name" in params:
        options["spmd_axis_name"] = params["spmd_axis_name"]
    if not operands:
        options["axis_size"] = size
    axes = [pack(in_axes)] if set(in_axes) - {0} else []
    mapped = call("jax.vmap", function, *axes, **options)(*operands)
    if not is_compared:
        return mapped
    index = Expr("i" if size > 1 else "0")
    member = function(*(x[[*[Expr(":")] * axis, index]] for x, axis in zip(operands, in_axes)))
    if len(out_axes) > 1:
        mapped, member = mapped[params["which"]], member[params["which"]]
    loop = f" for i in range({int(size)})" if size > 1 else ""
    tolerances = {"rtol": 0.01, "atol": 0.01} if check == "loop" else {}
    looped = Expr(f"[{member.text}{loop}]", imports=member.imports)
    if size > 1 and len(out_axes) == 1 and set(in_axes) == {0}:
        looped = call("list", call("map", function, *operands))
    return call("np.testing.assert_allclose", mapped, looped, **tolerances)


@prints("remat")
def _(at: Site, *operands: Expr, policy: str = "") -> Expr:
    only_if("." not in policy)  # JAX calls it, so a recording must not lead further than to a policy
    options = {"policy": name(f"jax.checkpoint_policies.{policy}")} if policy else {}
    return call("jax.checkpoint", at.callee("model"), **options)(*operands)


def _with_rule(at: Site, own: Expr, kind: str, *rules: Expr) -> Expr:
    """Its blocks close over nothing, so it is defined at the top of the file."""
    function = call(f"jax.custom_{kind}", at.callee("model"))
    lines = [f"{own.text} = {at.printer.text(function)}", at.printer.text(own.dot(f"def{kind}")(*rules))]
    at.printer.definitions.append(lines)
    return own


@prints("custom_jvp")
def _(at: Site, *operands: Expr, symbolic_zeros: tuple[bool, ...], calls_itself: bool = False) -> Expr:
    rule, count, results = at.equation.blocks[1], len(operands), len(symbolic_zeros)
    own = Expr(at.printer.top_level_name("custom"))

    def tangent(atom: Atom, value: Atom, is_symbolic: bool) -> Expr:
        primal, from_primal = value.type, "jax.custom_derivatives.zero_from_primal"
        kind = dtype(primal.dtype if primal.is_float else "float0")
        if is_symbolic and value in rule.inputs and at.release.has(from_primal, "symbolic_zeros"):
            return call(from_primal, at.printer.atom(value), True)
        if is_symbolic:
            type = call("jax.core.ShapedArray", primal.shape, kind)
            return call("jax.custom_derivatives.SymbolicZero", type)
        return at.printer.atom(atom) if primal.is_float else call("np.zeros", primal.shape, kind)

    def returns() -> Expr:
        values, derivatives = rule.outputs[:results], rule.outputs[results:]
        tangents = list(map(tangent, derivatives, values, symbolic_zeros))
        if calls_itself:
            return expr((own(*map(at.printer.atom, rule.inputs[:count])), pack(tangents)))
        return expr((pack(list(map(at.printer.atom, values))), pack(tangents)))

    written = [atom for atom, is_zero in zip(rule.outputs[results:], symbolic_zeros) if not is_zero]
    read = replace(rule, outputs=(*rule.outputs[:results], *written)).uses()
    reads_nothing = not (at.printer.notes or calls_itself) and set(rule.inputs).isdisjoint(read)
    parameters = ["*_"] if reads_nothing else [rule.inputs[:count], rule.inputs[count:]]
    jvp = at.printer.function("rule", rule, parameters, returns)
    if not any(symbolic_zeros):
        return _with_rule(at, own, "jvp", jvp)(*operands)
    # A rule may return symbolic zeros only if it takes them too, and its equations cannot compute on one.
    computed_on = replace(rule, outputs=rule.outputs[:results]).uses()
    if at.printer.notes or not set(rule.inputs[count:]).isdisjoint(computed_on):
        zeros = call("np.zeros", Expr("t.shape"), Expr("t.dtype"))
        arrays = f"[{zeros.text} if type(t) is jax.custom_derivatives.SymbolicZero else t for t in ts]"
        jvp = function_of(["xs", "ts"], jvp(Expr("xs"), replace(zeros, text=arrays)))
    return _with_rule(at, own, "jvp", jvp, expr(True))(*operands)


@prints("custom_vjp")
def _(at: Site, *operands: Expr) -> Expr:
    rule, count = at.equation.blocks[1], len(operands)
    returns = tuple(atom if var.type.is_float else None for atom, var in zip(rule.outputs, rule.inputs))
    parameters = [rule.inputs[:count], pack(rule.inputs[count:])]
    backward = at.printer.function("backward", rule, parameters, returns)
    own = Expr(at.printer.top_level_name("custom"))
    forward = Expr(f"lambda *xs: ({own.text}(*xs), xs)")  # the way back works out again what it needs
    return _with_rule(at, own, "vjp", forward, backward)(*operands)


@prints("public_call")
def _(at: Site, *operands: Expr, path: str, arguments: Any, in_any_module: bool = False) -> Expr:
    home, _, function = path.partition(":")
    arrays = iter(operands)
    values = [(keyword, given[0] if given else next(arrays)) for keyword, *given in arguments]
    positional, keywords = [v for k, v in values if not k], {k: v for k, v in values if k}
    if path == "jax.numpy:at.get":
        array, *index = positional
        return call("jnp.asarray", array).dot("at")[index].dot("get")(**keywords)
    if not PUBLIC_MODULE.fullmatch(home) or not function.isidentifier() or WITH_FILES.search(function):
        raise Unprintable(f"a call of {path!r}")
    module = Expr(MODULE) if in_any_module else name(home.replace("jax.numpy", "jnp"))
    return module.dot(function)(*positional, **keywords)
