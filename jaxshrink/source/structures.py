"""Prune structures that must match: parameters and their gradients, a loop's carry, an assignment's sides."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

import libcst as cst

from jaxshrink.source.code import Code, Edit, one_by_one
from jaxshrink.source.tree import Changes, Tree, dotted, only

MOST_PAIRS = 10
Item = cst.BaseElement | cst.DictElement | cst.Arg


@one_by_one
def prune_matching_structures(code: Code) -> Iterator[Edit]:
    """In all structures of one form at once: keep just one item in its place, or remove one."""
    tree = code.tree
    for group in _groups(tree):
        count = len(next(iter(group.values())))
        for index in range(count):
            yield Edit({node: tree.text(items[index].value) for node, items in group.items()})
        for index in reversed(range(count)):
            changes: Changes = {items[index]: "" for items in group.values()}
            yield Edit(changes | _without_field(tree, next(iter(group)), index))


def _groups(tree: Tree) -> list[dict[cst.CSTNode, Sequence[Item]]]:
    forms: dict[Hashable, dict[cst.CSTNode, Sequence[Item]]] = defaultdict(dict)
    for node in tree.nodes:
        match node:
            case cst.Dict(elements=elements):
                pairs = sorted(
                    (e for e in elements if isinstance(e, cst.DictElement)), key=lambda e: tree.text(e.key)
                )
                forms[tuple(tree.text(pair.key) for pair in pairs)][node] = pairs
            case cst.Tuple(elements=elements) if not all(isinstance(e.value, cst.Integer) for e in elements):
                forms[len(elements)][node] = elements
            case cst.Call(func=cst.Name() as name, args=arguments) if _fields(tree, name):
                forms[name.value, len(arguments)][node] = arguments
            case cst.Assign(
                targets=[cst.AssignTarget(target=cst.Tuple() as left)], value=cst.Tuple() as right
            ):
                if len(left.elements) == len(right.elements):
                    forms[node] = {left: left.elements, right: right.elements}
    # A call such as `optax.chain(a, b)` goes with a tuple that has a state for each argument.
    pairs_with_calls = [
        {call: call.args, node: items}
        for call in tree.walk(cst.Call)
        if len(call.args) > 1 and all(isinstance(a.value, cst.Call) and not a.keyword for a in call.args)
        for node, items in forms.get(len(call.args), {}).items()
    ]
    return [group for group in forms.values() if len(group) > 1] + pairs_with_calls[:MOST_PAIRS]


def _fields(tree: Tree, name: cst.Name) -> list[cst.BaseStatement | cst.BaseSmallStatement]:
    """Those of the dataclass or named tuple that has this name."""
    kinds = [kind for kind in tree.walk(cst.ClassDef) if kind.name.value == dotted(name)]
    return [line for kind in kinds[:1] for line in kind.body.body if isinstance(only(line), cst.AnnAssign)]


def _without_field(tree: Tree, node: cst.CSTNode, index: int) -> Changes:
    is_named = isinstance(node, cst.Call) and isinstance(node.func, cst.Name)
    return dict.fromkeys(_fields(tree, node.func)[index : index + 1], "") if is_named else {}  # type: ignore[attr-defined]
