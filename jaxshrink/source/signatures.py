"""Remove a parameter together with its arguments, also where the function is called through a wrapper."""

from collections.abc import Iterator

import libcst as cst

from jaxshrink.source.code import Code, Edit, one_by_one
from jaxshrink.source.inlining import parameters
from jaxshrink.source.tree import Function, Tree, dotted


@one_by_one
def remove_parameters(code: Code) -> Iterator[Edit]:
    """Where the parameter is used, its argument or the parameter before it takes its place."""
    tree = code.tree
    for function in tree.walk((cst.FunctionDef, cst.Lambda)):
        assert isinstance(function, Function)
        named, routes = parameters(function), list(_routes(tree, function))
        for index, parameter in reversed(list(enumerate(named))):
            arguments = [a for route in routes for a in _arguments(tree, route, parameter, index, len(named))]
            removal: dict[cst.CSTNode, str] = dict.fromkeys([parameter, *arguments], "")
            loads = tree.loads[function, parameter.name.value]
            given = [a.value for a in arguments if isinstance(a, cst.Arg)] or [parameter.default]
            stand_ins = [
                tree.text(node) for node in (given[-1], named[index - 1].name if index else None) if node
            ]
            for text in stand_ins if loads else [""]:
                yield Edit({**dict.fromkeys(loads, text), **removal})
        for rest in (function.params.star_arg, function.params.star_kwarg):
            if isinstance(rest, cst.Param):
                yield Edit({rest: ""})


def _routes(tree: Tree, function: Function) -> Iterator[tuple[cst.CSTNode, int]]:
    """The expressions that stand for the function, each with how many parameters are already bound."""
    if isinstance(function, cst.Lambda):
        waiting: list[cst.CSTNode] = [function]
    elif isinstance(owner := tree.scope(function), cst.ClassDef):
        name = function.name.value
        uses = tree.loads[tree.variable(owner.name)] if name == "__init__" else []
        yield from (
            (use, 1) for use in [*uses, *(a for a in tree.walk(cst.Attribute) if a.attr.value == name)]
        )
        return
    else:
        waiting = list(tree.loads[tree.variable(function.name)])
    seen = set()
    while waiting:
        node = waiting.pop()
        if node in seen:
            continue
        seen.add(node)
        yield node, 0
        match tree.parent[node]:
            case cst.Arg() as argument:  # as in `jax.jit(f)`
                waiting.append(tree.parent[argument])
            case cst.Assign(targets=[cst.AssignTarget(target=cst.Name() as alias)]):
                waiting += tree.loads[tree.variable(alias)]
            case cst.Attribute() as method if dotted(method).endswith(".lower"):
                waiting.append(method)


def _arguments(
    tree: Tree, route: tuple[cst.CSTNode, int], parameter: cst.Param, index: int, count: int
) -> Iterator[cst.CSTNode]:
    node, bound = route
    match tree.parent[node]:
        case cst.Call(args=arguments):
            pass
        case cst.Arg() as own if isinstance(wrapper := tree.parent[own], cst.Call):
            # As in `jax.vjp(f, x, y)`, or in `jax.vmap(f, (0, None))`, which has an item for each.
            arguments = wrapper.args[wrapper.args.index(own) + 1 :]
            tuples = [a.value for a in arguments if isinstance(a.value, cst.Tuple)]
            if items := [t.elements[index] for t in tuples if len(t.elements) == count]:
                yield from items
                return
            if len(arguments) < count or dotted(wrapper.func).endswith(("map", "grad", "jit")):
                return
            arguments = arguments[-count:]
        case _:
            return
    by_name = [a for a in arguments if a.keyword and a.keyword.value == parameter.name.value]
    positional = [a for a in arguments if not a.keyword]
    yield from by_name or positional[index - bound : index - bound + 1] * (index >= bound)
