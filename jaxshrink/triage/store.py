"""A batch's output folder: one folder for each item, results.json and index.html."""

import hashlib
import json
import shutil
from pathlib import Path
from typing import Any

from jaxshrink.errors import UsageError
from jaxshrink.triage.duplicates import find_duplicates
from jaxshrink.triage.items import Item
from jaxshrink.triage.job import Finding, Settings
from jaxshrink.triage.launcher import write_files
from jaxshrink.triage.newest import can_be_closed
from jaxshrink.triage.page import render

FORMAT = 1
Entry = dict[str, Any]
# At their defaults these are left out of a digest, so that folders written before they existed still resume.
_LATER_SETTINGS = ("disk", "try_newest", "install_from")
_OWN_KEYS = ("name", "status", "reason", "source", "title", "url", "state", "notes", "files")


def digest(item: Item, settings: Settings) -> str:
    """What a finished item's result depends on."""
    chosen = vars(settings) | {"allowed": sorted(settings.allowed)}
    del chosen["newest"]  # another release is tried on the finished item
    for name in _LATER_SETTINGS:
        if chosen[name] == getattr(Settings, name):
            del chosen[name]
    content = vars(item) | {"source": ""}
    del content["earlier"]
    return hashlib.sha256(repr((content, chosen)).encode()).hexdigest()


class Store:
    def __init__(self, out: Path) -> None:
        self.out = out
        marker = out / "items" / ".jaxshrink"
        if not marker.exists() and any(
            (out / name).exists() for name in ("items", "index.html", "results.json")
        ):
            raise UsageError(f"{out} holds files that a batch would overwrite. Pass another folder to --out.")
        try:
            marker.parent.mkdir(parents=True, exist_ok=True)
            marker.touch()
        except OSError as error:
            raise UsageError(f"Cannot write to {out}: {error.strerror}.") from None

    def finished(self, name: str, digest: str) -> Entry | None:
        try:
            saved = json.loads((self.out / "items" / name / "item.json").read_bytes())
            return saved["item"] if (saved["format"], saved["digest"]) == (FORMAT, digest) else None
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def finding(self, entry: Entry) -> Finding | None:
        """A finished item as it was saved, unless one of its files is gone."""
        try:
            files = {
                name: (self.out / "items" / entry["name"] / name).read_bytes() for name in entry["files"]
            }
        except OSError:
            return None
        facts = {key: value for key, value in entry.items() if key not in _OWN_KEYS}
        return Finding(entry["status"], entry["reason"], notes=entry["notes"], facts=facts, files=files)

    def save(self, item: Item, finding: Finding, digest: str) -> Entry:
        entry = {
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
        folder = self.out / "items" / item.name
        shutil.rmtree(folder, ignore_errors=True)
        write_files(folder, finding.files)
        if finding.final and finding.status != "error":  # written last, so it vouches for the rest
            _replace(folder / "item.json", json.dumps({"format": FORMAT, "digest": digest, "item": entry}))
        return entry

    def publish(self, entries: list[Entry]) -> dict[str, Any]:
        repros = {entry["name"]: self._text(entry["name"], "repro.py") for entry in entries}
        results = {"format": FORMAT, "items": entries, "duplicates": find_duplicates(entries, repros)}
        results["can_be_closed"] = [entry["name"] for entry in entries if can_be_closed(entry)]
        _replace(self.out / "results.json", json.dumps(results, indent=2) + "\n")
        _replace(self.out / "index.html", render(results, self._text))
        return results

    def _text(self, name: str, file: str) -> str:
        path = self.out / "items" / name / file
        return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""


def _replace(path: Path, text: str) -> None:
    """Write all or nothing."""
    partial = path.with_name(f".{path.name}.partial")
    partial.write_text(text, encoding="utf-8", errors="replace")
    partial.replace(path)
