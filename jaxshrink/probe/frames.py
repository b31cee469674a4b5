"""Tell the user's code from libraries', and describe exceptions."""

from __future__ import annotations

import functools
import linecache
import os
import re
import sysconfig
import traceback
from collections import Counter
from collections.abc import Iterator
from types import FrameType
from typing import Any

_JAXSHRINK = os.path.join(os.path.dirname(os.path.dirname(__file__)), "")
START = os.getcwd()
_STDLIB = sysconfig.get_path("stdlib")
MESSAGE_KEPT, FRAMES_KEPT = 20_000, 10
RECURS = 10  # times on one stack
_RULE_KINDS = {"JVPTrace": "jvp", "LinearizeTrace": "jvp", "BatchTrace": "batching"}
_cells: dict[str, int] = {}  # the number of each notebook cell, by the file that IPython says it is


def name_cells(cells: dict[str, int]) -> None:
    _cells.update(cells)
    owner.cache_clear()
    portable.cache_clear()


def _cell(path: str) -> int | None:
    numbered = re.match(r"<ipython-input-(\d+)-", path)
    return _cells.get(path, int(numbered[1]) if numbered else None)


@functools.cache
def owner(path: str) -> str:
    """Whose file this is: "user", "library", or "internal" for JAX, Python and jaxshrink."""
    if _cell(path) is not None:
        return "user"
    if path.startswith(_JAXSHRINK):
        return "internal"
    parts = path.split(os.sep)
    for folder in ("site-packages", "dist-packages"):
        if folder in parts[:-1]:
            return "internal" if parts[parts.index(folder) + 1] in ("jax", "jaxlib") else "library"
    in_checkout_of_jax = os.path.join("jax", "_src", "") in path
    return "internal" if in_checkout_of_jax or path.startswith((_STDLIB, "<")) else "user"


@functools.cache
def portable(path: str) -> str:
    """A library's file by its place among the packages; another, by the way there from the first folder."""
    if (number := _cell(path)) is not None:
        return f"cell {number}"
    if owner(path) == "library":
        return path.rpartition("-packages" + os.sep)[2]
    return os.path.relpath(path, START)


def chain(error: BaseException | None) -> Iterator[BaseException]:
    """An exception and all that led to it, also where `raise ... from None` hides them."""
    waiting, seen = [error], set()
    while waiting:
        error = waiting.pop()
        if error is not None and id(error) not in seen:
            seen.add(id(error))
            yield error
            waiting += [error.__context__, error.__cause__]


def describe(error: BaseException) -> dict[str, Any]:
    """The exception as a plain run would print it, and the function that raised it."""
    places = list(traceback.walk_tb(error.__traceback__))
    stack = [frame for frame, _ in places if not frame.f_code.co_filename.startswith(_JAXSHRINK)]
    origin = statement = ""
    if isinstance(error, RecursionError):
        stack = _up_to_the_cycle(stack)
    if stack:
        code = stack[-1].f_code
        module = "__main__" if owner(code.co_filename) == "user" else stack[-1].f_globals.get("__name__")
        origin = f"{module}:{code.co_name}"
        if not error.args and str(module).startswith("jax."):
            statement = linecache.getline(code.co_filename, dict(places)[stack[-1]]).strip()
    message = "\n".join([str(error), *map(str, getattr(error, "__notes__", []))])
    described = {"error": type(error).__name__, "message": message[:MESSAGE_KEPT], "origin": origin}
    return {**described, "rule": _rule_under_way(stack), "statement": statement}


def _up_to_the_cycle(stack: list[FrameType]) -> list[FrameType]:
    """Where the stack ran out is chance. So it is cut at a function that recurs, JAX's before the user's."""
    counts = Counter(frame.f_code for frame in stack)
    recurring = [code for code, count in counts.items() if count >= RECURS]
    if not recurring:
        return stack
    chosen = min(recurring, key=lambda code: (owner(code.co_filename) == "user", code.co_name))
    return stack[: [frame.f_code for frame in stack].index(chosen) + 1]


def place_of(error: BaseException) -> list[Any] | None:
    """The user's innermost frame, as an origin. Of a transformed operation, that where it was made."""
    made = [cause for cause in chain(error) if type(cause).__name__ == "JaxStackTraceBeforeTransformation"]
    for frame, line in reversed(list(traceback.walk_tb([*made, error][0].__traceback__))):
        code = frame.f_code
        if owner(code.co_filename) == "user":
            return [[portable(code.co_filename), line, code.co_name], None, False]
    return None


def own_frames(error: BaseException) -> list[Any]:
    """The user's, the innermost last. Each has its file, line and function, and the function it called."""
    stack = [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    called = [*(code.co_name for code, _ in stack[1:]), ""]
    return [
        [portable(code.co_filename), line, code.co_name, callee]
        for (code, line), callee in zip(stack, called)
        if owner(code.co_filename) == "user"
    ][-FRAMES_KEPT:]


def _rule_under_way(stack: list[FrameType]) -> str:
    """The innermost, as in "transpose of mul". Of a loop or a call, which may come and go, only its kind."""
    for frame in reversed(stack):
        names, code = frame.f_locals, frame.f_code
        if owner(code.co_filename) != "internal":
            continue
        if code.co_name.startswith("backward_pass") and "eqn" in names:
            kind, primitive = "transpose", names["eqn"].primitive
        elif code.co_name == "process_primitive" and type(names.get("self")).__name__ in _RULE_KINDS:
            kind = _RULE_KINDS[type(names["self"]).__name__]
            primitive = names.get("primitive", names.get("p"))
        else:
            continue
        return kind if getattr(primitive, "multiple_results", True) else f"{kind} of {primitive}"
    return ""
