"""Turn the tests that JAX's fixes have added into scripts. They are JAX's code, so none is ever committed."""

import ast
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

NEEDS_MORE_THAN_A_CPU = re.compile(
    "gpu|tpu|cuda|mosaic|multiprocess|distributed|colocated|transfer|profiler|cache|export_back"
)
# A test that uses one of these is about words, counts or other processes, and not about a result.
ABOUT_SOMETHING_ELSE = re.compile(
    "assert(Raises|Warns|In|NotIn)|Regex|[Ss]kipTest|count_|mock|subprocess|socket|distributed"
)


def scripts(clone: Path, old: str, new: str, of_fixes: bool) -> Iterator[tuple[str, str]]:
    """The name and the script of each test added by a commit with "fix" in its message, or without."""

    def git(*words: str) -> str:
        return subprocess.run(["git", "-C", clone, *words], capture_output=True, text=True).stdout

    commits = ["-i", "--grep=fix", *([] if of_fixes else ["--invert-grep"]), f"jax-v{old}..jax-v{new}"]
    patches = git("log", "-p", "-U0", "--format=", *commits, "--", "tests")
    added: dict[str, set[str]] = {}
    for path, patch in re.findall(
        r"^\+\+\+ b/(\S+\.py)$(.*?)(?=^diff |\Z)", patches, re.MULTILINE | re.DOTALL
    ):
        added.setdefault(path, set()).update(re.findall(r"^\+  def (test\w+)\(self\)", patch, re.MULTILINE))
    for path, names in sorted(added.items()):
        if names and not NEEDS_MORE_THAN_A_CPU.search(path):
            yield from _scripts_of(ast.parse(git("show", f"jax-v{new}:{path}")), names)


def _scripts_of(module: ast.Module, names: set[str]) -> Iterator[tuple[str, str]]:
    tests = []
    for owner in (statement for statement in module.body if isinstance(statement, ast.ClassDef)):
        own = [item for item in owner.body if getattr(item, "name", "").startswith("test")]
        owner.body = [ast.Pass(), *(item for item in owner.body if item not in own)]
        tests += [(owner, test) for test in own if isinstance(test, ast.FunctionDef) and test.name in names]
    for owner, test in tests:
        if not ABOUT_SOMETHING_ELSE.search(ast.unparse(test)):
            owner.body.append(test)
            call = f"test = {owner.name}({test.name!r})\ntest.setUpClass()\ntest.setUp()\ntest.{test.name}()"
            statements = [
                s for s in module.body if "__main__" not in ast.unparse(getattr(s, "test", owner.body[0]))
            ]
            yield test.name, ast.unparse(ast.Module(_needed([*statements, *ast.parse(call).body]), [])) + "\n"
            owner.body.pop()


def _needed(statements: list[ast.stmt]) -> list[ast.stmt]:
    """Those that define no name, and those that define a name which one of the others reads."""
    kept = [statement for statement in statements if not _defined(statement)]
    for statement in kept:  # it grows
        read = {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
        kept += [other for other in statements if other not in kept and _defined(other) & read]
    return [statement for statement in statements if statement in kept]


def _defined(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {alias.asname or alias.name.partition(".")[0] for alias in statement.names}
    if isinstance(statement, ast.Assign):
        return {target.id for target in statement.targets if isinstance(target, ast.Name)}
    return set()
