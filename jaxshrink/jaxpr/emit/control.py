"""Rules for calls, branches and loops. Their blocks become Python functions."""

from dataclasses import replace
from typing import Any

from jaxshrink.jaxpr.emit.expr import Expr, call, imported, only_set, pack, starred
from jaxshrink.jaxpr.emit.rules import Site, Unpacked, bind, binds, only_if, prints


@prints("jit")
def _(at: Site, *operands: Expr, **shardings: tuple[Any, ...]) -> Expr:
    function = at.callee("inner")
    options = {name: pack(list(map(at.printer.param, given))) for name, given in shardings.items()}
    return call("jax.jit", function, **options)(*operands)


@prints("remat2", "checkpoint")
def _(at: Site, *operands: Expr, **_: Any) -> Expr:
    """The recomputation in a gradient: a call behind a barrier."""
    function = at.function("again")
    if operands and at.release.has("lax.optimization_barrier"):
        return function(starred(call("lax.optimization_barrier", operands)))
    return call("jax.checkpoint", function)(*operands)


@prints("composite")
def _(at: Site, *operands: Expr, name: str, attributes: Any, version: int, **_: Any) -> Expr:
    only_if(not attributes)
    return at.by_name(at.function("parts"), name, version=version)(*operands)


@prints("xla_metadata_value")
def _(at: Site, x: Expr, *, xla_metadata_kvs: Any) -> Expr:
    return imported("jax.experimental.xla_metadata:set_xla_metadata")(x, **dict(xla_metadata_kvs))


@prints("cond")
def _(at: Site, selector: Expr) -> Expr:
    branches = [at.printer.function("branch", block, [], pack(block.outputs)) for block in at.equation.blocks]
    if at.operand.dtype == "bool":
        return call("lax.cond", selector, branches[1], branches[0])
    return call("lax.switch", selector, branches)


@prints("while")
def _(at: Site, *start: Expr) -> Expr:
    test, body = at.equation.blocks
    if test.outputs[0].type.shape:  # under vmap, each lane has a condition of its own
        return _batched_while(at, start)
    goes_on = at.printer.function("test", test, [pack(test.inputs)], test.outputs[0])
    step = at.printer.function("body", body, [pack(body.inputs)], pack(body.outputs))
    return call("lax.while_loop", goes_on, step, pack(start))


@binds("while")
def _(at: Site, *start: Expr) -> Expr | Unpacked:
    params: dict[str, Any] = {}
    constants: list[Expr] = []
    for role, block in zip(["cond", "body"], at.equation.blocks):
        free = block.free_variables()
        given = [at.printer.atom(var) for var in free]
        closed = replace(block, inputs=(*free, *block.inputs))
        function = at.printer.function(role, closed, closed.inputs, list(closed.outputs))
        at.printer.bound.update({var.id: value for var, value in zip(free, given)})
        params[f"{role}_jaxpr"] = call("jax.make_jaxpr", function)(*given, *start)
        params[f"{role}_nconsts"] = len(free)
        constants += given
    return bind(at, *constants, *start, **params)


def _batched_while(at: Site, start: tuple[Expr, ...]) -> Expr:
    goes_on, body = at.function("test"), at.equation.blocks[1]
    step = at.printer.function("body", body, body.inputs, list(body.outputs))
    at.printer.imports |= {"import jax.numpy as jnp", "from jax import lax"}
    if BATCHED_WHILE not in at.printer.definitions:
        at.printer.definitions.append(BATCHED_WHILE)
    loop = Expr("batched_while")(goes_on, step, list(start))
    return loop[0] if len(start) == 1 else loop


BATCHED_WHILE = [
    "def batched_while(test, body, start):",
    "    def step(old):",
    "        return [jnp.where(test(*old).T, new.T, kept.T).T for new, kept in zip(body(*old), old)]",
    "",
    "    return lax.while_loop(lambda state: test(*state).any(), step, start)",
]


@prints("scan")
def _(at: Site, *operands: Expr, carries: int, length: int, **options: Any) -> Unpacked:
    (body,) = at.equation.blocks
    parameters = [pack(body.inputs[:carries]), pack(body.inputs[carries:])]
    returns = pack(body.outputs[:carries]), pack(body.outputs[carries:])
    step = at.printer.function("step", body, parameters, returns)
    given = [pack(operands[:carries]), *([pack(operands[carries:])] if operands[carries:] else [])]
    options |= {} if operands[carries:] else {"xs": None, "length": length}
    results = (pack(range(carries)), pack(range(carries, len(body.outputs))))
    return Unpacked(at.by_name(step, *given, **options), results)


@prints("custom_linear_solve")
def _(at: Site, *right: Expr) -> Unpacked:
    (matvec, solve), count = at.equation.blocks, len(right)
    extra = range(count, len(solve.outputs))
    solution = pack(solve.outputs[:count])
    multiply = at.printer.function("matvec", matvec, [pack(matvec.inputs)], pack(matvec.outputs))
    returns = (solution, pack(solve.outputs[count:])) if extra else solution
    solver = at.printer.function("solve", solve, [None, pack(solve.inputs)], returns)
    solved = call("lax.custom_linear_solve", multiply, pack(right), solver, **only_set(has_aux=bool(extra)))
    return Unpacked(solved, (pack(range(count)), pack(extra)) if extra else pack(range(count)))
