"""A libcst tree with what passes ask of it: each node's parent and text, and each name's variable."""

import dataclasses
import functools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import libcst as cst
from libcst.metadata import MetadataWrapper, PositionProvider, ScopeProvider

N = TypeVar("N", bound=cst.CSTNode)
Function = cst.FunctionDef | cst.Lambda
Changes = dict[cst.CSTNode, str]  # new text for nodes
Variable = tuple[cst.CSTNode, str]  # its scope and its name

_LAYOUT = re.compile(
    r"whitespace|_lines|lines_|[lr](par|brac)|comma|colon|^(equal|dot|operator|header|footer)"
)
_SCOPES = (cst.Module, cst.FunctionDef, cst.Lambda, cst.ClassDef, cst.BaseComp)
_ITEMS = (cst.Arg, cst.Param, cst.BaseElement, cst.BaseDictElement, cst.SubscriptElement, cst.ImportAlias)
_ATOMS = (cst.Name, cst.Attribute, cst.Call, cst.Subscript, cst.List, cst.Dict, cst.SimpleString)
# What stands in these fields is no expression that is evaluated for its value.
_LABELS = {"attr", "keyword", "names", "module", "pattern", "type_parameters"}
_TARGETS = {"target", "name"}


@functools.cache
def _fields(kind: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(kind) if not _LAYOUT.search(field.name)]


class Tree:
    """Of text that has one simple statement to a line, as `Code` keeps it."""

    def __init__(self, source: str) -> None:
        self.source, self.module = source, cst.parse_module(source)
        metadata = MetadataWrapper(self.module, unsafe_skip_copy=True)
        self._positions = metadata.resolve(PositionProvider)
        self._line_starts = [0, *(found.end() for found in re.finditer("\n", source))]
        self.nodes: list[cst.CSTNode] = []  # each before its parts
        self.parent: dict[cst.CSTNode, cst.CSTNode] = {}
        self.children: dict[cst.CSTNode, list[cst.CSTNode]] = defaultdict(list)
        self.expressions: dict[cst.BaseExpression, None] = {}  # those that are evaluated, as an ordered set
        self._names: list[tuple[cst.Name, bool]] = []
        self._index(self.module, "load")
        self.stores: dict[Variable, list[cst.Name]] = defaultdict(list)
        self.loads: dict[Variable, list[cst.Name]] = defaultdict(list)
        self._resolve(metadata.resolve(ScopeProvider))

    def walk(self, kind: type[N] | tuple[type[N], ...], inside: cst.CSTNode | None = None) -> Iterator[N]:
        if inside is None:
            yield from (node for node in self.nodes if isinstance(node, kind))
            return
        if isinstance(inside, kind):
            yield inside
        for child in self.children[inside]:
            yield from self.walk(kind, child)

    def ancestors(self, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
        while node in self.parent:
            node = self.parent[node]
            yield node

    def statement(self, node: cst.CSTNode) -> cst.BaseStatement:
        return next(n for n in (node, *self.ancestors(node)) if isinstance(n, cst.BaseStatement))

    @property
    def statements(self) -> list[cst.BaseStatement]:
        blocks = (cst.Module, cst.IndentedBlock)
        return [
            n for n in self.nodes if isinstance(n, cst.BaseStatement) and isinstance(self.parent[n], blocks)
        ]

    def scope(self, node: cst.CSTNode) -> cst.CSTNode:
        """A definition's name, decorators, bases and defaults belong to the scope around it."""
        below, in_default = node, False
        for above in self.ancestors(node):
            in_default = in_default or (isinstance(above, cst.Param) and below is not above.name)
            if isinstance(above, (cst.Module, cst.BaseComp)):
                return above
            if isinstance(above, (cst.FunctionDef, cst.Lambda, cst.ClassDef)):
                if below is above.body or (isinstance(below, cst.Parameters) and not in_default):
                    return above
                in_default = False
            below = above
        return self.module

    def variable(self, name: cst.Name) -> Variable:
        return self._variables.get(name, (self.module, name.value))

    def reads(self, node: cst.CSTNode) -> list[cst.Name]:
        """The names in a node that read variables from outside it."""
        inner = set(self.walk(_SCOPES, node))
        names = (name for name in self.walk(cst.Name, node) if name in self.expressions)
        return [name for name in names if self.variable(name)[0] not in inner]

    def is_imported(self, node: cst.CSTNode) -> bool:
        """Whether it is an imported or built-in name, or an attribute of one."""
        while isinstance(node, cst.Attribute):
            node = node.value
        imports = (cst.Import, cst.ImportFrom)
        return isinstance(node, cst.Name) and all(
            isinstance(only(self.statement(store)), imports) for store in self.stores[self.variable(node)]
        )

    def line(self, node: cst.CSTNode) -> int:
        return self._positions[node].start.line

    def span(self, node: cst.CSTNode) -> tuple[int, int]:
        first = (getattr(node, "decorators", None) or [node])[0]
        start, end = self._positions[first].start, self._positions[node].end
        return self._offset(start.line, start.column), self._offset(end.line, end.column)

    def text(self, node: cst.CSTNode, changes: Mapping[cst.CSTNode, str] | None = None) -> str:
        """A node's source, fit to stand anywhere, with some of its parts replaced.

        An empty replacement removes a part. Where parts overlap, the outer one counts.
        """
        if changes and node in changes and isinstance(node, cst.BaseExpression):
            return changes[node]
        start, end = (0, len(self.source)) if node is self.module else self.span(node)
        pieces, at = [], start
        spans = ((*self.span(part), part, new) for part, new in (changes or {}).items())
        # A call that stands alone has the span of its statement.
        ordered = sorted(spans, key=lambda span: (span[0], -span[1], isinstance(span[2], cst.BaseExpression)))
        for first, last, part, new in ordered:
            if first < at or last > end:
                continue
            if isinstance(part, cst.BaseStatement | cst.BaseSuite):
                new = (new or "pass").replace("\n", "\n" + self._indent(first))
            elif not new and isinstance(part, _ITEMS) and self.source.startswith(",", last):
                last += 1
            pieces += [self.source[at:first], new]
            at = last
        text = "".join([*pieces, self.source[at:end]])
        if isinstance(node, cst.BaseExpression):
            return text if isinstance(node, _ATOMS) else f"({text})"
        return text.replace("\n" + self._indent(start), "\n")

    def _offset(self, line: int, column: int) -> int:
        return self._line_starts[line - 1] + column

    def _indent(self, offset: int) -> str:
        line = self.source[self.source.rfind("\n", 0, offset) + 1 : offset]
        return line[: len(line) - len(line.lstrip())]

    def _index(self, node: cst.CSTNode, role: str) -> None:
        self.nodes.append(node)
        if isinstance(node, cst.Name) and role != "label":
            self._names.append((node, role == "store"))
        if (
            role == "load"
            and isinstance(node, cst.BaseExpression)
            and not isinstance(node, cst.StarredElement)
        ):
            self.expressions[node] = None
        if isinstance(node, cst.ImportAlias):
            bound = node.asname.name if node.asname else node.name
            while isinstance(bound, cst.Attribute):
                bound = bound.value  # type: ignore[assignment]
            self._names.append((cst.ensure_type(bound, cst.Name), True))
        if role == "store" and isinstance(node, (cst.Attribute, cst.Subscript)):
            role = "load"
        for field in _fields(type(node)):
            value = getattr(node, field)
            inner = "label" if role == "label" or field in _LABELS else "store" if field in _TARGETS else role
            for child in value if isinstance(value, (list, tuple)) else [value]:
                if isinstance(child, cst.CSTNode):
                    self.parent[child] = node
                    self.children[node].append(child)
                    self._index(child, inner)

    def _resolve(self, scopes: Mapping[cst.CSTNode, Any]) -> None:
        self._variables: dict[cst.Name, Variable] = {}
        for name, stored in [*self._names, *((item.name, True) for item in self.walk(cst.NameItem))]:
            scope = next(scopes[node] for node in (name, *self.ancestors(name)) if node in scopes)
            owners = (getattr(assignment.scope, "node", self.module) for assignment in scope[name.value])
            self._variables[name] = variable = next(owners, self.module), name.value
            (self.stores if stored else self.loads)[variable].append(name)


def dotted(node: cst.CSTNode | None) -> str:
    """The text of a name such as `jax.lax.scan`. Of any other attribute, only the dots and what follows."""
    if isinstance(node, cst.Attribute):
        return f"{dotted(node.value)}.{node.attr.value}"
    return node.value if isinstance(node, cst.Name) else ""


def only(statement: cst.CSTNode) -> cst.CSTNode:
    """The assignment, return or the like that a simple statement's line holds."""
    return statement.body[0] if isinstance(statement, cst.SimpleStatementLine) else statement
