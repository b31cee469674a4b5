"""Compile the user's files so that each expression reports to a `Tracker`. Lines keep their numbers."""

from __future__ import annotations

import ast
from typing import Any

TRACKER = "_jaxshrink_tracker"  # among the builtins
STORING = ("append", "appendleft", "extend", "insert", "add", "update", "setdefault", "put")


def instrumented(text: str | bytes, path: str, name: str) -> Any:
    """The code of a module. `name` is what the journal calls its file."""
    tree = _Instrumenter(name).visit(ast.parse(text, path))
    return compile(ast.fix_missing_locations(tree), path, "exec", dont_inherit=True)


class _Instrumenter(ast.NodeTransformer):
    """`f(x)` becomes `end(span, begin(span), use(span, f)(use(span, x)))`, which runs in the same frame."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._shared: set[str] = set()  # the names that are declared global or nonlocal

    def _report(self, method: str, place: Any, *values: Any) -> Any:
        span = self._name, place.lineno, place.col_offset, place.end_lineno, place.end_col_offset
        function = ast.Attribute(ast.Name(TRACKER, ast.Load()), method, ast.Load())
        return ast.copy_location(ast.Call(function, [ast.Constant(span), *values], []), place)  # type: ignore[arg-type]

    def _used(self, node: Any, method: str = "use") -> Any:
        if isinstance(node, (ast.Starred, ast.keyword)):
            node.value = self._used(node.value, method)
            return node
        if isinstance(node, ast.Subscript) and getattr(node.value, "attr", "") == "at":
            node.value.value = self._used(node.value.value)  # type: ignore[attr-defined]
            return node
        return node if isinstance(node, ast.Slice) else self._report(method, node, self.visit(node))

    def _ended(self, node: Any) -> Any:
        return self._report("end", node, self._report("begin", node), node)

    def visit(self, node: Any) -> Any:
        """An expression that can be left halfway is not followed, and neither is a pattern or a type."""
        pauses = (ast.Yield, ast.YieldFrom, ast.Await)
        if isinstance(node, ast.expr) and any(isinstance(inner, pauses) for inner in ast.walk(node)):
            return self.generic_visit(node)
        return node if type(node).__name__ in ("MatchValue", "MatchMapping", "arg") else super().visit(node)

    def visit_Call(self, node: ast.Call) -> Any:
        method = "use_or_store" if getattr(node.func, "attr", "") in STORING else "use"
        if not isinstance(node.func, ast.Attribute):
            node.func = self._used(node.func)
        elif method == "use" or isinstance(node.func.value, ast.Subscript):  # as in `x.at[i].add(y)`
            node.func.value, method = self._used(node.func.value), "use"
        node.args = [self._used(argument, method) for argument in node.args]
        node.keywords = [self._used(keyword, method) for keyword in node.keywords]
        return self._ended(node)

    def _visit_operation(self, node: Any) -> Any:
        for name, value in ast.iter_fields(node):
            if name not in ("op", "ops"):
                setattr(node, name, [*map(self._used, value)] if name == "comparators" else self._used(value))
        return self._ended(node)

    visit_BinOp = visit_UnaryOp = visit_Compare = _visit_operation

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        if not isinstance(node.ctx, ast.Load):
            return node
        node.value = self._used(node.value)
        if isinstance(node.slice, ast.Tuple):
            node.slice.elts = list(map(self._used, node.slice.elts))
        else:
            node.slice = self._used(node.slice)
        return self._ended(node)

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        if node.attr not in ("T", "mT") or not isinstance(node.ctx, ast.Load):
            return self.generic_visit(node)
        node.value = self._used(node.value)
        return self._ended(node)

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        if not isinstance(node.target, ast.Name) or node.target.id in self._shared:
            node.value = self._used(node.value, "store")
            return node
        name = ast.Name(node.target.id, ast.Load())
        begun, used = self._report("begin", node), self._report("use", node.target, name)
        node.value = self._used(node.value)
        ended = self._report("end", node, ast.Constant(None), name)
        before, after = ast.Expr(ast.Tuple([begun, used], ast.Load())), ast.Expr(ended)
        return [ast.copy_location(before, node), node, ast.copy_location(after, node)]

    def visit_Assign(self, node: ast.Assign) -> Any:
        targets = [inner for target in node.targets for inner in ast.walk(target)]
        if any(
            isinstance(target, (ast.Attribute, ast.Subscript)) or getattr(target, "id", "") in self._shared
            for target in targets
        ):
            node.value = self._used(node.value, "store")
            return node
        return self.generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        node.value = node.value and self.visit(node.value)
        return node

    def visit_Global(self, node: Any) -> Any:
        self._shared.update(node.names)
        return node

    visit_Nonlocal = visit_Global

    def visit_Return(self, node: ast.Return) -> Any:
        node.value = node.value and self._used(node.value, "give")
        return node

    def visit_Lambda(self, node: ast.Lambda) -> Any:
        node.body = self._used(node.body, "give")
        return node
