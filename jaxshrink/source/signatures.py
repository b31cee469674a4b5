"""Remove a parameter together with its arguments, also where the function is called through a wrapper."""

from collections import defaultdict
from collections.abc import Iterator

import libcst as cst

from jaxshrink.source.code import Code, Edit, one_by_one
from jaxshrink.source.inlining import parameters
from jaxshrink.source.tree import Changes, Function, Tree, dotted

# The wrappers whose second argument has the numbers of parameters.
_NUMBERING = ("grad", "jacrev", "jacfwd", "hessian", "jit")


@one_by_one
def remove_parameters(code: Code) -> Iterator[Edit]:
    """Where the parameter is used, its argument or the parameter before it takes its place."""
    tree = code.tree
    namesakes: dict[str, list[Changes]] = defaultdict(list)
    for function in tree.nodes:
        if not isinstance(function, Function):
            continue
        named, routes = parameters(function), list(_routes(tree, function))
        if any(isinstance(node, cst.Call) and dotted(node.func).endswith("while_loop") for node, _ in routes):
            continue  # without its carry, the loop would never end
        for index, parameter in reversed(list(enumerate(named))):
            arguments = [a for route in routes for a in _arguments(tree, route, parameter, index, len(named))]
            if not (arguments or parameter.default) and code.execution.was_never_called(function):
                continue  # it will be called with this argument once the bug is fixed
            removal: Changes = dict.fromkeys([parameter, *arguments], "")
            removal |= _renumbered(tree, routes, index)
            loads = tree.loads[function, parameter.name.value]
            given = [parameter.default, *(a.value for a in arguments if isinstance(a, cst.Arg))][-1]
            stand_ins = [given, named[index - 1].name if index else None]
            for text in [tree.text(node) for node in stand_ins if node] if loads else [""]:
                yield Edit({**dict.fromkeys(loads, text), **removal})
            namesakes[parameter.name.value].append({**dict.fromkeys(loads, "None"), **removal})
        for rest in (function.params.star_arg, function.params.star_kwarg):
            if isinstance(rest, cst.Param):
                yield Edit({rest: ""})
    for group in namesakes.values():  # such as a function and its derivative rule, which must agree
        if len(group) > 1:
            yield Edit({node: text for changes in group for node, text in changes.items()})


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


def _renumbered(tree: Tree, routes: list[tuple[cst.CSTNode, int]], index: int) -> Changes:
    """Later parameters move up, and so must `argnums` and its like."""
    changes: Changes = {}
    for call in (node for node, _ in routes if isinstance(node, cst.Call)):
        by_number = dotted(call.func).endswith(_NUMBERING)
        for argument in call.args[1:]:
            if "argnums" in dotted(argument.keyword) or (by_number and not argument.keyword):
                for number in tree.walk(cst.Integer, argument):
                    changes[number] = str(number.evaluated_value - (number.evaluated_value > index))
    return changes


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
            tuples = [a.value for a in arguments if isinstance(a.value, (cst.Tuple, cst.List))]
            items = [t.elements[index] for t in tuples if len(t.elements) == count]
            if items and not dotted(wrapper.func).endswith(_NUMBERING):
                yield from items
                return
            if len(arguments) < count or dotted(wrapper.func).endswith(("map", *_NUMBERING)):
                return
            arguments = arguments[-count:]
        case _:
            return
    by_name = [a for a in arguments if a.keyword and a.keyword.value == parameter.name.value]
    positional = [a for a in arguments if not a.keyword]
    if by_name:
        yield from by_name
    elif index >= bound:
        yield from positional[index - bound : index - bound + 1]
