"""Measure jaxshrink on the corpus, beside Shrink Ray, and on generated programs of growing size.

    pip install -e '.[benchmark]'
    python scripts/benchmark.py --out figures                 # everything: about three hours
    python scripts/benchmark.py --out figures --only corpus   # or: shrink-ray, scale, recording

Each part adds its rows to figures/measurements.json. The tables and the plot are made from that file.
"""

import json
from pathlib import Path

import click
from benchmarks import corpus, recording, scale, shrink_ray, summary

PARTS = ["corpus", "shrink-ray", "scale", "recording"]


@click.command(help=__doc__)
@click.option("--out", type=click.Path(path_type=Path), required=True)
@click.option("--only", type=click.Choice([*PARTS, "summary"]), multiple=True)
@click.option("--case", "names", multiple=True, help="Only these cases.")
@click.option("--jobs", default=2, show_default=True)
def main(out: Path, only: tuple[str, ...], names: tuple[str, ...], jobs: int) -> None:
    out.mkdir(parents=True, exist_ok=True)
    store = out / "measurements.json"
    rows = json.loads(store.read_text()) if store.exists() else {part: {} for part in PARTS}
    cases = [case for case in corpus.cases() if not names or case.name in names]
    parts = {
        "corpus": ((case.name, corpus.measure(case, jobs)) for case in cases),
        "shrink-ray": ((c.name, shrink_ray.measure(c, jobs)) for c in cases if shrink_ray.can_test(c)),
        "scale": scale.measure(jobs, names),
        "recording": recording.measure(names),
    }
    for part in (part for part in PARTS if not only or part in only):
        for name, row in parts[part]:
            rows.setdefault(part, {})[name] = row
            store.write_text(json.dumps(rows, indent=1))
            shown = {key: value for key, value in row.items() if key not in ("trace", "stats")}
            click.echo(f"{part}, {name}: {shown}", err=True)
    click.echo(summary.tables(rows))
    click.echo(recording.table(rows.get("recording", {})))
    summary.plot(rows, out / "size-against-time.svg")


if __name__ == "__main__":
    main()
