"""What a program's own check compares."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import libcst as cst

from jaxshrink.source.code import Code
from jaxshrink.source.tree import Tree, dotted, only

_ASSERTS = r"assert\w*|check_(?:grads|jvp|vjp|close|eq)"  # those of jax.test_util too
_COMPLAINS = re.compile(rf"(?i)(?:^|\.)_?(?:{_ASSERTS}|exit|fail|quit)$")
_EXPECTS = re.compile(rf"(?:^|\.)(?:{_ASSERTS}|raises|warns)$")  # around a block
_PREDICATE = re.compile(rf"(?i)(?:^|\.)(?:{_ASSERTS}|\w*close|\w*equal|is[a-z]+|all|any|bool|approx|item)$")


@dataclass(frozen=True)
class Claim:
    """The program's own check that fails: the text of its conditions, and the values that they compare."""

    conditions: tuple[str, ...]
    values: tuple[str, ...]
    is_commonplace: bool  # code without the bug may well give the same values

    def is_written_in(self, code: Code) -> bool:
        return all(condition in code.text for condition in self.conditions)


def claim(code: Code) -> Claim | None:
    """None unless the program ends in its own `assert`, `raise`, exit, or call of an assertion."""
    tree, execution = code.tree, code.execution
    by_line = {tree.line(statement): statement for statement in tree.statements}
    stack = [by_line[line] for line in execution.lines if line in by_line]
    calls = [node for node in execution.unfinished if isinstance(node, cst.Call)]
    last = only(stack[-1]) if stack else None
    called = dotted(calls[-1].func) if calls and tree.line(calls[-1]) == execution.lines[-1] else ""
    conditions: list[cst.CSTNode]
    if isinstance(last, cst.With) and any(_expects(item.item) for item in last.items):
        return Claim((tree.source[slice(*tree.span(last))],), (), is_commonplace=True)
    if isinstance(last, cst.Assert) and execution.raised_by_program:
        conditions = [last.test]
    elif _COMPLAINS.search(called) and ("assert" in called.lower() or calls[-1].args):
        conditions = [calls[-1]]
    elif _COMPLAINS.search(called) or (isinstance(last, cst.Raise) and execution.raised_by_program):
        conditions = []
    else:
        return None
    if not isinstance(last, cst.Assert) and "assert" not in called.lower():
        tests = ([a.test for a in tree.ancestors(s) if isinstance(a, cst.If)] for s in reversed(stack))
        conditions += next(filter(None, tests), [])
    parts = [part for condition in conditions for part in _compared(tree, condition, conditions)]
    texts = [tree.source[slice(*tree.span(condition))] for condition in conditions]
    parts = [part for part in parts if part in execution.values]
    values = [execution.values[part] for part in parts]
    # What is written out in the check itself cannot be changed, so it may be plain.
    computed = [v for v, part in zip(values, parts) if not all(map(tree.is_imported, tree.reads(part)))]
    is_plain = any(not v.is_telling and v.kind != "callable" for v in computed)
    is_commonplace = is_plain or not any(v.is_telling for v in values)
    # Equal values fail a check that wants them to differ, and would for good without what should part them.
    arrays = [value.digest for value in values if "/" in value.kind]
    wants_a_difference = len(set(arrays)) < len(arrays)
    return Claim(tuple(texts), tuple(v.digest for v in values), is_commonplace or wants_a_difference)


def _expects(context: cst.CSTNode) -> bool:
    return isinstance(context, cst.Call) and bool(_EXPECTS.search(dotted(context.func)))


def reasons_to_raise(code: Code) -> set[str]:
    """Each `assert`, and each `raise` with its condition. No traceback leads to those of a callback."""
    tree = code.tree
    reasons = {tree.text(statement.test) for statement in tree.walk(cst.Assert)}
    for statement in tree.walk(cst.Raise):
        tests = [tree.text(above.test) for above in tree.ancestors(statement) if isinstance(above, cst.If)]
        reasons.add(": ".join([*tests[:1], tree.text(statement.exc or statement)]))
    return reasons


def _compared(tree: Tree, node: cst.CSTNode, conditions: list[cst.CSTNode]) -> Iterator[cst.CSTNode]:
    """The values behind a truth value. One that was stored in a variable is added to `conditions`."""
    parts: list[cst.CSTNode] = []
    match node:
        case cst.Comparison(left=left, comparisons=others):
            parts = [left, *(other.comparator for other in others)]
        case cst.BooleanOperation(left=left, right=right):
            parts = [left, right]
        case cst.UnaryOperation(operator=cst.Not() | cst.BitInvert(), expression=inner):
            parts = [inner]
        case cst.Call(func=function, args=arguments) if _PREDICATE.search(dotted(function)):
            parts = [argument.value for argument in arguments] or [getattr(function, "value", function)]
        case cst.Name() if len(stores := tree.stores[tree.variable(node)]) == 1:
            source = only(tree.statement(stores[0]))
            value = source.value if isinstance(source, cst.Assign) else node
            is_new = value is not node and value not in conditions
            if is_new and list(_compared(tree, value, [*conditions, value])) != [value]:
                conditions.append(value)
                return
    for part in parts:
        yield from _compared(tree, part, conditions)
    if not parts:
        yield node
