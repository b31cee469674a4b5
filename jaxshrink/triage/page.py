"""index.html: one file, with no script. Everything that an item says goes through `escape`."""

from collections import Counter
from collections.abc import Callable, Mapping
from html import escape
from typing import Any, get_args

from jaxshrink.triage.job import Status

LONGEST_SHOWN = 20_000
_FILES = {"repro.py": "Repro", "recovered.py": "Code found in the report", "reply.md": "Reply to post"}
_STYLE = """
:root { color-scheme: light dark; --line: #8884; --quiet: #8881 }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
input { position: absolute; opacity: 0 }
label { display: inline-block; margin: 0 .3rem .4rem 0; padding: .2rem .8rem; cursor: pointer;
  border: 1px solid var(--line); border-radius: 1rem }
input:checked + label { background: CanvasText; color: Canvas }
input:focus-visible + label { outline: 2px solid Highlight; outline-offset: 2px }
article { border-top: 1px solid var(--line); margin-top: 1rem; overflow-wrap: anywhere }
h2 { font-size: 1.1rem; margin: .8rem 0 .3rem }
p, ul { margin: .3rem 0 }
pre { background: var(--quiet); padding: .8rem; margin: .3rem 0; overflow-x: auto; font-size: 13px }
summary { cursor: pointer }
.status { font-size: .8rem; padding: .1rem .6rem; border-radius: 1rem; background: #8883 }
.reduced .status { background: #2a54 }
.needs-hardware .status, .needs-repro .status { background: #e904 }
.cannot-run .status, .error .status { background: #e334 }
"""


def sizes(entry: Mapping[str, Any]) -> str:
    """Before and after, in each measure that both have."""
    before, after = entry.get("before") or {}, entry.get("after") or {}
    return "; ".join(f"{before[key]:,} → {after[key]:,} {key}" for key in after if before.get(key))


def render(results: Mapping[str, Any], read: Callable[[str, str], str]) -> str:
    """`read` gives the text of an item's file."""
    counts = Counter(entry["status"] for entry in results["items"])
    statuses = [status for status in get_args(Status) if counts[status]]
    filters = "".join(
        f'<input type="radio" name="status" id="show-{name}"{" checked" if name == "all" else ""}>'
        f'<label for="show-{name}">{name} ({counts[name] or counts.total()})</label>\n'
        for name in ["all", *statuses]
    )
    hiding = "".join(f"#show-{s}:checked ~ main article:not(.{s}) {{ display: none }}\n" for s in statuses)
    groups = {name: group for group in results["duplicates"] for name in group}
    articles = "".join(_article(entry, groups.get(entry["name"], []), read) for entry in results["items"])
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width">
<title>jaxshrink batch</title>
<style>{_STYLE}{hiding}</style>
<h1>jaxshrink batch</h1>
{filters}<main>
{articles}</main>
</html>
"""


def _article(entry: Mapping[str, Any], group: list[str], read: Callable[[str, str], str]) -> str:
    name, status = escape(entry["name"]), escape(entry["status"])
    title = escape(entry["title"] or entry["url"])
    if entry["url"].startswith("https://"):
        title = f'<a href="{escape(entry["url"])}" rel="noreferrer">{title}</a>'
    twins = [
        f'<a href="#item-{escape(other)}">{escape(other)}</a>' for other in group if other != entry["name"]
    ]
    reported = (entry.get("reported") or {}).get("error")
    lines = [
        title,
        escape(entry["reason"]),
        reported and status != "reduced" and f"<b>Reported:</b> {escape(reported)}",
        sizes(entry) and f"<b>Size:</b> {escape(sizes(entry))}",
        entry.get("versions") and f"<b>Releases:</b> {escape(entry['versions']['summary'])}",
        twins and f"<b>Likely duplicate of:</b> {', '.join(twins)}",
    ]
    parts = [
        f'<h2>{name} <span class="status">{status}</span></h2>',
        *(f"<p>{line}</p>" for line in lines if line),
    ]
    if entry["notes"]:
        parts.append("<ul>" + "".join(f"<li>{escape(note)}</li>" for note in entry["notes"]) + "</ul>")
    for file, caption in _FILES.items():
        if text := read(entry["name"], file):
            opened = " open" if file == "repro.py" else ""
            shown = escape(text[:LONGEST_SHOWN] + "\n…" if len(text) > LONGEST_SHOWN else text)
            parts.append(f"<details{opened}><summary>{caption}</summary><pre>{shown}</pre></details>")
    return f'<article id="item-{name}" class="{status}">\n' + "\n".join(parts) + "\n</article>\n"
