"""Markdown tables of the measurements."""

from collections.abc import Iterable, Sequence
from statistics import median
from typing import Any

Rows = dict[str, dict[str, dict[str, Any]]]


# What the names in a result's `stats` belong to. All others are passes of the search.
STAGES = {
    "Running the program": ("observe",),
    "Finding a start": ("find_a_start", "find_controls", "try_the_installation"),
    "Confirming": ("confirm",),
}


def tables(rows: Rows) -> str:
    corpus = {name: row for name, row in rows["corpus"].items() if row["after"]}
    parts = [f"No repro: {name}" for name in rows["corpus"].keys() - corpus.keys()]
    if corpus:
        heads = ["Case", "Plain run, s", "jaxshrink, s", "Checks", "Equations", "Largest array", "Tokens"]
        cases = _table(heads, (_case(name, row) for name, row in corpus.items()))
        parts += [_medians(list(corpus.values())), cases, _profile(corpus)]
    if defaults := list(map(_runs, rows.get("defaults", {}).values())):
        line = [len(defaults), f"{median(defaults):.1f}", f"{max(defaults):.1f}"]
        parts.append(_table(["Cases with default options", "Median, in plain runs", "Most"], [line]))
    if rows["shrink-ray"]:
        parts.append(_rival(list(rows["shrink-ray"].values())))
    if scale := rows["scale"]:
        heads = ["Program", *next(iter(scale.values()))]
        parts.append(
            _table(heads, ([name, *(f"{v:,}" for v in row.values())] for name, row in scale.items()))
        )
    return "\n\n".join(parts)


def _medians(rows: list[dict[str, Any]]) -> str:
    medians = {
        "time / one plain run": median(map(_runs, rows)),
        "seconds": median(row["seconds"] for row in rows),
        "checks": median(row["checks"] for row in rows),
        "tokens / smallest": median(row["after"]["tokens"] / row["smallest"]["tokens"] for row in rows),
    }
    return _table(["Median", "Value"], ([name, f"{value:.3g}"] for name, value in medians.items()))


def _profile(corpus: dict[str, dict[str, Any]]) -> str:
    """Where the time goes, in plain runs: the medians, and the slowest cases that are no hang."""
    ending = {name: row for name, row in corpus.items() if row["kind"] != "hang"}
    lines = {"median": [median(column) for column in zip(*map(_stages, corpus.values()))]}
    for name in sorted(ending, key=lambda name: -_runs(ending[name]))[:4]:
        lines[name] = _stages(ending[name])
    heads = ["Plain runs", *STAGES, "Searching", "Starting and ending", "All"]
    return _table(heads, ([name, *(f"{runs:.1f}" for runs in line)] for name, line in lines.items()))


def _stages(row: dict[str, Any]) -> list[float]:
    seconds = {name: stats["seconds"] for name, stats in row["stats"].items()}
    named = [sum(seconds.get(name, 0) for name in names) for names in STAGES.values()]
    booked = sum(seconds.values())
    parts = [*named, booked - sum(named), row["seconds"] - booked, row["seconds"]]
    return [part / row["plain"] for part in parts]


def _runs(row: dict[str, Any]) -> float:
    return row["seconds"] / row["plain"]


def _case(name: str, row: dict[str, Any]) -> list[Any]:
    def change(unit: str) -> str:
        if unit != "tokens" and row["route"] != "graph":
            return ""
        smallest = f" ({row['smallest'][unit]:,})" if unit in row["smallest"] else ""
        return f"{row['before'][unit]:,} → {row['after'][unit]:,}{smallest}"

    return [
        name,
        row["plain"],
        row["seconds"],
        row["checks"],
        *map(change, ["equations", "elements", "tokens"]),
    ]


def _rival(rows: list[dict[str, Any]]) -> str:
    checks, removed = median(row["checks"] for row in rows), max(row["removed"] for row in rows)
    heads = ["Reducer", "Cases", "Finished", "Median checks", "Most tokens removed"]
    return _table(heads, [["Shrink Ray", len(rows), sum(row["finished"] for row in rows), checks, removed]])


def _table(heads: Sequence[str], lines: Iterable[Sequence[Any]]) -> str:
    rule = ["---", *["--:"] * (len(heads) - 1)]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in [heads, rule, *lines])
