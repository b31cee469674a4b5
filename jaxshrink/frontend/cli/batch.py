"""`jaxshrink batch`."""

import re
from pathlib import Path
from typing import Any

import click
from packaging.version import Version

from jaxshrink.frontend.cli.shrink import out_option

EXAMPLES = """\b
Examples:
  gh issue list --label bug --limit 1000 --json number,title,body,comments,url,state,createdAt > issues.json
  jaxshrink batch issues.json --out triage --versions
  jaxshrink batch corpus/ --out regression --scheduler tcp://127.0.0.1:8786
"""
POSITIVE = click.FloatRange(0, min_open=True)


def _pip_source(context: click.Context, option: click.Parameter, value: str | None) -> str | None:
    if value and not re.fullmatch(r"\w[\w.+:/@=#%~-]*", value):
        raise click.BadParameter("give one address that pip takes, such as git+https://HOST/OWNER/jaxshrink")
    return value or None


@click.command(epilog=EXAMPLES, context_settings={"show_default": True})
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path))
@out_option("jaxshrink-batch", "Where the results go.")
@click.option("--max-time", type=POSITIVE, default=300, metavar="SECONDS", help="For each item's search.")
@click.option("--memory", type=POSITIVE, default=8, metavar="GB", help="For each item.")
@click.option("--disk", type=POSITIVE, default=2, metavar="GB", help="For each run in the sandbox.")
@click.option("--jobs", type=click.IntRange(1), metavar="N", help="Cores to use here.  [default: all]")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@click.option("--versions", is_flag=True, help="Bisect each repro across JAX releases.")
@click.option("--newest", type=Version, metavar="VERSION", help="Try reports on this release as the newest.")
@click.option("--no-newest", is_flag=True, help="Do not try reports on the newest release.")
@click.option("--install-from", metavar="URL", callback=_pip_source, help="Where reporters get jaxshrink.")
@click.option("--python", metavar="PATH", help="The interpreter for scripts without a header.")
@click.option("--pass-env", multiple=True, metavar="NAME", help="Let a variable into the sandbox.")
@click.option("--allow-package", multiple=True, metavar="NAME", help="Let reports install this package too.")
@click.option("--untrusted", is_flag=True, help="Treat scripts and notebooks as a stranger's, like reports.")
@click.option(
    "--no-sandbox", is_flag=True, help="Run code without the sandbox, and even where nothing can confine it."
)
def batch(
    paths: tuple[Path, ...],
    out: Path,
    jobs: int | None,
    scheduler: str | None,
    pass_env: tuple[str, ...],
    allow_package: tuple[str, ...],
    untrusted: bool,
    no_sandbox: bool,
    newest: Version | None,
    no_newest: bool,
    **chosen: Any,
) -> None:
    """Reproduce and shrink many scripts, notebooks and bug reports."""
    from jaxshrink.frontend.cli.tables import print_table
    from jaxshrink.triage.batch import passed_variables, run_batch
    from jaxshrink.triage.job import Settings
    from jaxshrink.triage.newest import describe, what_changed
    from jaxshrink.triage.packages import allowing
    from jaxshrink.triage.page import sizes

    def progress(entry: dict[str, Any], done: int, total: int, kept: bool) -> None:
        line = f"[{done}/{total}] {entry['name']}: {entry['status']}"
        click.echo(f"{line} (finished before)" if kept else line, err=True)

    if newest and no_newest:
        raise click.UsageError("--newest and --no-newest contradict each other. Drop one.")
    settings = Settings(
        newest=str(newest) if newest else None,
        try_newest=not no_newest,
        sandbox=not no_sandbox,
        trusted=not untrusted,
        passed=passed_variables(pass_env),
        allowed=allowing(allow_package),
        **chosen,
    )
    results = run_batch(paths, out, settings, jobs=jobs, scheduler=scheduler, on_entry=progress)
    entries = results["items"]
    rows = []
    for entry in entries:
        on_newest = describe(entry["newest"]) if "newest" in entry else ""
        rows.append((entry["name"], entry["status"], sizes(entry).split(";")[0], on_newest, entry["reason"]))
    print_table(("item", "status", "size", "newest", "reason"), rows)
    click.echo()
    for entry in entries:
        if "versions" in entry:
            click.echo(f"{entry['name']}: {entry['versions']['summary']}")
    for group in results["duplicates"]:
        click.echo(f"Likely duplicates: {', '.join(group)}")
    for entry in entries:
        if change := what_changed(entry):
            click.echo(f"Changed: {entry['name']} {change}")
    if results["can_be_closed"]:
        click.echo(f"Fixed in the newest release, and not closed: {', '.join(results['can_be_closed'])}")
    click.echo(f"Browse the results in {out / 'index.html'}")
    if any(entry["status"] == "error" for entry in entries):
        raise SystemExit(1)
