"""Turn the paths of a batch into items, each holding all that it needs to run on any machine."""

import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import tomli

from jaxshrink.errors import UsageError
from jaxshrink.recording.inputs import load
from jaxshrink.triage.bundle import files_under, whole_folder, with_neighbours
from jaxshrink.triage.job import ItemResult
from jaxshrink.triage.launcher import Files
from jaxshrink.triage.reports import Report, read_reports

PROGRAMS = (".py", ".ipynb")
REPORTS = (".md", ".markdown", ".txt", ".json")
_NO_ITEM = re.compile(r"(?i)readme|license|requirements.*|constraints|__init__|conftest|setup")


@dataclass(frozen=True)
class Item:
    name: str
    source: str  # the path that it came from
    report: Report | None = None
    files: Files = field(default_factory=dict)  # the script first
    requirements: tuple[str, ...] = ()  # that a notebook installs
    options: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    libraries: tuple[Files, ...] = ()
    problem: str = ""  # why it cannot even be read
    earlier: ItemResult | None = None  # if it is finished, and only a newer release is left to try


def find_items(
    paths: Sequence[Path], out: Path, *, trusted: bool = True, owners: Mapping[str, str] = {}
) -> list[Item]:
    """`owners` has the address of the issue to which a name belongs already."""
    items: dict[str, Item] = {}
    seen = set()
    for path in paths:
        if not path.exists():
            raise UsageError(f"{path} does not exist.")
        for item in _in_folder(path, out, trusted) if path.is_dir() else _in_file(path, trusted):
            if (identity := (Path(item.source).resolve(), item.name, item.report)) not in seen:
                seen.add(identity)
                name = _unused_name(item, items, owners)
                items[name.lower()] = dataclasses.replace(item, name=name)
    if not items:
        raise UsageError(f"No script, notebook, case or report is in {', '.join(map(str, paths))}.")
    return list(items.values())


def _unused_name(item: Item, taken: dict[str, Item], owners: Mapping[str, str]) -> str:
    """A name that is safe for a folder, also where the file system ignores case."""
    base = name = re.sub(r"[^\w.-]+", "-", item.name).strip(".-")[:60] or "item"
    url = item.report.url if item.report else ""
    number = 1
    while name.lower() in taken or owners.get(name.lower(), url) != url:
        number += 1
        name = f"{base}-{number}"
    return name


def _in_folder(folder: Path, out: Path, trusted: bool) -> list[Item]:
    files = [path for path in files_under(folder) if path.is_file() and (trusted or not path.is_symlink())]
    files = [p for p in files if not any(name[0] == "_" for name in p.parent.relative_to(folder).parts)]
    if not folder.resolve().is_relative_to(out.resolve()):
        files = [path for path in files if not path.resolve().is_relative_to(out.resolve())]
    cases = [path.parent for path in files if path.name == "case.toml"]
    items, owned = [], [out.resolve() / name for name in ("items", "results.json")]
    for case in cases:
        item, libraries = _case(case, trusted)
        items.append(item)
        owned += [case.resolve(), *libraries]
    for path in files:
        wanted = path.suffix.lower() in PROGRAMS + REPORTS and not _NO_ITEM.fullmatch(path.stem)
        if wanted and not any(path.resolve().is_relative_to(owner) for owner in owned):
            items += _in_file(path, trusted)
    needed = {Path(item.source).parent / name for item in items for name in _parts(item)}
    return [item for item in items if Path(item.source) not in needed or _is_main(item)]


def _parts(item: Item) -> list[str]:
    """A script's modules and data, which are no items. A report that only fits its `*.txt` still is one."""
    code = b"".join(text for name, text in item.files.items() if name.endswith(".py"))
    return [n for n in list(item.files)[1:] if "/" in n or n.endswith(".py") or n.encode() in code]


def _is_main(item: Item) -> bool:
    """Whether a file that another one needs says that it is a program too."""
    script = next(iter(item.files.values()), b"")
    return bool(re.search(rb"^if __name__ ==|^# /// script", script, re.MULTILINE))


def _in_file(path: Path, trusted: bool) -> Iterator[Item]:
    try:
        if path.suffix.lower() in PROGRAMS:
            yield _program(path.stem, path, trusted)
        else:
            yield from (Item(report.name, str(path), report) for report in read_reports(path))
    except (UsageError, OSError) as error:
        yield Item(path.stem, str(path), problem=str(error))


def _program(name: str, path: Path, trusted: bool) -> Item:
    script = load(path)
    # It travels as UTF-8, whatever its coding line said.
    text = re.sub(r"\A((?:.*\n)?[ \t]*#.*?coding[:=][ \t]*)[-\w.]+", r"\1utf-8", script.text)
    files = with_neighbours(path, text, follow_links=trusted)
    return Item(name, str(path), files=files, requirements=script.requirements)


def _case(folder: Path, trusted: bool) -> tuple[Item, list[Path]]:
    """A case, and the folders on its PYTHONPATH. A stranger's case sets no variables and no options."""
    name, paths = folder.resolve().name, []
    try:
        settings = tomli.loads((folder / "case.toml").read_text(encoding="utf-8-sig"))
        options, env = settings.get("options", []), settings.get("env", {})
        if not (isinstance(options, list) and isinstance(env, dict)):
            raise ValueError("`options` must be a list and `env` a table")
        env = {variable: str(value) for variable, value in env.items()}
        paths = [(folder / part).resolve() for part in env.pop("PYTHONPATH", "").split(":") if part]
        if not trusted and (folder / "failing.py").is_symlink():
            raise ValueError("failing.py is a link")
        item = _program(name, folder / "failing.py", trusted)
        if trusted:
            if absent := [path for path in paths if not path.is_dir()]:
                raise ValueError(f"{absent[0]} on its PYTHONPATH does not exist")
            libraries = tuple(map(whole_folder, paths))
            item = dataclasses.replace(item, options=tuple(map(str, options)), env=env, libraries=libraries)
    except ValueError as error:
        item = Item(name, str(folder), problem=f"{folder / 'case.toml'}: {error}")
    except (UsageError, OSError) as error:
        item = Item(name, str(folder), problem=str(error))
    return item, paths
