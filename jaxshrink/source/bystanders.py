"""Delete the statements that cannot bear on a check. One that is idle only because of the bug must stay."""

import re
from collections.abc import Iterator

import libcst as cst

from jaxshrink.source.code import Code, Edit, many_at_once
from jaxshrink.source.statements import deletable
from jaxshrink.source.tree import Tree, Variable, dotted, only

_ONLY_LOOKS = re.compile(r"(?:^|\.)(?:print|assert\w*)$|^(?:plt|logging|logger)\.")
_STEERING = (cst.Return, cst.Break, cst.Continue, cst.Raise, cst.Yield, cst.FunctionDef, cst.ClassDef)


@many_at_once
def delete_bystanders(code: Code) -> Iterator[Edit]:
    tree = code.tree
    for statement in deletable(code):
        parts = set(tree.walk(cst.CSTNode, statement))
        steers = any(isinstance(part, _STEERING) for part in parts) or "config.update" in tree.text(statement)
        is_tried = any(isinstance(above, cst.Try) for above in tree.ancestors(statement))
        if steers or is_tried or isinstance(tree.scope(statement), cst.ClassDef):
            continue
        changed = [tree.variable(name) for name in tree.walk(cst.Name, statement) if _may_change(code, name)]
        if not any(_is_seen_outside(tree, variable, parts) for variable in changed):
            yield Edit({statement: ""})


def _may_change(code: Code, name: cst.Name) -> bool:
    """Whether the statement assigns to this name, or may alter its value in place."""
    tree, value = code.tree, code.execution.values.get(name)
    if name in tree.stores[tree.variable(name)]:
        return True
    if value is None or tree.is_imported(name):
        return False
    match only(tree.statement(name)):
        case cst.Assert():
            return False
        case cst.Expr(value=cst.Call(func=function)) if _ONLY_LOOKS.search(dotted(function)):
            return False
        case cst.AugAssign():
            return True
    is_a_target = any(isinstance(above, cst.AssignTarget) for above in tree.ancestors(name))
    return is_a_target or bool(value.tracers) or value.kind.startswith(("other", "tree"))


def _is_seen_outside(tree: Tree, variable: Variable, parts: set[cst.CSTNode]) -> bool:
    is_the_callers = any(isinstance(tree.parent[store], cst.Param) for store in tree.stores[variable])
    return is_the_callers or not parts.issuperset(tree.loads[variable])
