"""Run a program whose expressions report to `_begin_` and `_end_`, and write down what they did."""

from __future__ import annotations

import inspect
import json
import sys
import traceback
from types import FrameType
from typing import Any

import jax

from .. import frames
from ..compat import hooks
from ..protocol import log_fault
from .description import describe
from .spelling import PUBLIC, Speller, is_array

LARGEST_KEPT = 1 << 24  # bytes; of a larger array only the type is kept, or a run would hold them all
# JAX's functions that stand for a transformation in a traceback.
_TRANSFORMING = {
    "vmap_f": "vmap",
    "_vjp": "grad",
    "value_and_grad_f": "grad",
    "_jvp": "jvp",
    "fun_remat": "checkpoint",
    "trace_to_jaxpr": "jit",
    "trace_to_jaxpr_dynamic": "jit",
    "cache_miss": "jit",
}


class Follower:
    """The log has one JSON object a line. With `at_once` it is written as the program goes."""

    def __init__(self, log: Any, names: dict[str, Any], at_once: bool) -> None:
        self._log, self._names, self._at_once = log, names, at_once
        self._began: set[int] = set()
        self._values: dict[int, Any] = {}
        self._open: list[tuple[int, int, int]] = []  # expression, frame, line

    def begin(self, number: int) -> tuple[int, int]:
        if self._at_once and number not in self._began:
            self._write(began=[number])
        self._began.add(number)
        frame = sys._getframe(1)
        self._open.append((number, id(frame), frame.f_lineno))
        return number, len(self._open) - 1

    def end(self, begun: tuple[int, int], value: Any) -> Any:
        number, depth = begun
        del self._open[depth:]
        if self._at_once and number not in self._values:
            self._write(values={number: self._describe(value)})
        large = type(value).__name__ in ("ArrayImpl", "ndarray") and value.nbytes > LARGEST_KEPT
        self._values[number] = jax.ShapeDtypeStruct(value.shape, value.dtype) if large else value
        return value

    def finish(self, error: BaseException | None, path: str) -> None:
        values = {number: self._describe(value) for number, value in list(self._values.items())}
        self._write(began=list(self._began), values=values)
        if error is None:
            return
        stack = list(traceback.walk_tb(error.__traceback__))
        own = [(id(frame), line) for frame, line in stack if frame.f_code.co_filename == path]
        causes = [c for c in frames.chain(error) if type(c).__name__ == "JaxStackTraceBeforeTransformation"]
        made = [place for cause in causes[:1] for place in traceback.walk_tb(cause.__traceback__)]
        inside = [frame for frame, _ in stack if frames.owner(frame.f_code.co_filename) == "internal"]
        self._write(
            unfinished=[number for number, frame, line in self._open if (frame, line) in own],
            lines=[line for _, line in own],
            raised_by_program=stack[-1][0].f_code.co_filename == path,
            made_at=[line for frame, line in made if frame.f_code.co_filename == path],
            transformations=list(filter(None, (_TRANSFORMING.get(f.f_code.co_name) for f in inside))),
            jax_calls=self._jax_calls([frame for frame, _ in stack]),
        )

    def _describe(self, value: Any) -> dict[str, Any]:
        with hooks.unheard():
            return describe(value, self._names)

    def _jax_calls(self, stack: list[FrameType]) -> list[dict[str, Any]]:
        """If a library called JAX last, the public functions that were under way, with their arguments."""
        owners = [frames.owner(frame.f_code.co_filename) for frame in stack]
        last = max((i for i, whose in enumerate(owners) if whose != "internal"), default=0)
        calls = []
        for frame in stack[last + 1 :] if owners[last] == "library" else ():
            try:
                calls += self._call(frame)
            except Exception:
                log_fault("spelling the arguments of a library's call")
        return calls[:2]

    def _call(self, frame: FrameType) -> list[dict[str, Any]]:
        name = frame.f_code.co_name
        for module in PUBLIC:
            function = getattr(sys.modules.get(module), "__dict__", {}).get(name)
            if function and getattr(inspect.unwrap(function), "__code__", None) is frame.f_code:
                break
        else:
            return []
        speller = Speller(self._names)
        arguments: list[str] = []
        for parameter in inspect.signature(inspect.unwrap(function)).parameters.values():
            value, default = frame.f_locals[parameter.name], parameter.default
            if parameter.kind == parameter.VAR_POSITIONAL:
                arguments += map(speller.spell, value)
            elif parameter.kind == parameter.VAR_KEYWORD:
                arguments += [f"{key}={speller.spell(item)}" for key, item in value.items()]
            elif default is parameter.empty and parameter.kind != parameter.KEYWORD_ONLY:
                arguments.append(speller.spell(value))
            elif is_array(value) or value != default:
                keyword = "" if parameter.kind == parameter.POSITIONAL_ONLY else f"{parameter.name}="
                arguments.append(keyword + speller.spell(value))
        template = f"{speller.name(function)}({', '.join(arguments)})"
        return [
            {
                **describe(None, {}),
                "template": template,
                "tracers": speller.tracers,
                "imports": speller.imports,
            }
        ]

    def _write(self, **fields: Any) -> None:
        print(json.dumps(fields), file=self._log, flush=True)


def follow(path: str, names: dict[str, Any], instrumented: str, log: str, at_once: bool, **_: Any) -> None:
    """Run the instrumented text in place of the file at `path`, with `names` as its globals."""
    with open(log, "w") as file:
        follower = Follower(file, names, at_once)
        names.update(_begin_=follower.begin, _end_=follower.end)
        try:
            exec(compile(instrumented, path, "exec", dont_inherit=True), names)
        except BaseException as error:
            follower.finish(error, path)
            raise
        follower.finish(None, path)
