"""Lift an expression out of its function, with recorded values for what it uses."""

from dataclasses import dataclass, field

import libcst as cst

from jaxshrink.source.code import Code
from jaxshrink.source.recording import Tracer, Value
from jaxshrink.source.tree import Variable, only

_LITERALS = (cst.BaseNumber, cst.SimpleString, cst.Lambda)


class Stuck(Exception):
    """The expression needs a local value that cannot be written down."""


@dataclass
class Extraction:
    """Each tracer becomes a parameter. With `operands`, a whole operand is replaced, and not just names."""

    code: Code
    operands: bool
    parameters: dict[str, Tracer] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)  # the local definitions that it needs
    imports: list[str] = field(default_factory=list)
    _known: dict[Variable, str] = field(default_factory=dict)

    def lift(self, root: cst.CSTNode) -> str:
        outside = set(self.code.tree.reads(root))
        changes: dict[cst.CSTNode, str] = {}

        def visit(node: cst.CSTNode, in_function: bool) -> None:
            value = self.code.recording.values.get(node)
            is_name = isinstance(node, cst.Name)
            may_replace = is_name or (node is not root and (self.operands or isinstance(node, cst.Attribute)))
            if in_function or is_name:
                may_replace = may_replace and outside.issuperset(self.code.tree.reads(node))
            if is_name and node in outside:
                changes[node] = self._variable(node)  # type: ignore[arg-type]
            elif may_replace and value and value.template and not is_name and not isinstance(node, _LITERALS):
                changes[node] = self.fill(value, "x")
            else:
                for child in self.code.tree.children[node]:
                    visit(child, in_function or isinstance(node, (cst.Lambda, cst.FunctionDef, cst.BaseComp)))

        visit(root, False)
        return self.code.tree.text(root, changes)

    def fill(self, value: Value, hint: str) -> str:
        names = []
        for tracer in value.tracers:
            options = [hint, *"xyzuvw", *(f"x{number}" for number in range(len(self.parameters) + 1))]
            taken = {*self.parameters, *(name for _, name in self._known if name != hint)}
            names.append(next(name for name in options if name not in taken))
            self.parameters[names[-1]] = tracer
        self.imports += value.imports
        return value.filled(names)

    def _variable(self, name: cst.Name) -> str:
        tree, values = self.code.tree, self.code.recording.values
        variable = tree.variable(name)
        if variable in self._known:
            return self._known[variable]
        self._known[variable] = name.value
        stores = [s for s in tree.stores[variable] if tree.line(s) <= tree.line(name)] or tree.stores[
            variable
        ]
        loads = [name, *reversed(tree.loads[variable])]
        value = next((values[load] for load in loads if load in values), None)
        if value and value.template and stores:
            self._known[variable] = self.fill(value, name.value)
        elif variable[0] is not tree.module:
            self._define(name, stores)
        return self._known[variable]

    def _define(self, name: cst.Name, stores: list[cst.Name]) -> None:
        """Repeat the statement that made a local value, or follow a parameter back to its argument."""
        tree = self.code.tree
        earlier = [store for store in stores if tree.line(store) < tree.line(name)] or stores
        if not earlier:
            raise Stuck
        if isinstance(tree.parent[earlier[-1]], cst.Param):
            self._known[tree.variable(name)] = self._argument(name)
            return
        statement = tree.statement(earlier[-1])
        if not isinstance(
            only(statement), (cst.Assign, cst.FunctionDef, cst.ClassDef, cst.Import, cst.ImportFrom)
        ):
            raise Stuck
        self.lines.append(self.lift(statement))

    def _argument(self, name: cst.Name) -> str:
        """Any expression that gave the very same object will do, if it stands before it is a parameter."""
        values, tree = self.code.recording.values, self.code.tree
        own = next((values[load] for load in tree.loads[tree.variable(name)] if load in values), None)
        for node, value in values.items():
            if own and value.identity == own.identity and isinstance(node, (cst.Call, cst.Lambda)):
                return self.lift(node)
        for node, value in values.items():
            if own and value.identity == own.identity and isinstance(node, cst.Name):
                stores = tree.stores[tree.variable(node)]
                if stores and not isinstance(tree.parent[stores[-1]], cst.Param):
                    return self._variable(node)
        raise Stuck
