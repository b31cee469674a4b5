"""Score a batch of real issues against the labels in tracker_labels.csv.

    python scripts/score_tracker.py fetch > issues.json     # needs the `gh` command
    jaxshrink batch issues.json --out triage
    python scripts/score_tracker.py score triage

Any `gh` export will do in place of the first step. Issues are matched by their address.
"""

import csv
import json
import subprocess
from collections import Counter
from pathlib import Path

import click

LABELS = Path(__file__).with_name("tracker_labels.csv")
FIELDS = "number,title,body,comments,url,state,createdAt"


def read_labels() -> dict[str, dict[str, str]]:
    with LABELS.open(newline="") as file:
        return {row["url"]: row for row in csv.DictReader(file)}


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
def fetch() -> None:
    """Print the labelled issues as one export."""
    try:
        views = [
            subprocess.check_output(["gh", "issue", "view", url, "--json", FIELDS]) for url in read_labels()
        ]
    except (OSError, subprocess.CalledProcessError) as error:
        raise click.ClickException(f"`gh` failed: {error}") from None
    click.echo(json.dumps([json.loads(view) for view in views], indent=1))


@main.command()
@click.argument("folder", type=click.Path(path_type=Path))
def score(folder: Path) -> None:
    """Count the right statuses in a batch's folder, and list the wrong ones."""
    try:
        items = {item["url"]: item for item in json.loads((folder / "results.json").read_bytes())["items"]}
    except (OSError, ValueError, KeyError) as error:
        raise click.ClickException(f"{folder} is not a batch's folder: {error}") from None
    labelled = [row for url, row in read_labels().items() if url in items]
    if not labelled:
        raise click.ClickException(f"No item of {folder} has a label.")
    for half in dict.fromkeys(row["half"] for row in labelled):
        rows = [
            (row["url"], row["label"], items[row["url"]]["status"]) for row in labelled if row["half"] == half
        ]
        # A label holds two statuses where only a run could tell which is right.
        wrong = [(url, label, status) for url, label, status in rows if status not in label.split()]
        click.echo(f"{half}: {len(rows) - len(wrong)} of {len(rows)} right")
        for (label, status), count in sorted(Counter(row[1:] for row in rows).items()):
            click.echo(f"  {count:3} labelled {label}, got {status}")
        for url, label, status in wrong:
            click.echo(f"  wrong: {url} is {status}, not {label}")


if __name__ == "__main__":
    main()
