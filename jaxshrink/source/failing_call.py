"""What the failing call was given, and what is left to do after it."""

from collections import defaultdict
from dataclasses import dataclass, field

import libcst as cst

from jaxshrink.source.code import Code
from jaxshrink.source.execution import Value
from jaxshrink.source.tree import Function, dotted, only
from jaxshrink.source.untried import results_of, untried_functions

Arguments = dict[str | int, Value]  # by keyword or position


@dataclass
class FailingCall:
    """A function may fail before it looks at all its arguments, so these must stay like the first ones.

    Otherwise a repro would go on to fail with a plain misuse once the bug is fixed.
    """

    is_a_librarys: bool = False  # it raised the error, by rules that are not known here
    _first: dict[str, Arguments] = field(default_factory=dict)

    def keeps_kinds(self, code: Code) -> bool:
        old, new = self._compared(code)
        return all(_may_become(old[key].kind, new[key].kind) for key in new if key in old)

    def keeps_outlines(self, code: Code) -> bool:
        """So that they still fit each other. One alone may change, as may what is handed to a function."""
        old, new = self._compared(code)
        takes_a_function = any(value.kind in ("callable", "flax module") for value in old.values())
        if (len(old) < 2 or (takes_a_function and not untried_functions(code))) and not self.is_a_librarys:
            return True
        required = [key for key in old if key in new or isinstance(key, int)]
        return all(key in new and new[key].outline == old[key].outline for key in required)

    def _compared(self, code: Code) -> tuple[Arguments, Arguments]:
        values = code.execution.values
        call = (code.execution.unfinished or [None])[-1]
        if not isinstance(call, cst.Call) or call.func not in values:
            return {}, {}
        name = values[call.func].template or dotted(call.func)
        if not (self.is_a_librarys or name.startswith(("jax.", "jnp.")) or code.tree.is_imported(call.func)):
            return {}, {}
        arguments = _arguments(code, call)
        return self._first.setdefault(name, arguments), arguments


def _arguments(code: Code, call: cst.Call) -> Arguments:
    values = code.execution.values
    return {
        argument.keyword.value if argument.keyword else index: values[argument.value]
        for index, argument in enumerate(call.args)
        if argument.value in values and not argument.star
    }


def builds_objects_alike(original: Code, code: Code) -> bool:
    """JAX's classes take almost anything, such as a string for a `PartitionSpec`, and object only later."""
    first = _ingredients(original)
    return all(
        any(_may_become(old, new) for old in first[place])
        for place, kinds in _ingredients(code).items()
        if place in first
        for new in kinds
    )


def _ingredients(code: Code) -> dict[tuple[str, str | int], set[str]]:
    """The kinds of what JAX's objects were made of, by the maker's name and the argument."""
    found, values = defaultdict(set), code.execution.values
    for call in code.tree.walk(cst.Call):
        if call in values and values[call].kind.startswith(("other:", "sharding")):
            for key, value in _arguments(code, call).items():
                found[dotted(call.func).rpartition(".")[2], key].add(value.kind)
    return found


def fails_in_private_code(code: Code) -> bool:
    """Whether the failing call is of something from `jax._src`, which does not check what it is given."""
    tree, node = code.tree, (code.execution.unfinished or [None])[-1]
    while isinstance(node, (cst.Call, cst.Attribute)):
        node = node.func if isinstance(node, cst.Call) else node.value
    stores = tree.stores[tree.variable(node)] if isinstance(node, cst.Name) else []
    return any(tree.text(tree.statement(store)).startswith("from jax._src") for store in stores)


def left_undone(code: Code) -> int:
    """How many statements would still have run after the failure, apart from a `return`."""
    tree = code.tree
    later: list[cst.CSTNode] = []
    for statement in code.execution.around_the_failure.intersection(tree.statements):
        siblings = list(getattr(tree.parent[statement], "body", ()))
        later += siblings[siblings.index(statement) + 1 :] if statement in siblings else []
    return sum(not isinstance(only(statement), cst.Return) for statement in later)


def only_stages(code: Code) -> bool:
    """Whether a call under way traces, lowers or compiles a function, and does not run it."""
    calls = (call for call in code.execution.unfinished if isinstance(call, cst.Call))
    names = (dotted(call.func) for call in calls if call.func in code.execution.values)
    return any(name.rpartition(".")[2] in ("lower", "compile", "eval_shape", "make_jaxpr") for name in names)


def results_handed_back(code: Code) -> set[tuple[str, str]]:
    """The kind and the outline of what the program's functions have returned to other code than its own."""
    tree, execution = code.tree, code.execution
    called = {dotted(call.func) for call in tree.walk(cst.Call)}
    found = set()
    defined = (function for function in tree.walk(cst.FunctionDef) if function.name.value not in called)
    functions: list[Function] = [*tree.walk(cst.Lambda), *defined]
    for function in functions:
        results = results_of(tree, function)
        if isinstance(function, cst.FunctionDef):
            is_under_way = function in execution.around_the_failure
            if not (results or is_under_way or execution.never_ran(function.body) or function.decorators):
                found.add(("other", ""))
        values = [execution.values[result] for result in results if result in execution.values]
        found |= {(value.kind, value.outline) for value in values}
    return found


def hands_back_only(code: Code, first: set[tuple[str, str]], exactly: bool) -> bool:
    results = results_handed_back(code)
    if exactly:
        return results <= first
    return not first or all(any(_may_become(old, new) for old, _ in first) for new, _ in results)


def _may_become(old: str, new: str) -> bool:
    """A tree of arrays may lose leaves, or become one of them."""
    return (
        old == "other" or (bool(new) and set(new.split()) <= set(old.split()) and new != "tree") or old == new
    )
