"""A candidate, the order that says which is simpler, and edits."""

import ast
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import libcst as cst

from jaxshrink.search import Pass, in_chunks, one_at_a_time
from jaxshrink.source import normal
from jaxshrink.source.execution import Execution, Follow
from jaxshrink.source.liveness import remove_dead
from jaxshrink.source.tree import Tree
from jaxshrink.text import count_tokens, third_party_imports

# An edit may use these names without importing them.
USUAL_IMPORTS = {"jax": "import jax", "jnp": "import jax.numpy as jnp", "np": "import numpy as np"}
_SUBMODULE = re.compile(r"^import (\w+\.[\w.]+)$", re.MULTILINE)


@dataclass(frozen=True)
class CodeContext:
    """What all candidates of one search share."""

    follow: Follow
    files: frozenset[str] = frozenset()  # the names of the data files that the program reads
    kept: frozenset[str] = frozenset()  # names that seem unused, though the failure needs one of them
    undefined: frozenset[str] = frozenset()  # names that the program itself does not seem to define
    while_tracing: bool = True  # or the failure comes later, from a computation as a whole


@dataclass(frozen=True)
class Edit:
    changes: Mapping[cst.CSTNode, str]  # new text for nodes; an empty one removes the node
    imports: Sequence[str] = ()
    upstream: bool = False  # also remove the calls whose results are no longer used


@dataclass(frozen=True)
class Code:
    text: str  # in normal form
    context: CodeContext = field(compare=False, repr=False)

    @property
    def tree(self) -> Tree:
        return self._remembered("_tree", lambda: Tree(self.text))  # type: ignore[return-value]

    @property
    def execution(self) -> Execution:
        """What a run of this text computed. The first use costs that run."""
        make = lambda: Execution(self.tree, self.context.follow)  # noqa: E731
        return self._remembered("_execution", make)  # type: ignore[return-value]

    @cached_property
    def twin(self) -> "Code":
        """The same text with an execution of its own, to see what varies between runs."""
        return Code(self.text, self.context)

    @cached_property
    def packages(self) -> list[str]:
        """What it imports that a JAX user may not have."""
        return sorted(third_party_imports(self.text))

    @cached_property
    def tokens(self) -> int:
        return count_tokens(self.text)

    @cached_property
    def key(self) -> tuple[int, int, int, str]:
        """Needing less from outside the file counts for more than being short."""
        files = sum(name in self.text for name in self.context.files)
        return len(self.packages) + files, self.tokens, len(self.text), self.text

    def edited(self, edits: Sequence[Edit]) -> "Code | None":
        """None if the result is no Python, or uses a name that it does not define."""
        changes = {node: new for edit in edits for node, new in edit.changes.items()}
        imports = [line for edit in edits for line in edit.imports]
        text = self.tree.text(self.tree.module, changes)
        return self.rewritten(text, imports, upstream=all(edit.upstream for edit in edits))

    def rewritten(self, text: str, imports: Sequence[str] = (), *, upstream: bool = False) -> "Code | None":
        if (module := normal.parse(text)) is None:
            return None
        _add_imports(module, [*imports, *self._submodules_missed_by(text)])
        remove_dead(module, self.context.kept, upstream)
        ast.fix_missing_locations(module)
        missing = normal.undefined_names(module) - self.context.undefined
        if missing - USUAL_IMPORTS.keys():
            return None
        _add_imports(module, [line for name, line in USUAL_IMPORTS.items() if name in missing])
        return Code(normal.unparse(module), self.context)

    def keeping_unused_names(self) -> "Code":
        """For a program that needs something which looks dead, such as an import that registers a rule."""
        unused = remove_dead(normal.syntax_tree(self.text), frozenset(), with_calls=False)
        return Code(self.text, replace(self.context, kept=frozenset(unused)))

    def _submodules_missed_by(self, text: str) -> list[str]:
        """No check would miss `import a.b`, since in a worker `a.b` stays from an earlier candidate."""
        lost = set(_SUBMODULE.findall(self.text)) - set(_SUBMODULE.findall(text))
        return [f"import {name}" for name in sorted(lost) if f"{name}." in text]

    def _remembered(self, name: str, make: Callable[[], object]) -> object:
        # Before Python 3.12, `cached_property` has one lock for all instances, and this takes long.
        if name not in self.__dict__:
            self.__dict__.setdefault(name, make())
        return self.__dict__[name]


def read(text: str, context: CodeContext) -> Code | None:
    """A program in normal form, or None if this Python cannot parse it."""
    if (module := normal.parse(text)) is None:
        return None
    for index, statement in reversed(list(enumerate(module.body))):  # `import a.b` also defines `a`
        if isinstance(statement, ast.Import) and not statement.names[0].asname:
            module.body.insert(index, ast.Import([ast.alias(statement.names[0].name.partition(".")[0])]))
    undefined = frozenset(normal.undefined_names(ast.fix_missing_locations(module)))
    return Code(normal.unparse(module), replace(context, undefined=undefined))


def _add_imports(module: ast.Module, lines: Sequence[str]) -> None:
    """After the statements that set variables at the top, which JAX reads when it is imported."""

    def is_head(statement: ast.stmt) -> bool:
        simple = isinstance(statement, (ast.Assign, ast.Expr))
        is_import = isinstance(statement, (ast.Import, ast.ImportFrom))
        return is_import or (simple and ast.unparse(statement).startswith(("os.", "sys.")))

    if lines:
        at = next((i for i, statement in enumerate(module.body) if not is_head(statement)), len(module.body))
        module.body[at:at] = normal.syntax_tree("\n".join(dict.fromkeys(lines))).body


many_at_once = in_chunks(Code.edited)
one_by_one: Callable[[Callable[[Code], Iterable[Edit]]], Pass[Code]] = one_at_a_time(
    lambda code, edit: code.edited([edit])
)
