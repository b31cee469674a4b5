"""Say what a stored recording shows, and list all that it holds."""

import json
import shlex
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import numpy as np

from jaxshrink.execute.processes import scratch_folder
from jaxshrink.execute.session.start import deeply
from jaxshrink.jaxpr.program.decode import decode_value
from jaxshrink.jaxpr.program.values import is_real
from jaxshrink.recording.opening import Stored, open_all, open_one
from jaxshrink.recording.recording import STOPPED, Recording
from jaxshrink.recording.stored_evidence import how_it_was_stopped, what_is_lacking
from jaxshrink.recording.storing import MANIFEST, parts_of
from jaxshrink.text import printable

NO_FAILURE = "The program did not fail. If it gave a NaN or wrong numbers, record it with --nan or --compare."


def outcome(folder: Path) -> tuple[str, int]:
    """What to tell whoever has just recorded, and the exit status."""
    with scratch_folder() as scratch:
        recording = open_one(folder / MANIFEST, scratch).recording
        if not recording.has_failure:
            return NO_FAILURE, 3
        command = f"jaxshrink {shlex.quote(str(folder))}"
        lines = [f"Recorded in {folder}: {_headline(recording)}"]
        if recording.failure and recording.failure.kind == STOPPED and not recording.shows_bad_numbers:
            lines.append(how_it_was_stopped(recording))
            command += " --hang-after 60"
        elif not recording.numbers:
            lines.append(f"No computation is at fault, and {what_is_lacking(recording)}.")
        if recording.numbers:
            lines += ["Reduce it, here or on another machine, with:", f"  {command}"]
        return printable("\n".join(lines)), 0 if recording.numbers else 4


@deeply()
def listing(path: Path) -> str:
    with scratch_folder() as scratch:
        lines = [line for stored in open_all(path, scratch) for line in _list(path, stored)]
    return printable("\n".join(lines))


def _headline(recording: Recording) -> str:
    if nan := recording.nan:
        return f"a NaN in call {nan.call}" + (f" of {nan.function}" if nan.function else "")
    if recording.shows_bad_numbers:
        return "a wrong result"
    return recording.failure.summary[:300] if recording.failure else "no failure"


def _list(path: Path, stored: Stored) -> Iterator[str]:
    """The last section has every string that no other has, so that nothing can be overlooked."""
    manifest, recording, folder = stored.manifest, stored.recording, stored.recording.folder
    plains = [recording.plain(file.stem) for file in sorted(folder.glob("*[0-9].json"))]
    parts = list(parts_of([*plains, *map(asdict, recording.journal), manifest.failure]))
    tables = [part for part in parts if isinstance(part, dict)]
    frames = {tuple(f) for plain in plains for origin in plain.get("origins", []) for f in origin[:2] if f}
    operations = {table["primitive"] for table in tables if "primitive" in table}
    scalars = [decode_value(table) for table in tables if table.keys() == {"scalar"}]
    arrays = [np.load(file, mmap_mode="r") for file in sorted(folder.glob("*.npy"))]
    settings = {f"{k}={v}" for p in plains for key in ("config", "flags") for k, v in p.get(key, {}).items()}
    message = recording.failure.message if recording.failure else ""
    told = {message, *operations, *(part for frame in frames for part in frame)}
    texts = {part for part in parts if isinstance(part, str)}
    texts |= {name for table in tables for name in table.get("fields", ())}
    packages = map("==".join, manifest.packages.items())
    size = sum(file.stat().st_size for file in folder.iterdir())
    sections = {
        "Failure": [_headline(recording)],
        "Its whole message": [json.dumps(message)] if message else [],
        "Environment": [f"Python {manifest.python}", manifest.system, *packages],
        "Settings": sorted(settings),
        "Operations, with their shapes and dtypes": sorted(operations),
        "Places in the code": [f"{file}:{line} in {function}" for file, line, function in sorted(frames)],
        "Arrays": [f"{array.dtype}{list(array.shape)}" for array in arrays],
        "Numbers other than 0, 1 and -1": sorted({repr(vars(v)["scalar"]) for v in scalars if is_real(v)}),
        "All other text": sorted(text for text in texts - told if text and not text.endswith(".npy")),
    }
    yield f"{path / stored.place}: {'a private' if manifest.private else 'a'} recording of {size:,} bytes"
    for title, items in sections.items():
        yield f"  {title}: {', '.join(items) or 'none'}"
