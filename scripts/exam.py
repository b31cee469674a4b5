"""Reduce real bugs from JAX's own regression tests, and let the release that fixed each judge its repro.

    python scripts/exam.py CLONE_OF_JAX --out exam [--half seen|unseen] [--further] [--features] [NAME...]

A hash of its name puts each bug in one half. Develop on the seen half, and measure the other at the end.
--further takes the bugs of other spans of releases, for a time when the first ones have all been seen.
--features takes the tests of commits that do not say "fix". Most need what the old release lacks.
The folder gets JAX's code, so keep it out of the repository.
"""

import hashlib
import itertools
import json
import re
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
from benchmarks import endings, regressions
from packaging.version import Version

from jaxshrink.execute.environments import Header, build
from jaxshrink.text import count_tokens

RELEASES = ["0.4.35", "0.5.3", "0.6.2", "0.8.0", "0.9.2", "0.11.0"]
HALVES = ["seen", "unseen"]
FURTHER_SPANS = [("0.4.25", "0.4.30"), ("0.4.30", "0.4.35"), ("0.4.38", "0.5.3"), ("0.6.0", "0.6.2")]
FURTHER_SPANS += [("0.7.1", "0.8.0"), ("0.8.2", "0.9.2"), ("0.10.0", "0.11.0")]
# These come from a feature that the old release lacks.
NO_BUG = re.compile(
    r"^(Import|ModuleNotFound|Attribute|Name|Timeout)Error|^SkipTest|^KeyError: .jax_"
    r"|unexpected keyword|positional arg"
)


def python_of(release: str) -> Path:
    of_its_time = ("numpy<2", "scipy<1.13") if Version(release) < Version("0.4.35") else ()
    wanted = (f"jax=={release}", *of_its_time, *([f"jaxlib=={release}"] if of_its_time else []))
    return build(Header("==3.12.*", (*wanted, "absl-py", "ml_dtypes<0.7")))


def errors_of(release: str, scripts: list[str]) -> dict[str, str]:
    return json.loads(subprocess.check_output([python_of(release), "-P", endings.__file__, *scripts]))


def bugs_between(clone: Path, old: str, new: str, out: Path, of_fixes: bool) -> list[Path]:
    """The scripts that fail on the old release and pass on the new. They are looked for only once."""
    listing = out / old / ("bugs.json" if of_fixes else "features.json")
    if not listing.exists():
        scripts = []
        for name, text in dict(regressions.scripts(clone, old, new, of_fixes)).items():
            (out / old / name).mkdir(parents=True, exist_ok=True)
            (script := out / old / name / "failing.py").write_text(text)
            scripts.append(str(script))
        failing = [
            script for script, error in errors_of(old, scripts).items() if error and not NO_BUG.search(error)
        ]
        listing.write_text(
            json.dumps([script for script, error in errors_of(new, failing).items() if not error])
        )
    return list(map(Path, json.loads(listing.read_text())))


def examine(script: Path, old: str, new: str, seconds: int) -> tuple[str, str]:
    """The verdict, and the row of the table."""
    out = script.parent / "jaxshrink-out"
    shutil.rmtree(out, ignore_errors=True)
    options = ["--python", str(python_of(old)), "--no-newest", "--no-explain", "--max-time", str(seconds)]
    with (script.parent / "log.txt").open("w") as log:
        command = [sys.executable, "-m", "jaxshrink", script.name, *options, "--jobs", "1"]
        subprocess.run(command, cwd=script.parent, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    if not (repro := out / "repro.py").exists():
        return "none", f"| {script.parent.name} | {old} | none | | |"
    before, after = (
        subprocess.run([python_of(release), repro.name], cwd=out, capture_output=True).returncode
        for release in (old, new)
    )
    verdict, route = (
        "true" if before and not after else "false",
        json.loads((out / "result.json").read_text())["route"],
    )
    return (
        verdict,
        f"| {script.parent.name} | {old} | {verdict} | {route} | {count_tokens(repro.read_text())} |",
    )


@click.command(help=__doc__)
@click.argument("clone", type=click.Path(exists=True, path_type=Path))
@click.option("--out", type=click.Path(resolve_path=True, path_type=Path), required=True)
@click.option("--half", type=click.Choice(HALVES), default="seen")
@click.option("--further", is_flag=True)
@click.option("--features", is_flag=True)
@click.option("--max-time", default=60, help="For each bug.")
@click.argument("names", nargs=-1)
def main(
    clone: Path, out: Path, half: str, further: bool, features: bool, max_time: int, names: tuple[str, ...]
) -> None:
    def bugs_of(spans: Iterable[tuple[str, str]]) -> dict[str, tuple[Path, str, str]]:
        return {
            bug.parent.name: (bug, *span)
            for span in spans
            for bug in bugs_between(clone, *span, out, of_fixes=not features)
        }

    found, verdicts = bugs_of(itertools.pairwise(RELEASES)), Counter[str]()
    if further:
        found = {name: bug for name, bug in bugs_of(FURTHER_SPANS).items() if name not in found}
    in_half = [name for name in found if HALVES[hashlib.sha256(name.encode()).digest()[0] % 2] == half]
    bugs = [found[name] for name in in_half if name in names or not names]
    click.echo("| Test | Fails on | Repro | Route | Tokens |\n|---|---|---|---|--:|")
    with ThreadPoolExecutor(2) as pool:
        for verdict, row in pool.map(lambda bug: examine(*bug, max_time), bugs):
            verdicts[verdict] += 1
            click.echo(row)
    click.echo(f"Of {len(bugs)} bugs: {dict(verdicts)}")


if __name__ == "__main__":
    main()
