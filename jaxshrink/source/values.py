"""Passes that replace an expression, and all that is upstream of it, by the value that it had."""

import re
from collections import defaultdict
from collections.abc import Iterator

import libcst as cst

from jaxshrink.source.code import Code, Edit, many_at_once, one_by_one
from jaxshrink.source.execution import Value
from jaxshrink.source.tree import Tree

SHORT = 120  # characters; a longer value, such as a tree of parameters, seldom beats what computes it
_SCALARS = {"float/0": "1.0", "int/0": "1", "bool/0": "True"}
_ONES = re.compile(r"\((j?np)\.ones\((?:\d+|\([\d, ]*\)), ([\w.]*)\)\)")


@many_at_once
def cut_off_inputs(code: Code) -> Iterator[Edit]:
    """Replace what is assigned outside any transformation: data, parameters and configuration."""
    for assignment in code.tree.walk(cst.Assign):
        value = code.execution.values.get(assignment.value)
        is_short = value and value.template and len(value.template) < SHORT
        if (
            value
            and is_short
            and not value.tracers
            and _may_gain(code.tree, assignment.value, value.filled())
        ):
            yield Edit({assignment.value: value.filled()}, value.imports, upstream=True)


@one_by_one
def use_recorded_values(code: Code) -> Iterator[Edit]:
    """Equal expressions are tried together first."""
    tree = code.tree
    twins: dict[str, list[cst.CSTNode]] = defaultdict(list)
    for call in tree.walk(cst.Call):
        twins[tree.text(call)].append(call)
    for node in tree.expressions:
        value, written = code.execution.values.get(node), tree.text(node)
        if not (value and value.template) or isinstance(tree.parent[node], cst.Expr):
            continue
        reads_file = any(name in written for name in code.context.files)
        for text in _stand_ins(value):
            if reads_file or _may_gain(tree, node, text):
                if len(twins[written]) > 1 and twins[written][0] is node:
                    yield Edit(dict.fromkeys(twins[written], text), value.imports, upstream=True)
                yield Edit({node: text}, value.imports, upstream=True)


def _stand_ins(value: Value) -> list[str]:
    """The simplest first: a number, one element, ones of the same shape, and the real numbers."""
    same_shape, exact = value.filled(), [value.exact] if value.exact and not value.tracers else []
    if value.kind == "bool/0" and value.tracers:  # with `True`, a loop would never end
        return ["False"]
    simpler = [_SCALARS[value.kind]] if value.kind in _SCALARS else []
    if (ones := _ONES.fullmatch(same_shape)) and not simpler:
        simpler.append(f"{ones[1]}.ones(1, {ones[2]})")
    return list(dict.fromkeys([*simpler, same_shape, *exact]))


def _may_gain(tree: Tree, node: cst.CSTNode, text: str) -> bool:
    """Whether the text is shorter, or the expression uses a definition that could go with it."""
    if len(text) < len(tree.text(node)):
        return True
    for name in tree.reads(node):
        for store in tree.stores[tree.variable(name)]:
            is_given = isinstance(tree.parent[store], cst.Param) or name.value in ("jax", "jnp", "np")
            if not is_given:
                return True
    return False
