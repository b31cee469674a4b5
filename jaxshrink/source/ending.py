"""See that a repro ends well once the bug is fixed.

The passes drop what comes after the failure, and that may be the result which `lax.scan` waits for.
"""

import itertools
from collections.abc import Callable, Iterator

import libcst as cst

from jaxshrink.source.code import Code, Edit
from jaxshrink.source.inlining import parameters
from jaxshrink.source.tree import Function, Tree

# No caller that cares about the failing call's result accepts this by chance.
STAND_IN = "jnp.ones((7, 11))"
MOST_TRIES = 80


def with_an_ending(code: Code, passes: Callable[[Code], bool], fails: Callable[[Code], bool]) -> Code | None:
    """The code, given such results that it passes without the failing call. None if there are none."""
    tree, execution = code.tree, code.execution
    if len(execution.lines) < 2 or not execution.unfinished:
        return code
    last = execution.unfinished[-1]
    failing = next((s for s in tree.statements if tree.line(s) == execution.lines[-1]), last)
    averted = {last: STAND_IN} if tree.line(last) == execution.lines[-1] else {failing: ""}
    scopes = dict.fromkeys(tree.scope(node) for node in [*averted, *reversed(execution.unfinished)])
    functions = [scope for scope in scopes if isinstance(scope, Function)]
    functions += [
        node for node in tree.nodes if isinstance(node, Function) and execution.was_never_called(node)
    ]
    for results in itertools.islice(_choices(functions), MOST_TRIES):
        without = code.edited([Edit(_returning(tree, results, averted))])
        if without and passes(without):
            mended = code.edited([Edit(_returning(tree, results, {}))]) if results else code
            if mended and fails(mended):
                return mended
    return None


def _choices(functions: list[Function]) -> Iterator[dict[Function, str]]:
    """What the functions that JAX calls back have to return, for ever more of them at once."""

    def results(function: Function) -> list[str]:
        names = [parameter.name.value for parameter in parameters(function)]
        carried = [f"({names[0]}, None)", names[0]] if names else []
        by_rule = [names[-1], f"({names[0]}[0], {names[-1]}[0])", f"({names[-1]},)"] if len(names) > 1 else []
        return [*carried, *by_rule, "None", "False", "0.0", "[]"]

    for count in range(len(functions) + 1):
        for chosen in itertools.combinations(functions, count):
            yield from (dict(zip(chosen, texts)) for texts in itertools.product(*map(results, chosen)))


def _returning(
    tree: Tree, results: dict[Function, str], changes: dict[cst.CSTNode, str]
) -> dict[cst.CSTNode, str]:
    changes = dict(changes)
    for function in sorted(results, key=lambda function: -tree.span(function)[0]):  # inner ones first
        if isinstance(function, cst.Lambda):
            body = tree.text(function.body, changes)
            changes[function.body] = f"({body}, {results[function]})[1]"
        else:
            statement = function.body.body[-1]
            kept = tree.text(statement, changes).removeprefix("return ")
            changes[statement] = f"{kept}\nreturn {results[function]}"
    return changes
