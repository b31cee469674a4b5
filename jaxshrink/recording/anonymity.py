"""Take the user's names and numbers out of a recording. What is not known to be JAX's own goes."""

import builtins
import math
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from jaxshrink.execute.failure import Failure, digest_of
from jaxshrink.jaxpr.program.decode import decode_value
from jaxshrink.jaxpr.program.values import is_real
from jaxshrink.probe import protocol
from jaxshrink.recording.recording import Recording
from jaxshrink.recording.settings import LISTS_OF_FLAGS

# The strings that JAX or the probe put in parameters. Mesh axes have made-up names already.
_OWN_WORD = re.compile(
    r"[xyzwvu]|x\d+|cpu|gpu|cuda|rocm|tpu|platform|position|bitcast|reshape|mosaic|triton|same|device"
    r"|device_host|tpu_sparsecore|pinned_host|parallel|arbitrary|[LU]|add|sum|min|max|threefry2x32|rbg"
    r"|(everything|nothing|dots|dots_with_no_batch_dims)_saveable|checkpoint_dots(_with_no_batch_dims)?"
)
_OWN_PATH = re.compile(r"(?:jax|jaxlib)[.:]|builtins:")
_OWN_MODULES = ("jax.", "jaxlib.")
_OPAQUE = {"is": "opaque", "what": "private object"}
NOWHERE = [None, None, False]
FOREIGN = "private.primitive"


class Anonymizer:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._names: dict[str, str] = {}  # the made-up one for each of the user's

    def computation(self, plain: dict[str, Any]) -> dict[str, Any]:
        if "unreadable" in plain:
            return {"unreadable": "the reason is private"}
        origins = [[None, None, *rest] for _, _, *rest in plain["origins"]]
        homes = {name: home for name, home in plain["homes"].items() if "." not in name}
        flags = {name: value for name, value in plain["flags"].items() if name in LISTS_OF_FLAGS}
        main = self._block(plain["main"], plain["types"])
        return {**plain, "origins": origins, "homes": homes, "flags": flags, "main": main}

    def events(self, events: Iterable[protocol.Message]) -> list[protocol.Message]:
        kept: list[protocol.Message] = []
        for event in events:
            match event:
                case protocol.BackendStarted() | protocol.CompilerOptions() | protocol.JoinedOtherHosts():
                    kept.append(event)
                case protocol.TransformationSaved():
                    kept.append(replace(event, error=self._error(event.error)))
                case protocol.WrongResult():
                    found = {key: event.disagreement[key] for key in ("flavour", "output", "element")}
                    kept.append(replace(event, disagreement={**found, "rtol": 0.01, "atol": 0.01}))
                case protocol.ArgumentsSaved():
                    kept.append(replace(event, values=self._arguments(event)))
                case protocol.NanMade():
                    kept.append(protocol.NanMade(event.computation, NOWHERE, [], event.element, event.call))
        return kept

    def failure(self, failure: Failure) -> Failure:
        """Call this last. A repro's message is known again by its digest, with the made-up names in it."""
        message = failure.message
        for name in sorted(self._names, key=len, reverse=True):
            message = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", self._names[name], message)
        digest = failure.digest if failure.digest and not message else digest_of(message)
        origin = failure.origin if failure.origin.startswith(_OWN_MODULES) and not failure.rule else ""
        return Failure(failure.kind, failure.phase, self._error(failure.error), origin=origin, digest=digest)

    def _error(self, name: str) -> str:
        own = self._recording.failure
        is_jaxs = own and name == own.error and (own.is_from_backend or own.origin.startswith(_OWN_MODULES))
        is_no_class = not name.isidentifier() or name == "hang"
        return name if is_jaxs or is_no_class or hasattr(builtins, name) else "Exception"

    def _arguments(self, event: protocol.ArgumentsSaved) -> list[Any]:
        """Of the operands that made a NaN, it stays known which were 0, infinite or negative."""
        values = list(map(self._value, event.values))
        nan = self._recording.nan
        for culprit in nan.culprits if nan and nan.computation == event.computation else ():
            values[culprit.operand] = {"scalar": _made_up(culprit.value.real)}
        return values

    def _block(self, block: dict[str, Any], types: list[Any]) -> dict[str, Any]:
        def atom(item: Any) -> Any:
            if isinstance(item, int):
                return item
            is_key = types[item["type"]]["dtype"].startswith("key<")
            return {**item, "value": None if is_key else self._value(item["value"])}

        def equation(item: dict[str, Any]) -> dict[str, Any]:
            name, operands = item["primitive"], list(map(atom, item["operands"]))
            blocks = [self._block(inner, types) for inner in item["blocks"]]
            name, params = (FOREIGN, {}) if "." in name else (name, self._params(name, item["params"]))
            return {**item, "primitive": name, "operands": operands, "params": params, "blocks": blocks}

        equations = list(map(equation, block["equations"]))
        return {**block, "equations": equations, "outputs": list(map(atom, block["outputs"]))}

    def _value(self, plain: Any) -> Any:
        value = decode_value(plain, self._recording.folder)
        if plain is None or (plain.keys() & {"scalar", "file"} and not is_real(value)):
            return plain  # such as zeros, or 0, 1, 2 and so on
        return {"scalar": _made_up(getattr(value, "scalar", 2).real)}

    def _params(self, primitive: str, params: dict[str, Any]) -> dict[str, Any]:
        if primitive == "public_call":  # a function of JAX's, and its keywords
            arguments = [[key, *map(self._param, value)] for key, *value in params["arguments"]]
            return {**params, "arguments": arguments}
        if primitive == "xla_metadata_call":  # its other parameters have the user's names
            return {"jaxpr": params["jaxpr"]}
        emptied: dict[str, Any] = {"packages": []} if "packages" in params else {}
        return {name: self._param(value) for name, value in {**params, **emptied}.items()}

    def _param(self, value: Any) -> Any:
        match value:
            case str() if not _OWN_WORD.fullmatch(value):
                return self._names.setdefault(value, f"some.name{len(self._names)}_")
            case float():
                return value if value == _made_up(value) else math.copysign(0.5, value)
            case list():
                return list(map(self._param, value))
            case {"is": "dtype" | "sharding" | "block"}:
                return value
            case {"is": "named", "path": path} if _OWN_PATH.match(path):
                return value
            case {"is": "built", "path": path, "fields": fields} if _OWN_PATH.match(path):
                names = [name for name in fields if path != "builtins:dict" or _OWN_WORD.fullmatch(name)]
                return {**value, "fields": {name: self._param(fields[name]) for name in names}}
            case dict():
                return _OPAQUE
        return value


def _made_up(number: float) -> float:
    if number in (0, 1, -1) or not math.isfinite(number):
        return number
    return 2 if number > 0 else -2
