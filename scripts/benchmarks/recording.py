"""What `jaxshrink record` adds to a training loop, beside a plain run and JAX_DEBUG_NANS=1."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

LOOP = Path(__file__).with_name("training_loop.py")
MODELS = {"12 arrays": (2, 256, 512), "96 arrays": (16, 96, 256)}  # layers, width and batch
STEPS, ROUNDS = 600, 3
RECORD = [sys.executable, "-m", "jaxshrink", "record", "--python", sys.executable]
WAYS = {
    "plain": ([sys.executable, LOOP], {}),
    "record": ([*RECORD, LOOP, "--"], {}),
    "record --nan": ([*RECORD, "--nan", LOOP, "--"], {}),
    "JAX_DEBUG_NANS=1": ([sys.executable, LOOP], {"JAX_DEBUG_NANS": "1"}),
}
Row = dict[str, dict[str, float]]


def measure(names: Sequence[str] = ()) -> Iterator[tuple[str, Row]]:
    """The ways take turns, so that a busy spell of the machine hits them alike."""
    for name, sizes in MODELS.items():
        if not names or name in names:
            rounds = [{way: _run(way, sizes) for way in WAYS} for _ in range(ROUNDS)]
            yield name, {way: _median([one[way] for one in rounds]) for way in WAYS}


def table(rows: dict[str, Row]) -> str:
    """What Python's own thread adds is steady even on a busy machine. It leaves out XLA's threads."""
    heads = "State | Run | Wall time | CPU time, ms | Added | By Python's thread | Growth, MB"
    lines = [f"| {heads} |", "| --- | --- |" + " --: |" * 5]
    for name, row in rows.items():
        for way, cost in row.items():
            plain = row["plain"]
            added = [(cost[key] - plain[key]) / plain["cpu_ms"] for key in ("cpu_ms", "python_ms")]
            cells = [f"{cost['ms'] / plain['ms'] - 1:+.0%}", f"{cost['cpu_ms']:.1f}"]
            cells += [*(f"{share:+.0%}" for share in added), f"{cost['growth']:.1f}"]
            lines.append(f"| {name} | {way} | {' | '.join(cells)} |")
    return "\n".join(lines)


def _run(way: str, sizes: Sequence[int]) -> dict[str, float]:
    command, variables = WAYS[way]
    with tempfile.TemporaryDirectory() as folder:
        words = list(map(str, [*command, *sizes, STEPS]))
        done = subprocess.run(
            words, cwd=folder, env={**os.environ, **variables}, capture_output=True, text=True
        )
    return json.loads(done.stdout)


def _median(costs: list[dict[str, float]]) -> dict[str, float]:
    return {key: statistics.median(cost[key] for cost in costs) for key in costs[0]}
