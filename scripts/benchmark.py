"""Measure jaxshrink on the corpus, beside Shrink Ray, and on generated programs of growing size.

    python scripts/benchmark.py --out figures                 # everything: about an hour
    python scripts/benchmark.py --out figures --only corpus   # or: defaults, shrink-ray, scale, recording

Each part adds its rows to figures/measurements.json. The tables are made from that file.
The corpus leaves its repros in figures/cases, and with default options in figures/defaults.
Shrink Ray gets as long as jaxshrink took on each case.
"""

import json
from pathlib import Path

import click
from benchmarks import corpus, recording, scale, shrink_ray, summary

PARTS = ["corpus", "defaults", "shrink-ray", "scale", "recording"]


@click.command(help=__doc__)
@click.option("--out", type=click.Path(path_type=Path), required=True)
@click.option("--only", type=click.Choice([*PARTS, "summary"]), multiple=True)
@click.option("--case", "names", multiple=True, help="Only these cases.")
@click.option("--jobs", default=2, show_default=True)
def main(out: Path, only: tuple[str, ...], names: tuple[str, ...], jobs: int) -> None:
    out.mkdir(parents=True, exist_ok=True)
    out = out.resolve()
    store = out / "measurements.json"
    rows = json.loads(store.read_text()) if store.exists() else {part: {} for part in PARTS}
    cases = [case for case in corpus.cases() if not names or case.name in names]
    parts = {
        "corpus": (
            (case.name, corpus.measure(case, jobs, out / "cases" / case.name, "--no-explain"))
            for case in cases
        ),
        "defaults": ((case.name, corpus.measure(case, jobs, out / "defaults" / case.name)) for case in cases),
        "shrink-ray": (
            (case.name, shrink_ray.measure(case, jobs, rows["corpus"][case.name]["seconds"]))
            for case in cases
            if case.name in rows["corpus"] and shrink_ray.can_test(case)
        ),
        "scale": scale.measure(jobs, names),
        "recording": recording.measure(names),
    }
    for part in (part for part in PARTS if not only or part in only):
        for name, row in parts[part]:
            rows.setdefault(part, {})[name] = row
            store.write_text(json.dumps(rows, indent=1))
            shown = {key: value for key, value in row.items() if key != "stats"}
            click.echo(f"{part}, {name}: {shown}", err=True)
    click.echo(summary.tables(rows))
    click.echo(recording.table(rows.get("recording", {})))


if __name__ == "__main__":
    main()
