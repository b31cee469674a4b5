"""Passes that put a definition where it is used."""

from collections.abc import Iterator, Sequence

import libcst as cst

from jaxshrink.source.code import Code, Edit, one_by_one
from jaxshrink.source.tree import Changes, Function, Tree, only


@one_by_one
def inline_variables(code: Code) -> Iterator[Edit]:
    tree = code.tree
    for assignment in reversed(list(tree.walk(cst.Assign))):
        statement, target = tree.statement(assignment), assignment.targets[0].target
        bound = dict(_bindings(tree, target, assignment.value, tree.text(assignment.value)))
        changes: Changes = {
            load: text for name, text in bound.items() for load in _loads_after(tree, name, statement)
        }
        if changes and len(assignment.targets) == 1:
            yield Edit({**changes, statement: ""})


@one_by_one
def inline_calls(code: Code) -> Iterator[Edit]:
    """Replace a call of the program's function or method by its body."""
    tree = code.tree
    for call in tree.walk(cst.Call):
        function, receiver = _callee(code, call)
        if function is None or function in tree.ancestors(call):
            continue
        given = arguments_of(tree, function, call, receiver)
        if given is not None:
            method: Changes = {function: ""} if receiver else {}
            yield from (Edit({**changes, **method}) for changes in _inlined(tree, function, call, given))


@one_by_one
def use_lambdas(code: Code) -> Iterator[Edit]:
    """Turn a function of one expression into a lambda, which can then move to where it is used."""
    tree = code.tree
    for function in tree.walk(cst.FunctionDef):
        first, *others = map(only, function.body.body)
        if others or not isinstance(first, (cst.Return, cst.Expr, cst.Pass)):
            continue
        result = getattr(first, "value", None)
        text = f"lambda {tree.text(function.params)}: {tree.text(result) if result else None}"
        for decorator in reversed(function.decorators):
            text = f"{tree.text(decorator.decorator)}({text})"
        if not isinstance(tree.scope(function), cst.ClassDef):
            uses = tree.loads[tree.variable(function.name)]
            if len(uses) == 1:
                yield Edit({uses[0]: f"({text})", function: ""})
            if function.decorators:  # a bare `f = lambda` is no simpler to read than a `def`
                yield Edit({function: f"{function.name.value} = {text}"})


def _bindings(
    tree: Tree, target: cst.CSTNode, value: cst.CSTNode | None, text: str
) -> Iterator[tuple[cst.Name, str]]:
    """What each name of a target stands for."""
    if isinstance(target, cst.Name):
        yield target, text
    elif isinstance(target, (cst.Tuple, cst.List)):
        items = value.elements if isinstance(value, (cst.Tuple, cst.List)) else []
        for index, element in enumerate(target.elements):
            item = items[index].value if len(items) == len(target.elements) else None
            yield from _bindings(tree, element.value, item, tree.text(item) if item else f"{text}[{index}]")


def _loads_after(tree: Tree, name: cst.Name, statement: cst.CSTNode) -> list[cst.Name]:
    """The uses that see this assignment: those up to the next one, unless it is the only one."""
    loads, stores = tree.loads[tree.variable(name)], tree.stores[tree.variable(name)]
    if len(stores) == 1:
        return loads
    line = tree.line(statement)
    until = min((tree.line(store) for store in stores if tree.line(store) > line), default=len(tree.source))
    return [load for load in loads if line < tree.line(load) <= until]


def _callee(code: Code, call: cst.Call) -> tuple[Function | None, cst.CSTNode | None]:
    """The function that a call runs, and for a method what becomes its `self`."""
    tree, value = code.tree, code.execution.values.get(call.func)
    if isinstance(call.func, cst.Lambda):
        return call.func, None
    for function in tree.walk(cst.FunctionDef) if value and value.line else ():
        if value and value.line in [tree.line(node) for node in (function, *function.decorators)]:
            by_name = isinstance(call.func, cst.Attribute) and call.func.attr.value == function.name.value
            return function, call.func.value if by_name else call.func  # type: ignore[attr-defined]
    stores = tree.stores[tree.variable(call.func)] if isinstance(call.func, cst.Name) else []
    definition = tree.parent[stores[-1]] if stores else None
    return definition if isinstance(definition, cst.FunctionDef) else None, None


def parameters(function: Function) -> Sequence[cst.Param]:
    return [*function.params.posonly_params, *function.params.params, *function.params.kwonly_params]


def arguments_of(
    tree: Tree,
    function: Function,
    call: cst.Call,
    receiver: cst.CSTNode | None,
    changes: Changes | None = None,
) -> dict[str, str] | None:
    """The text for each parameter, or None if that cannot be told."""
    if any(argument.star for argument in call.args):
        return None
    named, rest, other_keywords = parameters(function), function.params.star_arg, function.params.star_kwarg
    nodes = [receiver, *(argument.value for argument in call.args if not argument.keyword)]
    positional = [tree.text(node, changes) for node in nodes if node]
    keywords = {a.keyword.value: tree.text(a.value, changes) for a in call.args if a.keyword}
    given = {p.name.value: tree.text(p.default) for p in named if p.default}
    given |= {p.name.value: text for p, text in zip(named, positional)}
    given |= {p.name.value: keywords.pop(p.name.value) for p in named if p.name.value in keywords}
    if isinstance(rest, cst.Param):
        given[rest.name.value] = f"({''.join(f'{t}, ' for t in positional[len(function.params.params) :])})"
    if other_keywords:
        given[other_keywords.name.value] = f"dict({', '.join(map('='.join, keywords.items()))})"
    return given


def _inlined(
    tree: Tree, function: Function, call: cst.Call, given: dict[str, str]
) -> Iterator[dict[cst.CSTNode, str]]:
    """The statements go before the one that has the call, and the result takes the call's place."""
    changes: dict[cst.CSTNode, str] = {}
    lines = []
    for name, text in given.items():
        loads = tree.loads[function, name]
        if len(tree.stores[function, name]) == 1:
            changes |= dict.fromkeys(loads, text)
        elif name != text:
            lines.append(f"{name} = {text}")
    if isinstance(function, cst.Lambda):
        yield {call: tree.text(function.body, changes)}
        return
    *body, last = function.body.body
    ending = only(last)
    result = ending.value if isinstance(ending, cst.Return) else None
    lines += [tree.text(statement, changes) for statement in (body if result else [*body, last])]
    value = tree.text(result, changes) if result else "None"
    statement = tree.statement(call)
    if not lines:
        yield {call: value}
    elif tree.scope(statement) is tree.scope(call):
        yield {statement: "\n".join([*lines, tree.text(statement, {call: value})])}
