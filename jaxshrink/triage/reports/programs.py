"""Put a report's snippets together into the programs that its author may have run."""

import ast
import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from pyflakes.checker import Checker
from pyflakes.messages import UndefinedName

from jaxshrink.recording.inputs import syntax_error
from jaxshrink.triage.packages import KNOWN, ON_JAX, imported_packages
from jaxshrink.triage.reports.formats import Report
from jaxshrink.triage.reports.snippets import Snippet, find_snippets

MOST_SNIPPETS = 60
# The imports that reporters take for granted. None has a name that a missing variable is likely to have.
_USUAL_IMPORTS = """
import dataclasses, functools, itertools, math, os, sys, time, timeit, warnings
import chex, diffrax, equinox, flax, jax, lineax, numpy, numpyro, optax, optimistix, pytest, scipy
import diffrax as dfx, equinox as eqx, flax.linen as nn, haiku as hk, lineax as lx, optimistix as optx
import jax.numpy as jnp, jax.random as jr, jax.random as jrandom, jax.scipy as jsp, jax.tree_util as jtu
import matplotlib.pyplot as plt, numpy as np, numpy as onp, numpyro.distributions as dist
from dataclasses import dataclass
from flax import nnx
from functools import partial
from jax import Array, custom_jvp, custom_vjp, grad, jacfwd, jacrev, jit, jvp, lax, pmap, random, tree_util
from jax import value_and_grad, vjp, vmap
from jax.experimental import checkify, mesh_utils, pallas as pl, sparse
from jax.experimental.pallas import mosaic_gpu as plgpu, tpu as pltpu
from jax.experimental.shard_map import shard_map
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec, PartitionSpec as P
from typing import Any, Callable, NamedTuple, Optional, Sequence, Tuple
"""
_DEFINITIONS = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef)
# Statements that set JAX up or ask about it, and compute nothing.
_SETUP = re.compile(
    r"[\w.]*config\.update\(|os\.environ\["
    r"|(?:print\()?jax\.(?:\w*devices|\w*device_count|default_backend|print_env\w+|__version__)\b"
)


@dataclass(frozen=True)
class ReportedCode:
    code: str
    repairs: tuple[str, ...]  # each completes "The code ..."
    flaw: str  # why running to the end would prove nothing

    @property
    def packages(self) -> set[str]:
        return imported_packages(self.code)


def find_programs(report: Report) -> list[ReportedCode]:
    """The report's programs, its main one first."""
    found = ((post, snippet) for post, text in enumerate(report.posts) for snippet in find_snippets(text))
    first = list(islice(found, MOST_SNIPPETS))
    posts, snippets = [post for post, _ in first], [snippet for _, snippet in first]
    imports = _known_imports(snippets)
    groups = [_with_what_it_needs(place, snippets, imports) for place in range(len(snippets))]
    programs = [_join([snippets[place] for place in group], imports) for group in groups]
    # A loose line that cannot stand is more likely quoted from a traceback than meant to be run.
    meant = [
        place
        for place, (snippet, program) in enumerate(zip(snippets, programs))
        if _uses_jax(program) and (snippet.fenced or snippet.code.count("\n") > 1 or not program.flaw)
    ]

    with_a_whole_program = {
        posts[place] for place in meant if not programs[place].flaw and not programs[place].repairs
    }

    def rank(place: int) -> tuple[bool, bool, bool]:
        """Last comes what computes nothing, then an excerpt beside a whole program, then a set-up."""
        after = place + 1
        continued = after in meant and posts[after] == posts[place] and place in groups[after]
        excerpt = bool(programs[place].flaw) and posts[place] in with_a_whole_program
        return _does_nothing(programs[place].code), excerpt, continued and not snippets[after].flaw

    return list(dict.fromkeys(programs[place] for place in sorted(meant, key=rank)))


def _known_imports(snippets: Sequence[Snippet]) -> dict[str, str]:
    """The line that imports each name: the report's own first one, else the usual one."""
    lines: dict[str, str] = {}
    for code in [_USUAL_IMPORTS, *(snippet.code for snippet in reversed(snippets))]:
        for node in _body(code):
            if isinstance(node, ast.Import | ast.ImportFrom):
                start = ast.unparse(node).partition("import ")[0]
                for line in (f"{start}import {ast.unparse(alias)}" for alias in node.names):
                    lines |= dict.fromkeys(_defined(line), line)
    return lines


def _with_what_it_needs(place: int, snippets: Sequence[Snippet], imports: Mapping[str, str]) -> list[int]:
    """A snippet, after those that define the most of what it lacks. Of equals, the nearest earlier one."""
    group = [place]
    others = [*reversed(range(place)), *range(place + 1, len(snippets))]
    while others:
        missing = _undefined("\n".join(snippets[member].code for member in group)) - imports.keys()
        supplied = {other: len(missing & _defined(snippets[other].code)) for other in others}
        best = max(others, key=supplied.__getitem__)
        if not supplied[best]:
            break
        others.remove(best)
        group.insert(0, best)
    return [*sorted(group[:-1]), place]


def _join(snippets: Sequence[Snippet], imports: Mapping[str, str]) -> ReportedCode:
    code = "\n".join(snippet.code for snippet in snippets)
    repairs = [snippet.repair for snippet in snippets if snippet.repair]
    if len(snippets) > 1:
        repairs.append(f"was put together from {len(snippets)} pieces")
    missing = _undefined(code)
    if added := sorted({imports[name] for name in missing & imports.keys()}):
        repairs.append("lacked " + ", ".join(f"`{line}`" for line in added))
        code = "\n".join([*added, code])
    flaws = [snippet.flaw for snippet in snippets if snippet.flaw]
    if undefined := sorted(missing - imports.keys()):
        flaws.append(f"it never defines {', '.join(undefined[:8])}")
    if any(map(_is_left_out, ast.walk(ast.Module(_body(code), [])))):
        flaws.append("it has `...` in the place of a value")
    if _does_nothing(code) and (calls := _entry_points(code)):
        repairs.append(f"never called {', '.join(calls)}")
        code += "".join(f"{name}()\n" for name in calls)
    elif _does_nothing(code):
        flaws.append("it only imports, defines and configures, and computes nothing")
    return ReportedCode(code, tuple(dict.fromkeys(repairs)), next(iter(flaws), ""))


def _is_left_out(node: ast.AST) -> bool:
    """As in `x = ...` and `f(...)`. Beside other arguments, `...` has a meaning in Flax."""
    given = node.args if isinstance(node, ast.Call) else [node.value] if isinstance(node, ast.Assign) else []
    return len(given) == 1 and isinstance(given[0], ast.Constant) and given[0].value is ...


def only_imports(code: str) -> bool:
    body = _body(code)
    return bool(body) and all(isinstance(node, ast.Import | ast.ImportFrom) for node in body)


def _uses_jax(program: ReportedCode) -> bool:
    """An unknown library may be built on JAX too."""
    return bool(program.packages - (KNOWN - ON_JAX)) or "jax" in program.code or "jnp." in program.code


def _does_nothing(code: str) -> bool:
    """Whether it only imports, configures, defines functions and makes inputs for them."""
    own = {node.name for node in _body(code) if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    for node in _body(code):
        text = ast.unparse(node)
        makes_an_input = own and isinstance(node, ast.Assign) and own.isdisjoint(re.findall(r"\w+", text))
        if not (isinstance(node, _DEFINITIONS) or _SETUP.match(text) or makes_an_input):
            return False
    return not syntax_error(code)


def _entry_points(code: str) -> list[str]:
    """The functions that a test runner or the reader was meant to call."""
    functions = [node for node in _body(code) if isinstance(node, ast.FunctionDef) and not node.args.args]
    return [function.name for function in functions if re.match("test|main$|repro", function.name)]


def _body(code: str) -> list[ast.stmt]:
    return [] if syntax_error(code) else ast.parse(code).body


def _undefined(code: str) -> set[str]:
    messages = Checker(ast.Module(_body(code), [])).messages
    return {message.message_args[0] for message in messages if isinstance(message, UndefinedName)}


@functools.lru_cache(maxsize=8 * MOST_SNIPPETS)
def _defined(code: str) -> set[str]:
    def names(node: ast.AST) -> Iterator[str]:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.alias):
            yield (node.asname or node.name).split(".")[0]
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif not isinstance(node, ast.comprehension):
            for child in ast.iter_child_nodes(node):
                yield from names(child)

    return {name for node in _body(code) for name in names(node)}
