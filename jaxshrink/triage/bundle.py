"""A script with the files beside it that it may need, as bytes that can travel to another machine."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from jaxshrink.errors import UsageError
from jaxshrink.triage.launcher import Files

LARGEST = 200_000_000
# Files of these kinds are programs or reports themselves, unless a script names one in full.
_NEVER_BY_SUFFIX = ("", ".py", ".ipynb", ".md")


def with_neighbours(path: Path, code: str, *, follow_links: bool = True) -> Files:
    """`code` under the script's name, and each neighbour that it, or a module of its, mentions."""
    name = path.with_suffix(".py").name
    files = {name: code.encode()}
    left = [entry for entry in sorted(path.parent.iterdir()) if entry.name not in (path.name, name)]
    while wanted := [entry for entry in left if _mentions(code, entry)]:
        left = [entry for entry in left if entry not in wanted]
        found = _read(path.parent, wanted, follow_links)
        files |= found
        code = "\n".join(text.decode(errors="replace") for key, text in found.items() if key.endswith(".py"))
    return files


def whole_folder(folder: Path) -> Files:
    return _read(folder, [folder], follow_links=True)


def files_under(folder: Path) -> Iterator[Path]:
    """In order, and without hidden files, caches, environments and jaxshrink's own outputs."""
    for parent, folders, names in os.walk(folder):
        outputs = {"results.json", "index.html"} <= set(names) or {"result.json", "repro.py"} <= set(names)
        if "pyvenv.cfg" in names or (outputs and Path(parent) != folder):
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__pycache__")))
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))


def _mentions(code: str, entry: Path) -> bool:
    if entry.name.startswith("."):
        return False
    name = re.escape(entry.name)
    patterns = [rf"[\"'/]{name}[\"'/]"]
    if entry.suffix == ".py" or entry.is_dir():
        importing = r"(?:from +|import +(?:[^#\n]*, *)?)"
        patterns.append(rf"(?:^|[;:])[ \t]*{importing}{re.escape(entry.stem)}\b")
    if entry.suffix not in _NEVER_BY_SUFFIX:  # a name that is put together: "*.npy", f"{step}.npy"
        patterns.append(rf"[*}}\"']{re.escape(entry.suffix)}[\"']")
    return re.search("|".join(patterns), code, re.MULTILINE) is not None


def _read(root: Path, entries: list[Path], follow_links: bool) -> Files:
    entries = [entry for entry in entries if follow_links or not entry.is_symlink()]
    paths = [path for entry in entries for path in (files_under(entry) if entry.is_dir() else [entry])]
    paths = [path for path in paths if path.is_file() and (follow_links or not path.is_symlink())]
    if sum(path.stat().st_size for path in paths) > LARGEST:
        raise UsageError(f"The files needed from {root} are larger than {LARGEST // 10**6} MB together.")
    return {str(path.relative_to(root)): path.read_bytes() for path in paths}
