"""Fit a stored recording to the machine that reduces it, and take out every name that could run code."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any

from jaxshrink.errors import JaxshrinkError
from jaxshrink.execute.machines import Source
from jaxshrink.execute.session import Session
from jaxshrink.jaxpr.emit import LastLine, Unprintable, emit
from jaxshrink.jaxpr.emit.expr import BUILDERS
from jaxshrink.recording.recording import Recording, Unreadable
from jaxshrink.recording.storing import parts_of

SECONDS = 120


def vet(session: Session, recording: Recording) -> None:
    """Rewrite its computations. Other packages than JAX count only in an interpreter that the user named."""
    plains = {path: recording.plain(path.stem) for path in recording.folder.glob("*[0-9].json")}
    plains = {path: plain for path, plain in plains.items() if "unreadable" not in plain}
    paths = {path for plain in plains.values() for path in _importable(plain)}
    answer = ask(session, "vet", paths=sorted(paths), libraries=bool(session.options.python))
    harmless, defaults = {*answer["harmless"], *BUILDERS}, answer["config"]
    machine = session.machine.host.without_flags
    for path, plain in plains.items():
        _keep_only(harmless, plain)
        plain["config"] = {name: v for name, v in plain["config"].items() if defaults.get(name, v) != v}
        plain["flags"] = {name: v for name, v in plain["flags"].items() if machine.get(name) != v}
        path.write_text(json.dumps(plain))
    packages = {path.split(":")[0].split(".")[0] for path in paths - harmless} - {"jax", "jaxlib"}
    if left_out := ", ".join(sorted(packages)):
        session.log.note(
            f"The computation names parts of {left_out}, which are left out. If the failure needs "
            "a primitive of such a package, pass an interpreter that has it with --python."
        )
    _print_each(session, recording)


def ask(session: Session, job: str, **options: Any) -> Any:
    outcome = session.machine.ask(job, Source("probe(None)", ours=True), SECONDS, **options)
    if outcome.value is None:
        cause = outcome.failure.summary[:300] if outcome.failure else "it takes too long"
        raise JaxshrinkError(f"JAX does not start in {session.machine.host.python}: {cause}")
    return outcome.value


def _importable(plain: dict[str, Any]) -> Iterator[str]:
    yield from (path for path, _ in plain["homes"].values() if path)
    for part in parts_of(plain):
        match part:
            case {"is": "named" | "built", "path": path}:
                yield path
            case {"params": {"packages": packages}}:
                yield from (f"{package}:" for package in packages)


def _keep_only(harmless: set[str], plain: dict[str, Any]) -> None:
    for home in plain["homes"].values():
        home[0] = home[0] if home[0] in harmless else None
    for part in parts_of(plain):
        match part:
            case {"is": "named" | "built", "path": path} if path not in harmless:
                part.update({"is": "opaque", "what": "name that a recording may not use"})
            case {"params": {"packages": packages}}:
                part["params"]["packages"] = [package for package in packages if f"{package}:" in harmless]


def _print_each(session: Session, recording: Recording) -> None:
    """Data of the wrong form raises here, and not in the middle of the search."""
    for number in recording.numbers:
        with contextlib.suppress(Unprintable, Unreadable):
            emit(recording.program(number), session.api, LastLine.HAND_OVER)
    if recording.step:
        with contextlib.suppress(Unreadable):
            recording.failing_call()
    assert recording.nan is None or recording.nan.computation in recording.numbers
