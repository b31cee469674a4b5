"""Jump to the failure: one call alone, on recorded arguments, under the transformations that were active."""

import itertools
import re
import textwrap
from collections.abc import Iterator, Sequence

import libcst as cst

from jaxshrink.search import Pass, Search
from jaxshrink.source.code import Code
from jaxshrink.source.execution import Tracer
from jaxshrink.source.extraction import Extraction, Stuck
from jaxshrink.source.tree import only

MOST_SITES, MOST_STACKS, DEEPEST_STACK = 20, 10, 3
MOST_SUSPECTS = 10
BATCH = 2
SPECS = "from jax.sharding import PartitionSpec as P"
_SETUP = re.compile(
    r"(?:os|sys)\.|.*(?:config|register|\.def|\.set_|\.enable_)|[\w.]+\[.*\] = |[\w.]+\.\w+ = "
)


def _jump_to_failure(search: Search[Code]) -> None:
    """All candidates come from one execution, and the first that fails ends the pass."""
    start = search.best
    search.sweep(
        lambda code: _candidates(code) if code is start else [],
        lambda code, candidate: code.rewritten(*candidate, upstream=True),
    )


jump_to_failure = Pass("jump_to_failure", _jump_to_failure)


def _candidates(code: Code) -> Iterator[tuple[str, list[str]]]:
    """Whole programs, each with the imports that it needs."""
    setup = _setup(code)
    seen = set()
    for extraction, expression, finished in itertools.islice(_sites(code), MOST_SITES):
        if (site := (expression, *extraction.lines)) in seen:
            continue
        seen.add(site)
        used = set(re.findall(r"\w+", " ".join(site)))
        extraction.parameters = {name: t for name, t in extraction.parameters.items() if name in used}
        for stack in _stacks(code, extraction, finished):
            ending = _call_under(stack, extraction, expression, finished)
            for context in _contexts(code):
                inside = textwrap.indent(ending, "    ") if context else ending
                imports = [*extraction.imports, *([SPECS] if "shard_map" in stack else [])]
                yield f"{setup}\n{context}{inside}\n", imports


def _sites(code: Code) -> Iterator[tuple[Extraction, str, bool]]:
    """Expressions that may fail alone, the innermost first, and whether each had returned."""
    tree, execution = code.tree, code.execution
    for call in execution.jax_calls:
        extraction = Extraction(code, operands=True)
        yield extraction, extraction.fill(call), False
    # A transformation may refuse an operation long after the line that made it.
    calls = [call for call in tree.walk(cst.Call) if call in execution.values]
    made = [c for line in reversed(execution.made_at) for c in calls if tree.line(c) == line]
    made = [call for call in made if execution.values[call].tracers]
    tests = [s.test for s in tree.walk((cst.If, cst.While)) if [tree.line(s)] == execution.lines[-1:]]  # type: ignore[attr-defined]
    unfinished = [
        n for n in reversed(execution.unfinished) if isinstance(n, cst.Call) or n is execution.unfinished[-1]
    ]
    suspects = [] if code.context.while_tracing else _suspects(code, calls)
    for node in [*made, *suspects[:MOST_SUSPECTS], *(t for t in tests if t not in unfinished), *unfinished]:
        for operands in (True,) if node in suspects else (True, False):
            extraction = Extraction(code, operands)
            try:
                text = extraction.lift(node)
            except (Stuck, RecursionError):
                continue
            yield extraction, f"bool({text})" if node in tests else text, node in made


def _suspects(code: Code, calls: list[cst.Call]) -> list[cst.Call]:
    """A computation may be refused for any call that was traced into it. Those outside `jnp` come first."""
    tree, values = code.tree, code.execution.values
    traced = {
        tree.text(call.func): call
        for call in calls
        if tree.is_imported(call.func)
        and any(part in values and values[part].tracers for part in (call, *(a.value for a in call.args)))
    }
    return [traced[name] for name in sorted(traced, key=lambda name: name.count(".") == 1 and "np." in name)]


def _stacks(code: Code, extraction: Extraction, finished: bool) -> list[tuple[str, ...]]:
    """Selections of the active transformations, the shortest first. Each has the outermost first."""
    traced = max((tracer.under for tracer in extraction.parameters.values()), key=len, default=())
    active = [name for name, _ in itertools.groupby(code.execution.transformations)]
    active += traced if finished else [name for name in traced if name not in active]
    if any(tracer.varying for tracer in extraction.parameters.values()):
        active.insert(0, "shard_map")
    if not any(tracer.inexact for tracer in extraction.parameters.values()):
        active = [name for name in active if name not in ("grad", "jvp")]
    stacks = (stack for size in range(DEEPEST_STACK + 1) for stack in itertools.combinations(active, size))
    useful = (
        stack
        for stack in dict.fromkeys(stacks)
        if stack.count("jit") < 2
        and (extraction.parameters or "vmap" not in stack)
        and (not finished or {"grad", "jvp", "vmap"}.intersection(stack))
    )
    ordered = sorted(useful, key=len)
    if traced:  # a transformation is probably needed, so the bare call comes after the single ones
        ordered.sort(key=lambda stack: len(stack) != 1)
    return ordered[:MOST_STACKS]


def _call_under(stack: Sequence[str], extraction: Extraction, expression: str, finished: bool) -> str:
    """Code that evaluates the expression under these transformations, on ones for its tracers."""
    tracers: dict[str, Tracer] = dict(sorted(extraction.parameters.items(), key=lambda p: not p[1].inexact))
    names = ", ".join(tracers)
    batched = ["vmap" in tracer.under for tracer in tracers.values()]
    batched = batched if any(batched) else [True] * len(batched)
    batch = [BATCH] * stack.count("vmap")
    arguments = [tracer.ones(batch if mapped else []) for tracer, mapped in zip(tracers.values(), batched)]
    if not stack:
        return "\n".join([*map(" = ".join, zip(tracers, arguments)), *extraction.lines, expression])
    definition, function = "", f"lambda {names}: {expression}"
    if extraction.lines:
        body = textwrap.indent("\n".join([*extraction.lines, f"return {expression}"]), "    ")
        definition, function = f"def repro({names}):\n{body}\n", "repro"
    inexact = sum(tracer.inexact for tracer in tracers.values())
    for name in reversed(stack):
        if name == "vmap" and not all(batched):
            function = f"jax.vmap({function}, ({''.join('0, ' if b else 'None, ' for b in batched)}))"
        elif name == "grad" and finished:
            total = f"jax.tree.leaves(({function})({names}))[0].sum()"
            function = f"jax.grad(lambda {names}: {total}, {tuple(range(inexact))})"
        elif name == "grad":  # what it would have returned is unknown, and `jax.vjp` takes anything
            function = f"lambda {names}: jax.vjp({function}, {names})[0]"
        elif name == "jvp":
            function = f"lambda {names}: jax.jvp({function}, [{names}], [{names}])"
        elif name == "shard_map":
            function = _on_one_device(function, list(tracers.values()))
        else:
            function = f"jax.{name}({function})"
    return f"{definition}({function})({', '.join(arguments)})"


def _on_one_device(function: str, tracers: list[Tracer]) -> str:
    """A `shard_map` whose arguments vary as the tracers did. On one device, their shapes stay the same."""

    def spec(axes: Sequence[str]) -> str:
        return f"P({(axes[0] if len(axes) == 1 else tuple(axes))!r})" if axes else "P()"

    axes = sorted({axis for tracer in tracers for axis in tracer.varying})
    specs = [spec(tracer.varying) for tracer in tracers]
    in_specs = specs[0] if len(set(specs)) == 1 else f"({', '.join(specs)})"
    mesh = f"jax.sharding.Mesh({'[' * len(axes)}jax.devices()[0]{']' * len(axes)}, {tuple(axes)!r})"
    return f"jax.shard_map({function}, mesh={mesh}, in_specs={in_specs}, out_specs={spec(axes)})"


def _contexts(code: Code) -> list[str]:
    """The `with` blocks around the failure, as one header; and none."""
    tree, items = code.tree, dict[str, None]()
    for node in code.execution.unfinished:
        for block in reversed([above for above in tree.ancestors(node) if isinstance(above, cst.With)]):
            for item in block.items:
                extraction = Extraction(code, operands=True)
                try:
                    text = extraction.lift(item.item)
                except (Stuck, RecursionError):
                    continue
                if (
                    not extraction.lines
                    and not extraction.parameters
                    and item.item not in code.execution.unfinished
                ):
                    items[text] = None
    return [f"with {', '.join(items)}:\n", ""] if items else [""]


def _setup(code: Code) -> str:
    """The definitions and settings that came before the failing statement. Unused ones are dropped later."""
    tree, lines = code.tree, code.execution.lines
    definitions = (cst.Import, cst.ImportFrom, cst.FunctionDef, cst.ClassDef, cst.Assign, cst.AnnAssign)

    def before(statements: Sequence[cst.CSTNode]) -> Iterator[str]:
        for statement in statements:
            if lines and tree.line(statement) >= lines[0]:
                return
            text = tree.text(statement)
            is_guard = isinstance(statement, (cst.If, cst.Try)) and "import " in text
            if isinstance(only(statement), definitions) or _SETUP.match(text) or is_guard:
                yield text
            elif isinstance(statement, (cst.If, cst.With)) and not code.execution.never_ran(statement.body):
                yield from before(statement.body.body)

    settings = [
        tree.text(call)
        for call in tree.walk(cst.Call)
        if call in code.execution.values
        and tree.scope(call) is not tree.module
        and tree.text(call.func).endswith("config.update")
        and all(tree.variable(name)[0] is tree.module for name in tree.reads(call))
    ]
    return "\n".join([*before(tree.module.body), *settings])
