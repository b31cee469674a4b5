"""`jaxshrink batch`."""

from pathlib import Path
from typing import Any

import click

EXAMPLES = """\b
Examples:
  gh issue list --label bug --json number,title,body,comments,url > issues.json
  jaxshrink batch issues.json --out triage --versions
  jaxshrink batch corpus/ --out regression --scheduler tcp://127.0.0.1:8786
"""
POSITIVE = click.FloatRange(0, min_open=True)


@click.command(
    epilog=EXAMPLES, context_settings={"show_default": True, "help_option_names": ["-h", "--help"]}
)
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    default="jaxshrink-batch",
    metavar="DIR",
    help="Where the results go.",
)
@click.option("--max-time", type=POSITIVE, default=300, metavar="SECONDS", help="For each item's search.")
@click.option("--memory", type=POSITIVE, default=8, metavar="GB", help="For each item.")
@click.option("--jobs", type=click.IntRange(1), metavar="N", help="Cores to use here.  [default: all]")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@click.option("--versions", is_flag=True, help="Bisect each repro across JAX releases.")
@click.option("--python", metavar="PATH", help="The interpreter for scripts without a header.")
@click.option("--pass-env", multiple=True, metavar="NAME", help="Let a variable into the sandbox.")
@click.option("--allow-package", multiple=True, metavar="NAME", help="Let reports install this package too.")
@click.option("--untrusted", is_flag=True, help="Treat scripts and notebooks as a stranger's, like reports.")
@click.option("--no-sandbox", is_flag=True, help="Run a stranger's code without bubblewrap.")
def batch(
    paths: tuple[Path, ...],
    out: Path,
    jobs: int | None,
    scheduler: str | None,
    pass_env: tuple[str, ...],
    allow_package: tuple[str, ...],
    untrusted: bool,
    no_sandbox: bool,
    **chosen: Any,
) -> None:
    """Reproduce and shrink many scripts, notebooks and bug reports."""
    from jaxshrink.cli.tables import print_table
    from jaxshrink.triage.batch import passed_variables, run_batch
    from jaxshrink.triage.job import Settings
    from jaxshrink.triage.packages import allowing
    from jaxshrink.triage.page import sizes

    def progress(entry: dict[str, Any], done: int, total: int, kept: bool) -> None:
        line = f"[{done}/{total}] {entry['name']}: {entry['status']}"
        click.echo(f"{line} (finished before)" if kept else line, err=True)

    settings = Settings(
        sandbox=not no_sandbox,
        trusted=not untrusted,
        passed=passed_variables(pass_env),
        allowed=allowing(allow_package),
        **chosen,
    )
    results = run_batch(paths, out, settings, jobs=jobs, scheduler=scheduler, on_entry=progress)
    entries = results["items"]
    rows = [
        (entry["name"], entry["status"], sizes(entry).split(";")[0], entry["reason"]) for entry in entries
    ]
    print_table(("item", "status", "size", "reason"), rows)
    click.echo()
    for entry in entries:
        if "versions" in entry:
            click.echo(f"{entry['name']}: {entry['versions']['summary']}")
    for group in results["duplicates"]:
        click.echo(f"Likely duplicates: {', '.join(group)}")
    click.echo(f"Browse the results in {out / 'index.html'}")
    if any(entry["status"] == "error" for entry in entries):
        raise SystemExit(1)
