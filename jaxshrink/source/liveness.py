"""Find the definitions that nothing needs. It runs on every candidate, so it uses the faster `ast`."""

import ast
from collections import defaultdict
from collections.abc import Iterator

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_DEFINITIONS = (*_FUNCTIONS, ast.ClassDef)
_RUN_AT_ONCE = ("when", "loop", "core_map")  # decorators of Pallas that call the function
_IMPORTS = (ast.Import, ast.ImportFrom)


def remove_dead(module: ast.Module, kept: frozenset[str], with_calls: bool) -> set[str]:
    """Remove what defines unused names, except those in `kept`, and return these names.

    The failure may lie in a call whose result is unused, so the call stays unless `with_calls`.
    """
    removed: set[str] = set()
    scopes = [module, *(node for node in ast.walk(module) if isinstance(node, _FUNCTIONS))]
    shared = {name for n in ast.walk(module) if isinstance(n, (ast.Global, ast.Nonlocal)) for name in n.names}
    for scope in reversed(scopes):
        body: list[ast.stmt] = []
        for statement, state in zip(scope.body, _states(scope.body, kept | shared, with_calls)):
            if state == "live":
                body.append(statement)
                continue
            removed.update(_defines(statement))
            if state == "runs":
                body.append(ast.Expr(statement.value))  # type: ignore[attr-defined]
        scope.body = body or [ast.Pass()]
    return removed


def _states(body: list[ast.stmt], kept: frozenset[str], with_calls: bool) -> list[str]:
    defined = [_defines(statement) for statement in body]
    own = {name for s, names in zip(body, defined) if not isinstance(s, _IMPORTS) for name in names}
    writers: dict[str, list[int]] = defaultdict(list)
    attached: dict[str, list[int]] = defaultdict(list)
    states, waiting = ["dead"] * len(body), []
    for index, (statement, names) in enumerate(zip(body, defined)):
        for name in names:
            writers[name].append(index)
        if (owner := _attached_to(statement)) in own:
            attached[owner].append(index)
        elif not names or kept.intersection(names) or _registers(statement, own):
            states[index] = "live"
            waiting.append(index)
        elif not with_calls and isinstance(statement, (ast.Assign, ast.AnnAssign)) and _may_fail(statement):
            states[index] = "runs"
            waiting.append(index)
    seen = set(waiting)
    while waiting:
        index = waiting.pop()
        later = any(isinstance(node, (ast.Lambda, *_FUNCTIONS)) for node in ast.walk(body[index]))
        for name in set(_reads(body[index])):
            before = [writer for writer in writers.get(name, ()) if writer < index]
            overwrites = before and not isinstance(body[before[-1]], _IMPORTS)
            needed = writers.get(name, []) if later else before[-1:] if overwrites else before
            for other in [*needed, *attached.get(name, ())]:
                states[other] = "live"
                if other not in seen:
                    waiting.append(other)
                seen.add(other)
    return states


def _defines(statement: ast.stmt) -> list[str]:
    """The names of a statement that does nothing but define them."""
    match statement:
        case ast.FunctionDef(decorator_list=[ast.Call(ast.Attribute(attr=attr)), *_]) if attr in _RUN_AT_ONCE:
            return []
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            return [name]
        case ast.Import([ast.alias(name, asname)]):
            return [asname or name]
        case ast.ImportFrom(module, [ast.alias(name, asname)]) if module != "__future__" and name != "*":
            return [asname or name]
        case ast.AnnAssign(ast.Name(name), value=ast.expr()):
            return [name]
        case ast.Assign(targets):
            nodes = [node for target in targets for node in ast.walk(target)]
            if not any(isinstance(node, (ast.Attribute, ast.Subscript)) for node in nodes):
                return [node.id for node in nodes if isinstance(node, ast.Name)]
    return []


def _attached_to(statement: ast.stmt) -> str:
    """The name that a statement adds to, as `f.defjvp(...)` does, and without which it has no use."""
    match statement:
        case ast.FunctionDef(decorator_list=[ast.Attribute(ast.Name(name), attr), *_]) | ast.Expr(
            ast.Call(ast.Attribute(ast.Name(name), attr))
        ) if attr.startswith("def"):
            return name
        case ast.Expr(ast.Call(function, [ast.Name(name), *_])) if "register_" in ast.unparse(function):
            return name
    return ""


def _registers(statement: ast.stmt, own: set[str]) -> bool:
    """Whether a definition has a decorator that may put it in a table."""
    decorators = statement.decorator_list if isinstance(statement, _DEFINITIONS) else []
    callees = [decorator.func if isinstance(decorator, ast.Call) else decorator for decorator in decorators]
    return any(own.intersection(_reads(callee)) for callee in callees)


def _may_fail(statement: ast.Assign | ast.AnnAssign) -> bool:
    inert = (ast.Lambda, ast.Name, ast.Constant)
    return statement.value is not None and not isinstance(statement.value, inert)


def _reads(node: ast.AST) -> Iterator[str]:
    """Free names. `a.b.c` also reads `a.b` and `a.b.c`, which an import may define."""
    if isinstance(node, ast.Name):
        if not isinstance(node.ctx, ast.Store):
            yield node.id
    elif isinstance(node, ast.Attribute):
        inner = list(_reads(node.value))
        yield from inner
        yield from (f"{name}.{node.attr}" for name in inner[-1:])
    elif isinstance(node, (ast.Lambda, *_FUNCTIONS)):
        local = {argument.arg for argument in ast.walk(node.args) if isinstance(argument, ast.arg)}
        body = node.body if isinstance(node.body, list) else [node.body]
        local.update(name for s in body if isinstance(s, ast.stmt) for name in _defines(s))
        for child in ast.iter_child_nodes(node):
            yield from (name for name in _reads(child) if child not in body or name not in local)
    else:
        if isinstance(node, ast.stmt) and not _defines(node):  # it may or may not replace what it assigns
            names = (n for n in ast.walk(node) if isinstance(n, ast.Name))
            yield from (name.id for name in names if isinstance(name.ctx, ast.Store))
        for child in ast.iter_child_nodes(node):
            yield from _reads(child)
