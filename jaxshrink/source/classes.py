"""Take a class apart: its one instance's attributes become variables, and its methods functions."""

import textwrap
from collections.abc import Iterator

import libcst as cst

from jaxshrink.source.code import Code, Edit, one_by_one
from jaxshrink.source.inlining import arguments_of, parameters
from jaxshrink.source.tree import Tree, dotted, only

_CONSTRUCTORS = ("__init__", "__post_init__", "setup")


@one_by_one
def dissolve_classes(code: Code) -> Iterator[Edit]:
    tree = code.tree
    for kind in tree.walk(cst.ClassDef):
        uses = [tree.parent[load] for load in tree.loads[tree.variable(kind.name)]]
        calls = [use for use in uses if isinstance(use, cst.Call)]
        if calls and len(calls) == len(uses) and kind not in tree.ancestors(calls[0]):
            yield Edit(_dissolved(code, kind, calls))


def _dissolved(code: Code, kind: cst.ClassDef, calls: list[cst.Call]) -> dict[cst.CSTNode, str]:
    tree = code.tree
    methods = {m.name.value: m for m in kind.body.body if isinstance(m, cst.FunctionDef) and parameters(m)}
    selves = {load for m in methods.values() for load in tree.loads[m, parameters(m)[0].name.value]}
    fields = [line for line in map(only, kind.body.body) if isinstance(line, cst.AnnAssign)]
    stored = [a for a in tree.walk(cst.Attribute, kind) if a.value in selves and a not in tree.expressions]
    members = {*methods, *(a.attr.value for a in stored), *(dotted(field.target) for field in fields)}
    taken = {name for _, name in tree.stores} - set(methods) - {dotted(field.target) for field in fields}
    names = {member: _free_name(member.strip("_"), taken) for member in members}
    instance = names.get("__call__", "None")

    changes: dict[cst.CSTNode, str] = dict.fromkeys([*calls, *selves], instance)
    for attribute in tree.walk(cst.Attribute):
        is_ours = attribute.value in selves or not tree.is_imported(attribute)
        if is_ours and attribute.attr.value in members:
            changes[attribute] = names[attribute.attr.value]

    def body(method: cst.FunctionDef) -> str:
        return "\n".join(tree.text(statement, changes) for statement in method.body.body)

    lines = []
    for name, method in methods.items():
        if name not in _CONSTRUCTORS:
            assigned = {names[a.attr.value] for a in stored if method in tree.ancestors(a)}
            text = f"global {', '.join(sorted(assigned))}\n{body(method)}" if assigned else body(method)
            signature = tree.text(method.params, {parameters(method)[0]: ""})
            lines.append(f"def {names[name]}({signature}):\n{textwrap.indent(text, '    ')}")
    if initial := methods.get("__init__"):
        for name, text in (
            arguments_of(tree, initial, calls[0], kind.name, _closed(code, calls[0])) or {}
        ).items():
            changes |= {load: text for load in tree.loads[initial, name] if load not in selves}
    else:
        lines += _field_values(tree, fields, calls[0], names, _closed(code, calls[0]))
    lines += [body(methods[name]) for name in _CONSTRUCTORS if name in methods]
    outside = {node: text for node, text in changes.items() if kind not in tree.ancestors(node)}
    return {**outside, kind: "\n".join(lines)}


def _closed(code: Code, call: cst.Call) -> dict[cst.CSTNode, str]:
    """The constructor will run where the class stood, so its arguments can use no variable."""
    values = {argument.value: code.execution.values.get(argument.value) for argument in call.args}
    return {node: value.filled() for node, value in values.items() if value and value.template}


def _field_values(
    tree: Tree,
    fields: list[cst.AnnAssign],
    call: cst.Call,
    names: dict[str, str],
    closed: dict[cst.CSTNode, str],
) -> list[str]:
    given = {dotted(field.target): field.value for field in fields}
    given |= zip(list(given), (argument.value for argument in call.args if not argument.keyword))
    given |= {a.keyword.value: a.value for a in call.args if a.keyword and a.keyword.value in given}
    return [f"{names[name]} = {tree.text(value, closed)}" for name, value in given.items() if value]


def _free_name(name: str, taken: set[str]) -> str:
    return f"{name}_" if name in taken else name
