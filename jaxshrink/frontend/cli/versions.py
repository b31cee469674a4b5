"""`jaxshrink versions`."""

import json
import re
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import click
from packaging.version import Version

from jaxshrink.text import printable

EXAMPLES = """\b
Examples:
  jaxshrink versions jaxshrink-out/repro.py
  jaxshrink versions no_header.py --fails-on 0.4.33
  jaxshrink versions repro.py --from 0.6.0 --all --json
  jaxshrink versions repro.py --target h100
"""
SECONDS = click.FloatRange(0, min_open=True)


def _pattern(context: click.Context, option: click.Parameter, value: str | None) -> str | None:
    try:
        return value and re.compile(value).pattern
    except re.error as error:
        raise click.BadParameter(str(error)) from None


@click.command(epilog=EXAMPLES)
@click.argument("repro", type=click.Path(path_type=Path))
@click.option(
    "--python", metavar="PATH", help="An interpreter on which REPRO fails.  [default: from its header]"
)
@click.option("--fails-on", type=Version, metavar="VERSION", help="A release on which REPRO fails.")
@click.option("--from", "first", type=Version, metavar="VERSION", help="The oldest release to consider.")
@click.option("--to", "last", type=Version, metavar="VERSION", help="The newest release to consider.")
@click.option("--all", "every", is_flag=True, help="Run every release instead of bisecting.")
@click.option(
    "--match", metavar="REGEX", callback=_pattern, help="What the error must say to count as the same."
)
@click.option("--hang-after", type=SECONDS, metavar="SECONDS", help="Count a longer run as a hang.")
@click.option(
    "--attempts", type=click.IntRange(1), default=1, metavar="N", help="Runs before a release passes."
)
@click.option(
    "--target", metavar="NAME|PATH", help="Compile for an absent accelerator: h100, a100, rtx4090, tpu."
)
@click.option(
    "--unconfined", is_flag=True, help="Let its runs touch what you can. For a throwaway container."
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")
def versions(repro: Path, target: str | None, as_json: bool, unconfined: bool, **search: Any) -> None:
    """Find the JAX releases that broke and fixed REPRO."""
    from jaxshrink.frontend.cli.tables import print_table
    from jaxshrink.triage.launcher import Launcher
    from jaxshrink.triage.versions import bisect_file

    launcher = Launcher(unconfined=unconfined, say=partial(click.echo, err=True)).for_target(target)
    history = bisect_file(repro, launcher, **search)
    if as_json:
        click.echo(json.dumps(history, indent=2))
        return
    rows = []
    for verdict, group in groupby(history["releases"], key=lambda release: release["verdict"]):
        releases = list(group)
        if verdict == "not-run":
            span = " to ".join(dict.fromkeys([releases[0]["version"], releases[-1]["version"]]))
            rows.append((span, "not run", ""))
        else:
            rows += [(release["version"], verdict, release["reason"]) for release in releases]
    print_table(("jax", "result", ""), rows)
    ran = sum(release["verdict"] != "not-run" for release in history["releases"])
    click.echo(f"\nTried {ran} of {len(history['releases'])} releases for: {printable(history['failure'])}")
    click.echo(history["summary"])
