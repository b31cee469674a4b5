"""Passes that remove statements and blocks."""

import re
from collections.abc import Iterator

import libcst as cst

from jaxshrink.source.code import Code, Edit, many_at_once, one_by_one
from jaxshrink.source.tree import Tree, dotted, only


@many_at_once
def drop_what_never_ran(code: Code) -> Iterator[Edit]:
    """Remove the branches, bodies and methods that the failing run did not reach."""
    tree, execution = code.tree, code.execution
    dropped: set[cst.CSTNode] = set()
    for statement in tree.statements:
        is_method = isinstance(statement, cst.FunctionDef) and isinstance(tree.scope(statement), cst.ClassDef)
        part = statement.body if is_method else statement  # type: ignore[attr-defined]
        if execution.never_ran(part) and dropped.isdisjoint(tree.ancestors(statement)):
            dropped.add(statement)
            yield Edit({statement: ""})


@many_at_once
def delete_statements(code: Code) -> Iterator[Edit]:
    return (Edit({statement: ""}) for statement in deletable(code))


def deletable(code: Code) -> Iterator[cst.BaseStatement]:
    failing = code.execution.around_the_failure
    for statement in code.tree.statements:
        if statement not in failing and not _is_used_submodule(code, only(statement)):
            yield statement


@one_by_one
def return_earlier(code: Code) -> Iterator[Edit]:
    """Let a function return a value from its first half, so that all that follows goes in one step."""
    tree = code.tree
    for function in tree.walk(cst.FunctionDef):
        body = function.body.body
        assignments = [s for s in body if isinstance(only(s), cst.Assign)]
        is_failing = function in code.execution.around_the_failure
        count = len(assignments) if isinstance(only(body[-1]), cst.Return) and not is_failing else 0
        for place in dict.fromkeys([count // 4, count // 2, 3 * count // 4] if count > 1 else ()):
            last = assignments[place]
            rest = dict.fromkeys(body[body.index(last) + 1 :], "")
            result = tree.text(cst.ensure_type(only(last), cst.Assign).value)
            yield Edit({**rest, last: f"return {result}"}, upstream=True)


@one_by_one
def unwrap_blocks(code: Code) -> Iterator[Edit]:
    """Replace a conditional, a loop, a `with` or a `try` by a block of its own."""
    tree = code.tree
    for statement in tree.statements:
        match statement:
            case cst.For(target=target, iter=items, body=body):
                counts_from_zero = re.fullmatch(r"range\(\w+\)", tree.text(items))
                for first in (
                    _first_value(code, target),
                    "0" if counts_from_zero else f"{tree.text(items)}[0]",
                    f"next(iter({tree.text(items)}))",
                ):
                    if first:
                        yield Edit({statement: f"{tree.text(target)} = {first}\n{block(tree, body)}"})
            case cst.If() | cst.While() | cst.With() | cst.Try():
                for body in _blocks(statement):
                    yield Edit({statement: block(tree, body)})
                for item in statement.items if isinstance(statement, cst.With) else ():
                    if len(statement.items) > 1:  # type: ignore[union-attr]
                        others = ", ".join(tree.text(other) for other in statement.items if other is not item)  # type: ignore[union-attr]
                        indented = block(tree, statement.body).replace("\n", "\n    ")
                        yield Edit({statement: f"with {others}:\n    {indented}"})
        if isinstance(simple := only(statement), (cst.Return, cst.Assign, cst.AugAssign)) and simple.value:
            yield Edit({statement: tree.text(simple.value)})
        if isinstance(simple, cst.AugAssign):
            yield Edit({statement: f"{tree.text(simple.target)} = {tree.text(simple.value)}"})


def block(tree: Tree, body: cst.BaseSuite) -> str:
    return "\n".join(tree.text(statement) for statement in body.body)


def _blocks(statement: cst.If | cst.While | cst.With | cst.Try) -> Iterator[cst.BaseSuite]:
    part: cst.If | cst.While | cst.With | cst.Try | cst.Else | None = statement
    while part:
        yield part.body
        part = getattr(part, "orelse", None)


def _first_value(code: Code, target: cst.BaseExpression) -> str | None:
    """The value that a loop's variable had last, which is the one that it failed with."""
    loads = code.tree.loads[code.tree.variable(target)] if isinstance(target, cst.Name) else []
    values = (code.execution.values.get(load) for load in loads)
    return next((value.filled() for value in values if value and value.template and not value.imports), None)


def _is_used_submodule(code: Code, statement: cst.CSTNode) -> bool:
    """A warm worker still has `a.b` when `import a.b` is gone, and would let the candidate pass for good."""
    name = dotted(statement.names[0].name) if isinstance(statement, cst.Import) else ""
    return "." in name and f"{name}." in code.text
