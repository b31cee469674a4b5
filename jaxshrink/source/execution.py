"""One instrumented run: which expressions ran, what they gave, and which were under way at the failure."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import libcst as cst

from jaxshrink.source.tree import Function, Tree

# Runs a program's instrumented text, and returns what `probe/follower.py` wrote down.
Follow = Callable[[str, str], list[dict[str, Any]]]
HOLE = "\0"


@dataclass(frozen=True)
class Tracer:
    shape: tuple[int, ...]
    dtype: str  # as an argument of `jnp.ones`; empty for the default, and "key" for a PRNG key
    inexact: bool
    under: tuple[str, ...]  # the transformations that trace it, the outermost first
    varying: tuple[str, ...] = ()  # the mesh axes along which it differs inside a `shard_map`

    def ones(self, batch: Sequence[int] = ()) -> str:
        shape = (*batch, *self.shape)
        size = str(shape[0] if len(shape) == 1 else shape)
        if self.dtype == "key":
            return f"jax.random.split(jax.random.key(0), {size})" if shape else "jax.random.key(0)"
        return f"jnp.ones({size}, {self.dtype})"


@dataclass(frozen=True)
class Value:
    kind: str  # such as "float/2" for an array of two or more axes, or "callable"
    outline: str  # the same for two values that differ only in the numbers in their arrays
    template: str | None  # Python for such a value, with ones in its arrays and a HOLE for each tracer
    exact: str | None  # the same with the real numbers, if they are few
    tracers: tuple[Tracer, ...]
    imports: tuple[str, ...]
    digest: str  # of the real contents
    is_telling: bool  # so that code without the bug would hardly give the same
    identity: int  # the same for two expressions that gave one object
    line: int | None  # where the program defines the function that a call of this value runs

    def filled(self, names: Iterable[str] | None = None, exact: bool = False) -> str:
        """With these names for the tracers, or else with arrays of their types."""
        text = (exact and self.exact) or self.template or ""
        for name in names or (tracer.ones() for tracer in self.tracers):
            text = text.replace(HOLE, name, 1)
        return f"({text})"


class Execution:
    """Values are the last that each expression gave. After a crash or a hang, they are the first."""

    def __init__(self, tree: Tree, follow: Follow) -> None:
        nodes = [node for node in tree.expressions if not _is_annotation(tree, node)]
        entries = follow(tree.source, _instrumented(tree, nodes))
        log = entries[-1] if entries else {}
        self._tree, self._watched = tree, set(nodes)
        self.began = {nodes[number] for entry in entries for number in entry.get("began", ())}
        self.values: dict[cst.CSTNode, Value] = {
            nodes[int(number)]: _value(plain)
            for entry in entries
            for number, plain in entry.get("values", {}).items()
        }
        # Each list has the outermost first.
        self.unfinished = [nodes[number] for number in log.get("unfinished", ())]
        self.lines: list[int] = log.get("lines", [])  # of the traceback
        if entries and "lines" not in log:  # it died, in what had begun and not ended
            order = dict.fromkeys(nodes[number] for entry in entries for number in entry.get("began", ()))
            self.unfinished = [node for node in order if node not in self.values]
            self.lines = list(dict.fromkeys(map(tree.line, self.unfinished)))
        self.around_the_failure = {above for node in self.unfinished for above in tree.ancestors(node)}
        self.raised_by_program: bool = log.get("raised_by_program", False)  # and not by what it called
        self.made_at: list[int] = log.get("made_at", [])  # of the operation that a transformation refused
        self.transformations: list[str] = log.get("transformations", [])
        self.jax_calls = [_value(plain) for plain in log.get("jax_calls", ())]  # that a library made

    def never_ran(self, node: cst.CSTNode) -> bool:
        watched = [part for part in self._parts(node) if part in self._watched]
        return bool(self.began and watched) and not self.began.intersection(watched)

    def was_never_called(self, function: Function) -> bool:
        """An empty function counts too, since nothing tells."""
        return self.never_ran(function.body) or not any(self._parts(function.body))

    def _parts(self, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
        if node in self._watched:
            yield node
        elif not isinstance(node, (cst.FunctionDef, cst.ClassDef)):  # defining one evaluates nothing
            for child in self._tree.children[node]:
                yield from self._parts(child)


def _value(plain: dict[str, Any]) -> Value:
    tracers = tuple(
        Tracer(tuple(shape), dtype, inexact, tuple(under), tuple(varying))
        for shape, dtype, inexact, under, varying in plain["tracers"]
    )
    return Value(**{**plain, "tracers": tracers, "imports": tuple(plain["imports"])})


def _is_annotation(tree: Tree, node: cst.CSTNode) -> bool:
    return any(isinstance(above, cst.Annotation) for above in tree.ancestors(node))


def _instrumented(tree: Tree, nodes: Sequence[cst.CSTNode]) -> str:
    """Each expression becomes `_end_(_begin_(number), expression)`, on the line where it was."""
    insertions = []
    for number, node in enumerate(nodes):
        start, end = tree.span(node)
        closing = (end, 0 if end > start else 2, 0, "))")  # an empty tuple has no text of its own
        insertions += [(start, 1, number, f"_end_(_begin_({number}), ("), closing]
    pieces, at = [], 0
    for offset, _, _, text in sorted(insertions):
        pieces += [tree.source[at:offset], text]
        at = offset
    return "".join([*pieces, tree.source[at:]])
