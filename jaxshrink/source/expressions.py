"""Passes that make expressions shorter."""

import re
from collections.abc import Iterator

import libcst as cst

from jaxshrink.source.code import Code, Edit, many_at_once, one_by_one
from jaxshrink.source.tree import Function, Tree, dotted

# Flax, Equinox and Haiku wrap JAX's transformations under such names.
_TRANSFORMATION = re.compile(r".*\.(?:filter_)?(?:value_and_)?(jit|grad|vmap|checkpoint|remat|eval_shape)")


@one_by_one
def take_parts(code: Code) -> Iterator[Edit]:
    """Replace an expression by a part that can stand for it. This also unwraps `jax.jit(f)`."""
    tree, values, unfinished = code.tree, code.execution.values, code.execution.unfinished
    for node in tree.expressions:
        if tree.is_imported(node):
            continue
        for part in sorted(_parts(tree, node, depth=3), key=lambda part: len(tree.text(part))):
            if node in unfinished:
                fits = part in unfinished
            elif node in values and part in values:
                fits = _family(values[node].kind) == _family(values[part].kind)
            else:  # a function that was never called must stay one
                fits = part not in values and not isinstance(node, cst.Lambda)
            if fits and not (
                tree.is_imported(part) and _is_callee(tree, part) and not _is_callee(tree, node)
            ):
                yield Edit({node: tree.text(part)}, upstream=True)


@many_at_once
def delete_items(code: Code) -> Iterator[Edit]:
    """Remove arguments, elements, indices, decorators and base classes."""
    tree = code.tree
    items = (cst.Arg, cst.BaseElement, cst.BaseDictElement, cst.SubscriptElement, cst.Decorator, cst.CompIf)
    failing = code.execution.around_the_failure
    for item in tree.walk(items):
        parent = tree.parent[item]
        is_required = (  # a library's function seldom does without its one argument
            isinstance(parent, cst.Call)
            and [argument.keyword for argument in parent.args] == [None]
            and tree.is_imported(parent.func)
        )
        is_passed_on = isinstance(item, cst.Arg) and not item.keyword and _has_idle_callback(code, parent)
        if item not in failing and not is_required and not is_passed_on:
            yield Edit({item: ""}, upstream=True)


@many_at_once
def drop_annotations(code: Code) -> Iterator[Edit]:
    tree = code.tree
    for annotation in tree.walk(cst.Annotation):
        match tree.parent[annotation]:
            case cst.Param() as parameter:
                bare = parameter.with_changes(annotation=None, comma=cst.MaybeSentinel.DEFAULT)
                yield Edit({parameter: tree.module.code_for_node(bare)})
            case cst.FunctionDef() as function:
                yield Edit({function: tree.module.code_for_node(function.with_changes(returns=None))})
            case cst.AnnAssign(value=value) as line if not isinstance(tree.scope(line), cst.ClassDef):
                plain = f"{tree.text(line.target)} = {tree.text(value)}" if value else ""
                yield Edit({tree.statement(line): plain})
            case _:  # a dataclass's field needs one
                yield Edit({annotation.annotation: "int"})


@one_by_one
def use_plain_transformations(code: Code) -> Iterator[Edit]:
    """Use JAX's own for a library's, and one that asks nothing of the result for `jax.grad`."""
    tree, unfinished = code.tree, code.execution.unfinished
    for node in tree.walk(cst.Attribute):
        if found := _TRANSFORMATION.fullmatch(dotted(node)):
            yield Edit({node: f"jax.{found[1]}"})
    for call in tree.walk(cst.Call):
        if dotted(call.func) != "jax.grad" or not call.args:
            continue
        function, use = call.args[0].value, tree.parent[call]
        if isinstance(use, cst.Call) and use in unfinished and len(code.execution.lines) > 1:
            yield Edit({use: f"jax.vjp({', '.join(tree.text(a) for a in [call.args[0], *use.args])})"})
        match function:
            case cst.Lambda(body=cst.Call(func=cst.Attribute(value=summed, attr=cst.Name("sum"))) as total):
                whole = total.args[0].value if total.args else summed
                yield Edit({call.func: "jax.jacrev", total: tree.text(whole)})


@one_by_one
def use_plain_calls(code: Code) -> Iterator[Edit]:
    """`f` for `lambda x: f(x)`, `f(a, b)` for `partial(f, a)(b)`, and a tuple for an object of one's own."""
    tree = code.tree
    for wrapper in tree.walk(cst.Lambda):
        parameters = [parameter.name.value for parameter in wrapper.params.params]
        if isinstance(wrapper.body, cst.Call) and list(map(tree.text, wrapper.body.args)) == parameters:
            yield Edit({wrapper: tree.text(wrapper.body.func)})
    classes = {definition.name.value for definition in tree.walk(cst.ClassDef) if definition.bases}
    for call in tree.walk(cst.Call):
        match call.func:
            case cst.Call(func=maker, args=[function, *bound]) if dotted(maker).endswith("partial"):
                given = sorted([*bound, *call.args], key=lambda a: bool(a.keyword) or a.star == "**")
                yield Edit({call: f"{tree.text(function.value)}({', '.join(map(tree.text, given))})"})
            case cst.Name(value=name) if name in classes and call.args:
                yield Edit({call: f"({', '.join(tree.text(argument.value) for argument in call.args)},)"})


@one_by_one
def drop_flags(code: Code) -> Iterator[Edit]:
    """Remove one of several flags in a string, as for XLA_FLAGS."""
    for string in code.tree.walk(cst.SimpleString):
        flags = string.raw_value.split()
        for i in range(len(flags)) if len(flags) > 1 and all(f.startswith("--") for f in flags) else ():
            yield Edit({string: string.value.replace(string.raw_value, " ".join(flags[:i] + flags[i + 1 :]))})


@many_at_once
def round_numbers(code: Code) -> Iterator[Edit]:
    for number in code.tree.walk(cst.Float):
        if number.value not in ("0.0", "1.0"):
            yield Edit({number: "1.0"})


def _parts(tree: Tree, node: cst.CSTNode, depth: int) -> Iterator[cst.CSTNode]:
    for child in tree.children[node] if depth and not tree.is_imported(node) else ():
        if child in tree.expressions:
            yield child
        yield from _parts(tree, child, depth - (child in tree.expressions))


def _has_idle_callback(code: Code, call: cst.CSTNode) -> bool:
    """Whether a call is given a function that has not run yet, and so could not object to its arguments."""
    tree = code.tree
    given = [argument.value for argument in getattr(call, "args", ())]
    named = [tree.parent[s] for g in given if isinstance(g, cst.Name) for s in tree.stores[tree.variable(g)]]
    return any(isinstance(f, Function) and code.execution.was_never_called(f) for f in [*given, *named])


def _is_callee(tree: Tree, node: cst.CSTNode) -> bool:
    parent = tree.parent[node]
    return isinstance(parent, cst.Call) and parent.func is node


def _family(kind: str) -> str:
    """An array can often stand for a collection of arrays, but never for a function."""
    return "callable" if kind in ("callable", "flax module") else "data"
