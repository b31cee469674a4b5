"""Passes that replace an expression, and all that is upstream of it, by the value that it had."""

import re
from collections.abc import Iterator

import libcst as cst

from jaxshrink.source.code import Code, Edit, many_at_once, one_by_one
from jaxshrink.source.recording import Value
from jaxshrink.source.tree import Tree

SHORT = 120  # characters; a longer value, such as a tree of parameters, seldom beats what computes it
_SCALARS = {"float/0": "1.0", "int/0": "1", "bool/0": "True"}
_ONES = re.compile(r"\((j?np)\.ones\((?:\d+|\([\d, ]*\)), ([\w.]*)\)\)")


@many_at_once
def cut_off_inputs(code: Code) -> Iterator[Edit]:
    """Replace what is assigned outside any transformation: data, parameters and configuration."""
    for assignment in code.tree.walk(cst.Assign):
        value = code.recording.values.get(assignment.value)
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
    tree = code.tree
    for node in tree.expressions:
        value = code.recording.values.get(node)
        if value and value.template and not isinstance(tree.parent[node], cst.Expr):
            for text in _stand_ins(value):
                if _may_gain(tree, node, text) or any(name in tree.text(node) for name in code.context.files):
                    yield Edit({node: text}, value.imports, upstream=True)


def _stand_ins(value: Value) -> list[str]:
    """The simplest first: a number, one element, ones of the same shape, and the real numbers."""
    same_shape = value.filled()
    simpler = [_SCALARS[value.kind]] if value.kind in _SCALARS else []
    if (ones := _ONES.fullmatch(same_shape)) and not simpler:
        simpler.append(f"{ones[1]}.ones(1, {ones[2]})")
    exact = [value.exact] if value.exact and not value.tracers else []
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
