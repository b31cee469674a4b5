"""The values that a report's code shows, and which two of them its author sets side by side."""

import ast
import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass

# A value whose definition, written out, is longer than this stands for itself.
LONGEST_DEFINITION = 2000
_KEEP_THE_VALUE = ("jit", "filter_jit", "shard_map", "checkpoint", "remat")
_CONVERSIONS = ("numpy.array", "numpy.asarray")
_MAKE_INPUTS = ("arange", "array", "asarray", "empty", "eye", "full", "linspace", "ones", "zeros")


@dataclass(frozen=True)
class Shown:
    statement: ast.stmt
    value: ast.expr
    meaning: str  # its definition, without what tells JAX from NumPy and one way of running from another
    library: bool  # whether JAX takes part
    transformations: int  # how many of those that should not change a value


def shown_by(statement: ast.stmt) -> list[ast.expr]:
    """What a `print` shows, apart from its labels; or the value that a prompt would echo."""
    if not isinstance(statement, ast.Expr):
        return []
    if not is_print(statement):
        return [] if isinstance(statement.value, ast.Constant) else [statement.value]
    assert isinstance(statement.value, ast.Call)
    values: list[ast.expr] = []
    for argument in statement.value.args:
        if isinstance(argument, ast.JoinedStr):
            values += [part.value for part in argument.values if isinstance(part, ast.FormattedValue)]
        elif not isinstance(argument, ast.Constant | ast.Starred):
            values.append(argument)
    return values


def is_print(statement: ast.stmt) -> bool:
    call = statement.value if isinstance(statement, ast.Expr) else None
    return isinstance(call, ast.Call) and ast.unparse(call.func) == "print"


def computed_by(statement: ast.stmt) -> list[ast.expr]:
    """The call whose result gets a name, which the code may go on to show in parts."""
    if not isinstance(statement, ast.Assign) or not isinstance(statement.value, ast.Call):
        return []
    return [] if ast.unparse(statement.value.func).rpartition(".")[2] in _MAKE_INPUTS else [statement.value]


def shown_values(
    module: ast.Module, values_of: Callable[[ast.stmt], list[ast.expr]] = shown_by
) -> list[Shown]:
    """Those of the top level, in order."""
    definitions: dict[str, ast.expr] = {}
    found = []
    for statement in module.body:
        for value in (side for whole in values_of(statement) for side in _sides(whole)):
            if isinstance(value, ast.Name) and _is_difference(definitions.get(value.id)):
                continue
            written_out = _WriteOut(definitions).visit(copy.deepcopy(value))
            text = ast.unparse(written_out)
            neutral = _Neutral()
            meaning = ast.unparse(neutral.visit(written_out))
            found.append(Shown(statement, value, meaning, "jax." in text, neutral.transformations))
        _record(statement, definitions)
    return found


def _is_difference(value: ast.expr | None) -> bool:
    return value is not None and len(_sides(value)) == 2


def _sides(value: ast.expr) -> list[ast.expr]:
    """A difference, such as `abs(a - b).max()`, shows its two sides. It would not bear comparing itself."""
    for node in ast.walk(value):
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub):
            sides = [node.left, node.right]
            if all(isinstance(side, ast.Name | ast.Call) for side in sides):
                return sides
    return [value]


def side_by_side(shown: list[Shown]) -> Iterator[tuple[Shown, Shown]]:
    """(actual, expected): one expression in JAX and in NumPy or SciPy, or with and without, say, `jit`."""
    for actual in shown:
        for expected in shown:
            if actual.meaning != expected.meaning or "random." in actual.meaning:
                continue
            against_numpy = actual.library and not expected.library and "(" in actual.meaning
            if against_numpy or actual.transformations > expected.transformations:
                yield actual, expected
                break


def _record(statement: ast.stmt, definitions: dict[str, ast.expr]) -> None:
    """Note what each name stands for after this statement."""
    if isinstance(statement, ast.Import):
        definitions |= {alias.asname: _dotted(alias.name) for alias in statement.names if alias.asname}
        return
    if isinstance(statement, ast.ImportFrom) and statement.module:
        names = [alias for alias in statement.names if alias.name != "*"]
        definitions |= {a.asname or a.name: _dotted(f"{statement.module}.{a.name}") for a in names}
        return
    if isinstance(statement, ast.Assign) and [type(target) for target in statement.targets] == [ast.Name]:
        value = _WriteOut(definitions).visit(copy.deepcopy(statement.value))
        text = ast.unparse(value)
        if len(text) <= LONGEST_DEFINITION and "random." not in text:  # two draws differ
            definitions[ast.unparse(statement.targets[0])] = value
            return
    # Whatever else is bound or changed here is a new value, unlike any before.
    for name in _changed_names(statement):
        definitions[name] = ast.Name(f"{name}_{statement.lineno}")


def _changed_names(statement: ast.stmt) -> Iterator[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        yield statement.name
        return
    for node in ast.walk(statement):
        if isinstance(getattr(node, "ctx", None), ast.Store):
            while isinstance(node, ast.Subscript | ast.Attribute):
                node = node.value
            if isinstance(node, ast.Name):
                yield node.id


def _dotted(name: str) -> ast.expr:
    return ast.parse(name, mode="eval").body


class _WriteOut(ast.NodeTransformer):
    def __init__(self, definitions: dict[str, ast.expr]) -> None:
        self.definitions = definitions

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return copy.deepcopy(self.definitions.get(node.id, node))


class _Neutral(ast.NodeTransformer):
    transformations = 0

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if ast.unparse(node) in ("jax.numpy", "jax.scipy"):
            return ast.Name(node.attr)
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        function = ast.unparse(node.func)
        if function in _CONVERSIONS and len(node.args) == 1 and not node.keywords:
            return node.args[0]
        if "." in function and function.rpartition(".")[2] in _KEEP_THE_VALUE and node.args:
            self.transformations += 1
            return node.args[0]
        return node
