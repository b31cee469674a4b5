"""Shrink one program with the jaxshrink command, and read what it left."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jaxshrink.errors import JaxshrinkError
from jaxshrink.execute.failure import from_output
from jaxshrink.judge.controls import OF_TRANSFORMATIONS, WITHOUT_JIT
from jaxshrink.triage.job import ItemResult, Settings
from jaxshrink.triage.launcher import Files, Launcher, RunEnd
from jaxshrink.triage.sandbox import MOST_PROCESSES

# The search has its limit, but observing and confirming come on top.
SPARE_SECONDS = 180
# A reply names them outside a code block, so no other words are taken for one.
CONTROLS = [control.name for control in [*OF_TRANSFORMATIONS, WITHOUT_JIT]]


def shrink(
    launcher: Launcher, python: Path, files: Files, options: Sequence[str], settings: Settings
) -> ItemResult:
    """Shrink the first of `files`."""
    limits = ["--max-time", f"{settings.max_time:g}", "--jobs", str(settings.jobs)]
    seconds = 2 * settings.max_time + SPARE_SECONDS
    ending = launcher.jaxshrink(python, [f"./{next(iter(files))}", *limits, *options], files, seconds)
    facts = _facts(ending.written.get("result.json", b""))
    finding = status_of(ending, facts, settings)
    finding.facts = {key: facts[key] for key in facts if key not in ("message", "notes", "out_of_time")}
    finding.notes += facts.get("notes", [])
    finding.files = ending.written | ending.log
    return finding


def status_of(ending: RunEnd, facts: dict[str, Any], settings: Settings) -> ItemResult:
    """The status that a search's end and its result.json stand for."""
    confirmed = facts.get("failure") if "repro.py" in ending.written else None
    if ending.limit:
        limits = {
            "time": f"{ending.seconds:.0f} s",
            "memory": f"{settings.memory:g} GB of memory",
            "disk": f"{settings.disk:g} GB of disk",
            "process": f"{MOST_PROCESSES} processes",
        }
        stopped = f"It was stopped after using more than {limits[ending.limit]}."
        if confirmed:  # a search writes only repros that it has confirmed
            return ItemResult("reduced", confirmed["summary"], notes=[f"{stopped} This is its last repro."])
        return ItemResult("error", stopped)
    last_lines = " ".join(ending.output.strip().splitlines()[-2:])[-500:]
    message = facts.get("message") or last_lines
    if ending.status == 0 and confirmed:
        summary = confirmed["summary"]
        if re.search(r"Unknown backend|Unable to initialize backend", summary):
            return ItemResult("needs-hardware", f"It asks for a device that is not here: {summary}")
        return ItemResult("reduced", summary)
    if ending.status == 2:
        return ItemResult("cannot-run", last_lines)
    if ending.status == 3:
        return ItemResult("not-reproduced", message)
    if ending.status != JaxshrinkError.exit_status and (fault := from_output(ending.status, ending.output)):
        return ItemResult("error", f"jaxshrink itself failed: {fault.summary}")
    reason = message or f"jaxshrink ended with status {ending.status}."
    return ItemResult("error", reason, out_of_time=facts.get("out_of_time", False))


def _facts(content: bytes) -> dict[str, Any]:
    """What a batch uses of result.json, forced to its types: a stranger's code could have written it."""
    try:
        result = json.loads(content)
        failure, environment = result.get("failure"), result.get("environment") or {}
        return {
            "message": _text(result.get("message")),
            "notes": [_text(note) for note in result.get("notes") or []],
            "kind": _text(result.get("kind")),
            "route": _text(result.get("route")),
            "failure": {k: _text(failure.get(k)) for k in ("error", "summary", "fingerprint")}
            if failure
            else None,
            "before": _size(result.get("before")),
            "after": _size(result.get("after")),
            "primitives": [_text(name) for name in result.get("primitives") or []],
            "jax": _text((environment.get("packages") or {}).get("jax")),
            "minimal_already": result.get("minimal_already") is True,
            "out_of_time": result.get("out_of_time") is True,
            "controls": [control for control in CONTROLS if control in (result.get("controls") or [])],
            "guilty_pass": _text(result.get("guilty_pass")) or None,
        }
    except (ValueError, TypeError, AttributeError, RecursionError):
        return {}


def _text(value: object) -> str:
    return str(value or "")[:1000].encode(errors="replace").decode()


def _size(size: Any) -> dict[str, int] | None:
    keys = ("equations", "elements", "tokens")
    return {key: size[key] for key in keys if isinstance(size.get(key), int)} if size else None
