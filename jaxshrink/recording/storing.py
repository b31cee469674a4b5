"""Write a recording that is kept. docs/recordings.md describes the format.

The probe writes straight into its folder, so that a kill loses nothing. Finishing it keeps only what the
failure needs.
"""

import contextlib
import itertools
import json
import os
import re
import shutil
import zlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from jaxshrink.errors import UsageError
from jaxshrink.execute.failure import digest_of
from jaxshrink.execute.session.start import deeply
from jaxshrink.probe import protocol
from jaxshrink.recording.anonymity import Anonymizer
from jaxshrink.recording.blame import precedence
from jaxshrink.recording.environment import installable
from jaxshrink.recording.recording import Recording
from jaxshrink.recording.settings import is_portable, with_portable_settings
from jaxshrink.report import scrubbed

FORMAT = 1
MANIFEST = "recording.json"
DATA = re.compile(r"journal|step|call|(?:whole-)?-?\d+\.json|[0-9a-f]{16}\.npy")  # the names of all else
OF_A_CHILD = re.compile(r"process-[0-9a-f]+")


@dataclass(frozen=True)
class Manifest:
    """A field is never renamed or removed. Those from `files` on are known once it is finished."""

    started: float = 0.0
    python: str = ""
    system: str = ""
    packages: dict[str, str] = field(default_factory=dict)
    tokens: int = 0  # of the script
    nan: bool = False
    compare: bool = False
    private: bool = False
    files: dict[str, int] | None = None  # each with its checksum
    seconds: float = 0.0
    failure: dict[str, Any] | None = None
    step: dict[str, Any] | None = None
    precedence: list[float] = field(default_factory=list)  # among the recordings of one job

    def write(self, folder: Path) -> None:
        _replace(folder / MANIFEST, json.dumps({"format": FORMAT, **asdict(self)}, indent=1).encode())


def claim(out: Path, manifest: Manifest) -> Path:
    """The folder for a new recording: `out`, or if an earlier run or another host has that, one inside it."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        names = [path.name for path in out.iterdir() if not (path / MANIFEST).exists()]
        strays = [name for name in names if not (name.startswith(".") or name.isdigit())]
        if strays and not (out / MANIFEST).exists():
            raise UsageError(
                f"{out} holds files that are no recording, such as {min(strays)}. Choose another folder."
            )
        if manifest.private and any(b'"private": false' in m.read_bytes() for m in out.rglob(MANIFEST)):
            raise UsageError(f"{out} holds a recording that is not private. Choose another folder.")
        for folder in itertools.chain([out], (out / str(number) for number in itertools.count(2))):
            folder.mkdir(exist_ok=True)
            with contextlib.suppress(FileExistsError):
                (folder / MANIFEST).touch(exist_ok=False)
                break
        manifest.write(folder)
    except OSError as error:
        raise UsageError(f"Cannot write to {out}: {error.strerror}.") from None
    return folder


@deeply()
def finish(recording: Recording, manifest: Manifest, folder: Path) -> Manifest:
    """Put what the failure needs in `folder`, in the place of any recording there."""
    failure, step, events = recording.failure, recording.step, _needed_events(recording)
    numbers = {number for event in events for number in _computations_of(event)}
    numbers |= {step.computation} if step else set()
    for event in recording.events(protocol.CompilerOptions):
        if event.computation in numbers:
            events.append(replace(event, options=[pair for pair in event.options if is_portable(*pair)]))
    names = {str(number) for number in numbers}
    if step and not manifest.private:
        names.add(recording.fullest(step.computation))
    plains = {name: _without_paths(recording.plain(name)) for name in names}
    if manifest.private:
        anonymizer = Anonymizer(recording)
        plains = {name: anonymizer.computation(plain) for name, plain in plains.items()}
        events, failure = anonymizer.events(events), failure and anonymizer.failure(failure)
        manifest = replace(manifest, packages=installable(manifest.packages))
    elif failure:
        digest = failure.digest or digest_of(failure.message)
        failure = replace(failure, message=scrubbed(failure.message), digest=digest)

    files = {f"{name}.json": json.dumps(plain).encode() for name, plain in plains.items()}
    files["journal"] = b"".join(event.line() for event in events)
    arrays = {*_arrays_in([*plains.values(), *map(asdict, events)])}
    for name in arrays if recording.folder != folder else ():
        shutil.copyfile(recording.folder / name, folder / name)
    for name, content in files.items():
        _replace(folder / name, content)
    manifest = replace(
        manifest,
        files={name: checksum(folder / name) for name in sorted([*files, *arrays])},
        seconds=round(recording.ending.seconds, 1),
        failure=asdict(failure) if failure else None,
        step=asdict(replace(step, started=0.0)) if step else None,
        precedence=manifest.precedence or list(precedence(recording)),
    )
    manifest.write(folder)
    _remove_data(folder, but=[*files, *arrays])
    return manifest


def discard(folder: Path) -> None:
    _remove_data(folder, but=[])
    (folder / MANIFEST).unlink()
    with contextlib.suppress(OSError):
        folder.rmdir()


def checksum(path: Path) -> int:
    """Text keeps its checksum when a tool changes the ends of its lines."""
    if path.suffix != ".npy":
        return zlib.crc32(path.read_bytes().replace(b"\r\n", b"\n"))
    total = 0
    with path.open("rb") as file:
        while chunk := file.read(1 << 24):
            total = zlib.crc32(chunk, total)
    return total


def parts_of(plain: Any) -> Iterator[Any]:
    """Plain data, and all that is inside it."""
    waiting = [plain]
    while waiting:
        yield (item := waiting.pop())
        waiting += item.values() if isinstance(item, dict) else item if isinstance(item, list) else ()


def _arrays_in(plain: Any) -> Iterator[str]:
    """The files of its constants and arguments."""
    for part in (part for part in parts_of(plain) if isinstance(part, dict)):
        holds_values = {"type", "value"} <= part.keys() or {"computation", "values"} <= part.keys()
        values = [part.get("value"), *part.get("values", [])] if holds_values else []
        for name in (value["file"] for value in values if value and "file" in value):
            if not (DATA.fullmatch(name) and name.endswith(".npy")):
                raise ValueError(f"it names the file {name!r}")
            yield name


def _needed_events(recording: Recording) -> list[protocol.Message]:
    nan, failure = recording.nan, recording.failure
    made = [e for e in recording.events(protocol.NanMade) if nan and e.computation == nan.computation]
    unexplained = [replace(e, why=scrubbed(e.why)) for e in recording.events(protocol.NanUnexplained)]
    transformed = [
        event
        for event in recording.events(protocol.TransformationSaved)
        if failure and (event.error == failure.error or event.why == "check_grads")
    ]
    latest = [recording.last(kind) for kind in (protocol.BackendStarted, protocol.JoinedOtherHosts)]
    latest += [recording.last(protocol.WrongResult), recording.saved_call]
    events = [*filter(None, latest), *made[-1:], *unexplained[:1], *transformed[-1:]]
    numbers = {number for event in events for number in _computations_of(event)}
    return [*events, *(e for e in recording.events(protocol.ArgumentsSaved) if e.computation in numbers)]


def _computations_of(event: protocol.Message) -> list[int]:
    if isinstance(event, protocol.TransformationSaved):
        return event.computations
    return [event.computation] if hasattr(event, "computation") else []


def _without_paths(plain: dict[str, Any]) -> dict[str, Any]:
    if "unreadable" in plain:
        return {"unreadable": scrubbed(plain["unreadable"])}
    origins = [[_nearby(user), library, *rest] for user, library, *rest in plain["origins"]]
    return {**with_portable_settings(plain), "origins": origins}


def _nearby(frame: list[Any] | None) -> list[Any] | None:
    """The way to a file far from the program's folder would spell out its absolute path."""
    return [os.path.basename(frame[0]), *frame[1:]] if frame and frame[0].startswith("../") else frame


def _replace(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}.partial")
    partial.write_bytes(content)
    partial.replace(path)


def _remove_data(folder: Path, but: list[str]) -> None:
    for path in folder.iterdir():
        if OF_A_CHILD.fullmatch(path.name):
            shutil.rmtree(path, ignore_errors=True)
        elif DATA.fullmatch(path.name) and path.name not in but:
            path.unlink()
