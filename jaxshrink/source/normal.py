"""One spelling for each program: no comments, no needless brackets or `pass`, one import to a line."""

import ast
import threading
import warnings

from pyflakes import checker, messages

_BLOCKS = ("body", "orelse", "finalbody")
_UNDEFINED = (messages.UndefinedName, messages.UndefinedLocal)
# In some releases of Python 3.11 and 3.12, two threads that parse at once get a SystemError.
_PARSING = threading.Lock()


def syntax_tree(text: str | bytes) -> ast.Module:
    with _PARSING, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(text)


def parse(text: str) -> ast.Module | None:
    try:
        module = syntax_tree(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    for node in ast.walk(module):
        for field in _BLOCKS:
            if isinstance(block := getattr(node, field, None), list) and block:
                cleaned = [part for statement in block for part in _clean(statement)]
                setattr(node, field, cleaned if cleaned or field == "orelse" else [ast.Pass()])
    return module


def unparse(module: ast.Module) -> str:
    """Imports at the top level move up, but never past a statement that may prepare for them."""
    imports: dict[str, ast.stmt] = {}
    body: list[ast.stmt] = []
    top = 0
    for statement in module.body:
        if isinstance(statement, (ast.Import, ast.ImportFrom)):
            if imports.setdefault(text := ast.unparse(statement), statement) is statement:
                body.insert(0 if "__future__" in text else top, statement)
                top += 1
        elif not isinstance(statement, ast.Pass):
            body.append(statement)
            if not isinstance(statement, (ast.FunctionDef, ast.ClassDef)):
                top = len(body)
    return ast.unparse(ast.fix_missing_locations(ast.Module(body, []))) + "\n"


def undefined_names(module: ast.Module) -> set[str]:
    found = checker.Checker(module, withDoctest=False).messages
    return {message.message_args[0] for message in found if isinstance(message, _UNDEFINED)}


def _clean(statement: ast.stmt) -> list[ast.stmt]:
    match statement:
        case ast.Pass() | ast.Expr(ast.Constant()):
            return []
        case ast.Import(names):
            return [ast.copy_location(ast.Import([name]), statement) for name in names]
        case ast.ImportFrom(module, names, level):
            return [ast.copy_location(ast.ImportFrom(module, [name], level), statement) for name in names]
    return [statement]
