"""The program's functions that JAX would only have called, or finished, after the failure."""

import re

import libcst as cst

from jaxshrink.source.code import Code
from jaxshrink.source.execution import Value
from jaxshrink.source.statements import block
from jaxshrink.source.tree import Function, Tree, dotted


def untried_functions(code: Code) -> set[str]:
    """The bodies of those that were handed to other code and never gave a result. No check covers them."""
    tree, execution = code.tree, code.execution
    in_the_traceback = (statement for statement in tree.statements if tree.line(statement) in execution.lines)
    under_way = execution.around_the_failure.union(*map(tree.ancestors, in_the_traceback))
    return {
        re.sub(r"[\s()]", "", _body(tree, function))  # so that it may move, or become a lambda
        for function in tree.nodes
        if isinstance(function, Function) and function not in under_way and _is_handed_over(code, function)
        if not any(result in execution.values for result in results_of(tree, function))
    }


def _body(tree: Tree, function: Function) -> str:
    if isinstance(function, cst.Lambda):
        return f"return {tree.text(function.body)}"
    return block(tree, function.body)


def _is_handed_over(code: Code, function: Function) -> bool:
    """As a rule or a callback. What `jax.jit` only wraps is still the program's to call."""
    tree, values = code.tree, code.execution.values
    uses: list[cst.CSTNode] = [function]
    if isinstance(function, cst.FunctionDef):
        if any(".def" in dotted(decorator.decorator) for decorator in function.decorators):
            return True
        uses = [*tree.loads[tree.variable(function.name)]]
    calls = (tree.parent[tree.parent[use]] for use in uses if isinstance(tree.parent[use], cst.Arg))
    return any(
        ".def" in dotted(call.func) or (tree.is_imported(call.func) and not _wraps(values.get(call)))
        for call in calls
        if isinstance(call, cst.Call) and call in code.execution.began
    )


def _wraps(result: Value | None) -> bool:
    return result is not None and result.kind == "callable"


def results_of(tree: Tree, function: Function) -> list[cst.BaseExpression]:
    if isinstance(function, cst.Lambda):
        return [function.body]
    returns = [one for one in tree.walk(cst.Return, function) if tree.scope(one) is function]
    return [one.value for one in returns if one.value]
