"""The files that hold reports: Markdown, a page saved as text, and GitHub's JSON."""

import json
import re
from dataclasses import dataclass, field
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from jaxshrink.errors import UsageError

LARGEST_FILE = 200_000_000
# GitHub allows 65,536 characters in a post; a saved page is many posts.
LONGEST_POST = 2_000_000
_AS_TYPED = str.maketrans({"\u00a0": " ", "\u200b": None, "\ufeff": None, "\0": None})


@dataclass(frozen=True)
class Report:
    name: str
    title: str
    url: str
    posts: tuple[str, ...]  # the description, then each comment
    # Not in the repr, from which a batch tells whether a finished item has changed.
    opened: datetime | None = field(default=None, repr=False)
    state: str = field(default="", repr=False)  # "open" or "closed", if known


def read_reports(path: Path) -> list[Report]:
    if path.stat().st_size > LARGEST_FILE:
        raise UsageError(f"{path} is larger than {LARGEST_FILE // 10**6} MB.")
    if path.suffix.lower() != ".json":
        text = _clean(path.read_text(encoding="utf-8-sig", errors="replace"))
        heading = re.match(r"\s*# (.+)", text) if path.suffix.lower() != ".txt" else None
        return [Report(path.stem, heading[1] if heading else "", "", (text,))]
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid JSON: {error}.") from None
    if isinstance(content, dict) and isinstance(content.get("issue"), dict):  # a workflow's event
        content = content["issue"]
    issues = content if isinstance(content, list) else [content]
    if not all(isinstance(issue, dict) and "body" in issue for issue in issues):
        raise UsageError(f"{path} is not what `gh issue list --json number,title,body,comments,url` prints.")
    return [_from_issue(issue, path.stem) for issue in issues]


def _from_issue(issue: dict[str, Any], stem: str) -> Report:
    comments = issue.get("comments")
    posts = [issue, *(comments if isinstance(comments, list) else [])]
    return Report(
        f"issue-{issue['number']}" if "number" in issue else stem,
        _clean(issue.get("title")),
        _clean(issue.get("html_url") or issue.get("url")),
        tuple(_clean(post.get("body")) for post in posts if isinstance(post, dict)),
        _time(issue.get("createdAt") or issue.get("created_at")),
        _clean(issue.get("state")).lower(),
    )


def _time(text: object) -> datetime | None:
    try:
        time = datetime.fromisoformat(str(text).replace("Z", "+00:00"))
    except ValueError:
        return None
    return time if time.tzinfo else time.replace(tzinfo=timezone.utc)


def _clean(text: object) -> str:
    """Without what browsers and terminals add to pasted text."""
    text = re.sub(r"\x1b\[[\d;]*m|[\ud800-\udfff]", "", str(text or "")[:LONGEST_POST])
    return re.sub(r"\r\n?", "\n", text).translate(_AS_TYPED)
