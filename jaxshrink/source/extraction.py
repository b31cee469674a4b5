"""Lift an expression out of its function, with recorded values for what it uses."""

from dataclasses import dataclass, field

import libcst as cst

from jaxshrink.source.code import Code
from jaxshrink.source.execution import Tracer, Value
from jaxshrink.source.tree import Changes, Variable, only

_AS_WRITTEN = (cst.BaseNumber, cst.SimpleString, cst.Lambda)
_DEFINITIONS = (cst.Assign, cst.FunctionDef, cst.ClassDef, cst.Import, cst.ImportFrom)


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
    _functions: set[cst.CSTNode] = field(default_factory=set)  # lifted too, so their calls must stay
    _inner: set[str] = field(default_factory=set)  # names that would hide a parameter

    def lift(self, root: cst.CSTNode) -> str:
        tree = self.code.tree
        outside = set(tree.reads(root))
        self._functions.update(tree.walk((cst.FunctionDef, cst.Lambda), root))
        self._inner.update(name.value for name in tree.walk(cst.Name, root) if name in tree.expressions)
        self._inner -= {name.value for name in outside}
        if isinstance(root, cst.Name):
            return self._variable(root)
        return tree.text(root, self._within(root, outside))

    def fill(self, value: Value, hint: str = "x") -> str:
        names = []
        for tracer in value.tracers:
            options = [hint, *"xyzuvw", *(f"x{number}" for number in range(len(self.parameters) + 1))]
            taken = {*self.parameters, *self._inner, *(name for _, name in self._known if name != hint)}
            names.append(next(name for name in options if name not in taken))
            self.parameters[names[-1]] = tracer
        self.imports += value.imports
        return value.filled(names)

    def _within(self, node: cst.CSTNode, outside: set[cst.Name]) -> Changes:
        tree, changes = self.code.tree, Changes()
        for child in tree.children[node]:
            changes |= self._replace(child, outside)
        callee = self.code.execution.values.get(node.func) if isinstance(node, cst.Call) else None
        if isinstance(node, cst.Call) and callee and callee.kind == "flax module":  # no plain call works
            arguments = ["jax.random.key(0)", *(tree.text(argument, changes) for argument in node.args)]
            return {node: f"{tree.text(node.func, changes)}.init_with_output({', '.join(arguments)})[0]"}
        return changes

    def _replace(self, node: cst.CSTNode, outside: set[cst.Name]) -> Changes:
        tree, value = self.code.tree, self.code.execution.values.get(node)
        if isinstance(node, cst.Name):
            return {node: self._variable(node)} if node in outside else {}
        if (
            value is None
            or isinstance(node, _AS_WRITTEN)
            or (tree.is_imported(node) and value.kind == "callable")
        ):
            return self._within(node, outside)
        is_constant = outside.issuperset(tree.reads(node))  # and no function of an inner parameter
        is_attribute = isinstance(node, cst.Attribute)
        is_operand = self.operands and self._functions.isdisjoint(tree.ancestors(node))
        if is_constant and value.template and (is_operand or is_attribute):
            return {node: self.fill(value)}
        if is_constant and is_attribute and (maker := self._maker(value)):
            return {node: self.lift(maker)}
        try:
            return self._within(node, outside)
        except Stuck:
            if not value.template:
                raise
        # Such as `self.layer(x)`. If `x` is of the same type, it keeps the data flowing.
        for name in tree.reads(node):
            operand = self.code.execution.values.get(name)
            if name not in outside and operand and operand.filled() == value.filled():
                return {node: name.value}
        return {node: value.filled()}

    def _variable(self, name: cst.Name) -> str:
        tree, values = self.code.tree, self.code.execution.values
        variable = tree.variable(name)
        if variable in self._known:
            return self._known[variable]
        self._known[variable] = name.value
        stores = tree.stores[variable]
        value = next(
            (values[load] for load in [name, *reversed(tree.loads[variable])] if load in values), None
        )
        try:
            if value and value.template and stores:
                self._known[variable] = self.fill(value, name.value)
            elif variable[0] is not tree.module:
                self._known[variable] = self._local(name, value, stores)
        except Stuck:
            del self._known[variable]
            raise
        return self._known[variable]

    def _local(self, name: cst.Name, value: Value | None, stores: list[cst.Name]) -> str:
        """Repeat the statement that made a value, or follow a parameter back to its argument."""
        tree, values = self.code.tree, self.code.execution.values
        store = ([store for store in stores if tree.line(store) < tree.line(name)] or stores)[-1]
        statement = tree.statement(store)
        if not isinstance(tree.parent[store], cst.Param) and isinstance(only(statement), _DEFINITIONS):
            self.lines.append(self.lift(statement))
            return name.value
        if value and (maker := self._maker(value)):
            return self.lift(maker)
        for other in tree.walk(cst.Name):
            is_same = value and other in values and values[other].identity == value.identity
            is_given = any(isinstance(tree.parent[s], cst.Param) for s in tree.stores[tree.variable(other)])
            if is_same and not is_given:
                return self._variable(other)
        raise Stuck

    def _maker(self, value: Value) -> cst.CSTNode | None:
        """The innermost call or lambda that gave this very object."""
        same = (
            node for node, other in self.code.execution.values.items() if other.identity == value.identity
        )
        return next((node for node in same if isinstance(node, (cst.Call, cst.Lambda))), None)
