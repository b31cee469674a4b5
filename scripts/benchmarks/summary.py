"""Markdown tables and a plot of the measurements."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import median
from typing import Any

Rows = dict[str, dict[str, dict[str, Any]]]


def tables(rows: Rows) -> str:
    corpus = {name: row for name, row in rows["corpus"].items() if row["after"]}
    parts = [f"No repro: {name}" for name in rows["corpus"].keys() - corpus.keys()]
    if corpus:
        heads = ["Case", "Plain run, s", "jaxshrink, s", "Checks", "Equations", "Largest array", "Tokens"]
        parts.append(_table(heads, (_case(name, row) for name, row in corpus.items())))
        graph = [row for row in corpus.values() if row["route"] == "graph"]
        medians = {
            "time / one plain run": median(row["seconds"] / row["plain"] for row in corpus.values()),
            "seconds": median(row["seconds"] for row in corpus.values()),
            "checks, graph route": median([row["checks"] for row in graph] or [0]),
            "tokens / smallest": median(
                r["after"]["tokens"] / r["smallest"]["tokens"] for r in corpus.values()
            ),
        }
        parts.append(_table(["Median", "Value"], ([name, f"{value:.3g}"] for name, value in medians.items())))
    if both := sorted(rows["shrink-ray"].keys() & corpus.keys()):
        heads = [
            "Case",
            "Shrink Ray, s",
            "Its checks",
            "Its tokens",
            "jaxshrink's tokens",
            "Below it after, s",
        ]
        parts.append(_table(heads, (_race(name, rows["shrink-ray"][name], corpus[name]) for name in both)))
    if scale := rows["scale"]:
        heads = ["Program", *next(iter(scale.values()))]
        parts.append(
            _table(heads, ([name, *(f"{v:,}" for v in row.values())] for name, row in scale.items()))
        )
    return "\n\n".join(parts)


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


def _race(name: str, theirs: dict[str, Any], ours: dict[str, Any]) -> list[Any]:
    below = next((seconds for seconds, tokens in ours["trace"][1:] if tokens < theirs["tokens"]), "never")
    return [name, theirs["seconds"], theirs["checks"], theirs["tokens"], ours["after"]["tokens"], below]


def _table(heads: Sequence[str], lines: Iterable[Sequence[Any]]) -> str:
    rule = ["---", *["--:"] * (len(heads) - 1)]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in [heads, rule, *lines])


def plot(rows: Rows, path: Path) -> None:
    """The size of the file that a user would have if they stopped each tool at that moment."""
    from matplotlib import pyplot

    names = sorted(rows["shrink-ray"].keys() & rows["corpus"].keys())
    if not names:
        return
    pyplot.rcParams["svg.fonttype"] = "none"
    columns = math.ceil(math.sqrt(len(names)))
    lines = math.ceil(len(names) / columns)
    figure, grid = pyplot.subplots(lines, columns, figsize=(3.3 * columns, 2.8 * lines), squeeze=False)
    for axes, name in zip(grid.flat, names):
        for part, label in (("corpus", "jaxshrink"), ("shrink-ray", "Shrink Ray")):
            trace = rows[part][name]["trace"]
            seconds, tokens = zip(*trace, (rows["shrink-ray"][name]["seconds"], trace[-1][1]))
            axes.step(seconds, tokens, where="post", label=label)
        axes.axhline(
            rows["corpus"][name]["smallest"]["tokens"], color="grey", linestyle=":", label="smallest.py"
        )
        axes.set(title=name, xlabel="seconds", ylabel="Python tokens", ylim=(0, None))
    for unused in grid.flat[len(names) :]:
        unused.remove()
    grid.flat[0].legend()
    figure.tight_layout()
    figure.savefig(path, metadata={"Date": None, "Creator": None})
