"""A batch's output folder: one folder for each item, results.json and index.html."""

import hashlib
import json
import os
import shutil
from pathlib import Path
from typing import Any

from jaxshrink.errors import UsageError
from jaxshrink.triage.duplicates import find_duplicates
from jaxshrink.triage.items import Item
from jaxshrink.triage.job import ItemResult, Settings
from jaxshrink.triage.launcher import Files
from jaxshrink.triage.newest import can_be_closed
from jaxshrink.triage.page import render

FORMAT = 1
Entry = dict[str, Any]
# At their defaults these are left out of a digest, so that folders written before they existed still resume.
_LATER_SETTINGS = ("disk", "try_newest", "install_from")
_OWN_KEYS = ("name", "status", "reason", "source", "title", "url", "state", "notes", "files")
# While an item's folder is replaced, the earlier one has this before its name. No item's name starts so.
_SET_ASIDE = ".earlier-"


def digest(item: Item, settings: Settings) -> str:
    """What a finished item's result depends on."""
    chosen = vars(settings) | {"allowed": sorted(settings.allowed)}
    del chosen["newest"]  # another release is tried on the finished item
    del chosen["jobs"]
    for name in _LATER_SETTINGS:
        if chosen[name] == getattr(Settings, name):
            del chosen[name]
    content = vars(item) | {"source": ""}
    del content["earlier"]
    return hashlib.sha256(repr((content, chosen)).encode()).hexdigest()


def issues_in(out: Path) -> dict[str, str]:
    """The address of each finished issue in a batch's folder, by the item's name in lower case."""
    entries = [_saved(path.parent).get("item", {}) for path in out.glob("items/*/item.json")]
    return {entry["name"].lower(): entry["url"] for entry in entries if entry.get("url")}


class Store:
    def __init__(self, out: Path) -> None:
        self.out, self._items = out, out / "items"
        marker = self._items / ".jaxshrink"
        is_used = any((out / name).exists() for name in ("items", "index.html", "results.json"))
        if is_used and not marker.exists():
            raise UsageError(f"{out} holds files that a batch would overwrite. Pass another folder to --out.")
        try:
            marker.parent.mkdir(parents=True, exist_ok=True)
            marker.touch()
            for earlier in out.glob(f"items/{_SET_ASIDE}*"):  # a batch was killed while it saved this item
                folder = earlier.with_name(earlier.name.removeprefix(_SET_ASIDE))
                if not folder.exists():
                    earlier.rename(folder)
        except OSError as error:
            raise UsageError(f"Cannot write to {out}: {error.strerror}.") from None

    def finished(self, name: str, digest: str) -> Entry | None:
        saved = _saved(self._items / name)
        return saved.get("item") if (saved.get("format"), saved.get("digest")) == (FORMAT, digest) else None

    def finding(self, entry: Entry) -> ItemResult | None:
        """A finished item as it was saved, unless one of its files is gone."""
        try:
            files = {name: (self._items / entry["name"] / name).read_bytes() for name in entry["files"]}
        except OSError:
            return None
        facts = {key: value for key, value in entry.items() if key not in _OWN_KEYS}
        return ItemResult(entry["status"], entry["reason"], notes=entry["notes"], facts=facts, files=files)

    def save(self, item: Item, finding: ItemResult, digest: str) -> Entry:
        """A run that failed goes into a subfolder of a finished item, whose files stay as they are."""
        entry: Entry = {
            "name": item.name,
            "status": finding.status,
            "reason": finding.reason,
            "source": item.source,
            "title": item.report.title if item.report else "",
            "url": item.report.url if item.report else "",
            "state": item.report.state if item.report else "",
            "notes": finding.notes,
            "files": sorted(finding.files),
            **finding.facts,
        }
        folder = self._items / item.name
        files = dict(finding.files)
        if _would_lose_files(finding, folder):
            folder /= "failed"
            entry["files"] = [f"failed/{name}" for name in sorted(files)]
            entry["notes"] = [*finding.notes, "The item's folder still holds the files of an earlier run."]
        elif finding.settled:
            files["item.json"] = json.dumps({"format": FORMAT, "digest": digest, "item": entry}).encode()
        _replace_folder(folder, files)
        return entry

    def publish(self, entries: list[Entry]) -> dict[str, Any]:
        repros = {entry["name"]: self._text(entry, "repro.py") for entry in entries}
        results = {"format": FORMAT, "items": entries, "duplicates": find_duplicates(entries, repros)}
        results["can_be_closed"] = [entry["name"] for entry in entries if can_be_closed(entry)]
        _replace(self.out / "results.json", (json.dumps(results, indent=2) + "\n").encode())
        _replace(self.out / "index.html", render(results, self._text).encode(errors="replace"))
        return results

    def _text(self, entry: Entry, file: str) -> str:
        path = self._items / entry["name"] / file
        if file in entry["files"] and path.is_file():
            return path.read_text(encoding="utf-8", errors="replace")
        return ""


def _would_lose_files(finding: ItemResult, folder: Path) -> bool:
    """Whether this run failed, and an earlier one left a repro or a finished item in `folder`."""
    if finding.status == "reduced":
        return False
    if (folder / "repro.py").exists():
        return finding.status == "cannot-run" or not finding.settled
    return (folder / "item.json").exists() and not finding.settled


def _saved(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / "item.json").read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _replace(path: Path, content: bytes) -> None:
    """Write all or nothing."""
    partial = path.with_name(f".{path.name}.partial")
    with partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def _replace_folder(folder: Path, files: Files) -> None:
    """The earlier files are removed only when all the new ones are in place."""
    new, earlier = folder.with_name(f".new-{folder.name}"), folder.with_name(_SET_ASIDE + folder.name)
    for leftover in (new, earlier):
        shutil.rmtree(leftover, ignore_errors=True)
    new.mkdir()
    for name, content in files.items():
        _replace(new / name, content)
    if folder.exists():
        folder.rename(earlier)
    new.rename(folder)
    shutil.rmtree(earlier, ignore_errors=True)
