"""Open a stored recording. It may be damaged, or come from anyone, so a copy of it is checked first."""

import contextlib
import hashlib
import json
import os
import re
import shutil
import stat
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any, get_args

from packaging.version import Version

from jaxshrink.errors import UsageError
from jaxshrink.execute.failure import Failure, Phase
from jaxshrink.execute.machines import Step
from jaxshrink.execute.processes import Ending
from jaxshrink.execute.session.start import deeply
from jaxshrink.recording.blame import at_fault
from jaxshrink.recording.recording import Recording, Unreadable, Verdict
from jaxshrink.recording.storing import DATA, FORMAT, MANIFEST, OF_A_CHILD, Manifest, checksum, finish
from jaxshrink.report import Environment

DEEPEST = 3  # folders above a recording's files, as in a zip of the folder that pytest fills
_TYPES = {"str": str, "int": int, "float": int | float, "bool": bool, "list": list, "dict": dict}
# Whatever reading data of the wrong form may raise.
_DAMAGE = (
    *(ArithmeticError, AssertionError, AttributeError, EOFError, FileNotFoundError, LookupError, MemoryError),
    *(RuntimeError, SyntaxError, TypeError, ValueError, zipfile.BadZipFile, zlib.error),
)


@dataclass(frozen=True)
class Stored:
    manifest: Manifest
    recording: Recording
    place: str  # within what was opened
    others: tuple[str, ...] = ()  # the places of the other recordings there

    @property
    def digest(self) -> str:
        return hashlib.sha256((self.recording.folder / MANIFEST).read_bytes()).hexdigest()


def is_a_recording(path: Path) -> bool:
    """Or something that is meant to be one."""
    return path.is_dir() or path.suffix.lower() == ".zip" or path.name == MANIFEST


@contextlib.contextmanager
def explaining_damage(name: object) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        cause = str(error) if type(error) is ValueError else f"{type(error).__name__}: {error}"
        if isinstance(error, FileNotFoundError):
            cause = f"{Path(error.filename).name} is missing"
        raise UsageError(
            f"The recording {name} is damaged ({ascii(cause)[1:-1][:200]}).\nCopy it again, or record again."
        ) from None


@deeply()
def open_all(path: Path, scratch: Path) -> list[Stored]:
    """Each recording in a folder or a zip, as a finished one in `scratch`."""
    if not path.exists():
        raise UsageError(f"{path} does not exist.")
    with explaining_damage(path):
        _copy(path, scratch)
        folders = sorted(manifest.parent for manifest in scratch.rglob(MANIFEST))
        if not folders:
            raise UsageError(
                f"{path} holds no {MANIFEST}. Pass the script that fails, or what `jaxshrink record` wrote."
            )
        return [_open(path, folder, str(folder.relative_to(scratch))) for folder in folders]


def open_one(path: Path, scratch: Path) -> Stored:
    """Of several, the last run's. Of the processes of that run, the one in which the failure began."""
    found = open_all(path, scratch)
    last = max(stored.manifest.started for stored in found)
    run = [s for s in found if s.manifest.started + s.manifest.seconds >= last]
    chosen = min(run, key=lambda stored: (not stored.recording.has_failure, stored.manifest.precedence))
    return replace(chosen, others=tuple(stored.place for stored in found if stored is not chosen))


def _copy(path: Path, scratch: Path) -> None:
    """Only plain files with our own names, so nothing is read from elsewhere, or written there."""
    with contextlib.ExitStack() as stack:
        members: dict[str, tuple[int, Callable[[], IO[Any]]]] = {}
        if path.is_dir() or path.name == MANIFEST:
            for place, file in _files_in(path):
                if _is_ours(place.parts) and stat.S_ISREG((found := file.lstat()).st_mode):
                    members[str(place)] = found.st_size, partial(file.open, "rb")
        else:
            archive = stack.enter_context(zipfile.ZipFile(path))
            for member in archive.infolist():
                name = member.filename.replace("\\", "/")
                if _is_ours(PurePosixPath(name).parts) and not member.is_dir():
                    members[name] = member.file_size, partial(archive.open, member)
        homes = {PurePosixPath(name).parent for name in members if PurePosixPath(name).name == MANIFEST}
        members = {name: member for name, member in members.items() if _home(name) in homes}
        if (size := sum(size for size, _ in members.values())) > shutil.disk_usage(scratch).free / 2:
            raise UsageError(f"{path} holds {size / 1e9:,.1f} GB, too much for {scratch.parent}. Set TMPDIR.")
        for name, (_, read) in members.items():
            (scratch / name).parent.mkdir(parents=True, exist_ok=True)
            with read() as source, (scratch / name).open("wb") as copy:
                shutil.copyfileobj(source, copy)


def _files_in(path: Path) -> Iterator[tuple[Path, Path]]:
    """A manifest stands for its own recording, without any others in its folder."""
    top = path if path.is_dir() else path.parent
    for folder, inner, names in os.walk(top):
        place = Path(folder).relative_to(top)
        goes_deeper = path.is_dir() and len(place.parts) < DEEPEST
        inner[:] = [name for name in inner if goes_deeper or OF_A_CHILD.fullmatch(name)]
        yield from ((place / name, top / place / name) for name in names)


def _is_ours(parts: tuple[str, ...]) -> bool:
    is_inside = 0 < len(parts) <= DEEPEST + 2 and not {"/", "//", "..", "__MACOSX"} & {*parts}
    return is_inside and (parts[-1] == MANIFEST or DATA.fullmatch(parts[-1]) is not None)


def _home(name: str) -> PurePosixPath:
    folder = PurePosixPath(name).parent
    return folder.parent if OF_A_CHILD.fullmatch(folder.name) else folder


def _open(path: Path, folder: Path, place: str) -> Stored:
    manifest = _manifest(path, folder)
    environment = Environment("python", manifest.python, manifest.system, manifest.packages)
    if manifest.files is None:  # its recorder was killed, or is still running
        parent = Recording.read(folder, Ending(0, "", manifest.seconds), environment, seen_to_end=False)
        seconds = max(parent.step.started - manifest.started, 0) if parent.step else 0
        guilty = replace(at_fault(parent), ending=Ending(0, "", seconds))
        manifest = finish(guilty, replace(manifest, private=False), folder)
    for name, expected in (manifest.files or {}).items():
        if not DATA.fullmatch(name) or checksum(folder / name) != expected:
            raise ValueError(f"{name} is not as it was written")
    failure = None if manifest.failure is None else _typed(Failure, manifest.failure)
    step = None if manifest.step is None else _typed(Step, manifest.step)
    if any(part and part.phase not in get_args(Phase) for part in (failure, step)):
        raise ValueError("its failure has no known phase")
    ending, stated = Ending(0, "", min(manifest.seconds, 1e6)), Verdict(failure, step)
    recording = replace(Recording.read(folder, ending, environment), stated=stated)
    for event in recording.journal:
        _typed(type(event), vars(event))
    # Finishing it again leaves out whatever we would not have written.
    finished = finish(recording, replace(manifest, private=False), folder)
    recording = replace(Recording.read(folder, ending, environment), stated=stated)
    for number in recording.numbers:
        with contextlib.suppress(Unreadable):
            recording.program(number)
    return Stored(replace(finished, private=manifest.private), recording, place)


def _manifest(path: Path, folder: Path) -> Manifest:
    plain = json.loads((folder / MANIFEST).read_bytes())
    if plain["format"] > FORMAT:
        raise UsageError(f"{path} was written by a newer jaxshrink (format {plain['format']:g}). Upgrade it.")
    manifest: Manifest = _typed(Manifest, plain)
    for name, version in {**manifest.packages, "python": manifest.python or "3"}.items():
        if not re.fullmatch(r"[\w.-]+", name) or version.split() != [version]:
            raise ValueError(f"{name} is no package")
        Version(version.rstrip("+"))
    return replace(manifest, precedence=list(map(float, manifest.precedence)))


def _typed(kind: Any, plain: dict[str, Any]) -> Any:
    """A dataclass from those of its fields that this release knows, if they have the right types."""
    known = {field.name: field.type for field in fields(kind) if field.name in plain}
    for name, annotation in known.items():
        written = annotation.__name__ if isinstance(annotation, type) else str(annotation)
        expected: Any = _TYPES.get(re.split(r"\W", written)[0], object)
        if not (isinstance(plain[name], expected) or (plain[name] is None and "None" in written)):
            raise ValueError(f"{name} is no {written}")
    return kind(**{name: plain[name] for name in known})
