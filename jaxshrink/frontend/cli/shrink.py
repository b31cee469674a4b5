"""`jaxshrink SCRIPT`."""

import logging
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

EPILOG = """\b
Examples:
  jaxshrink failing.py
  jaxshrink failing.py --python .venv/bin/python -- --epochs 1
  jaxshrink slow.py --hang-after 30
  jaxshrink train.py --python new/bin/python --reference old/bin/python
  jaxshrink notebook.ipynb --private
  jaxshrink -m pytest -- tests/test_model.py::test_step

\b
Other commands:
  jaxshrink record SCRIPT --out DIR run it once; `jaxshrink DIR` reduces that anywhere
  jaxshrink versions repro.py       which releases of JAX it fails on
  jaxshrink batch PATH... --out DIR many scripts or bug reports at once

\b
Exit status: 0 a confirmed repro was written, 2 wrong usage, 3 the program did
not fail, 4 no repro could be confirmed, 130 interrupted.
"""


def out_option(default: str, help: str) -> Callable[[Any], Any]:
    folder = click.Path(path_type=Path)
    return click.option("--out", type=folder, default=default, show_default=True, metavar="DIR", help=help)


@click.command(epilog=EPILOG, no_args_is_help=True)
@click.argument("script")
@click.argument("args", nargs=-1, metavar="[-- SCRIPT_ARGS...]")
@click.option("-m", "module", is_flag=True, help="SCRIPT is a module, as in python -m.")
@click.option("--python", metavar="PATH", help="The interpreter that has the failing JAX.")
@out_option("jaxshrink-out", "Where repro.py, report.md and result.json go.")
@click.option("--max-time", type=float, metavar="SECONDS", help="Then stop, with the best repro so far.")
@click.option("--jobs", type=int, metavar="N", help="Checks at once.  [default: the cores, up to 4]")
@click.option("--match", metavar="REGEX", help="The failure is an error whose message matches this.")
@click.option(
    "--hang-after", type=float, metavar="SECONDS", help="The failure is one step that takes longer."
)
@click.option(
    "--attempts", type=int, metavar="N", help="Runs before a program counts as passing.  [default: 5]"
)
@click.option(
    "--reference",
    metavar="cpu|PATH|NAME=VALUE",
    help="A platform, an interpreter or a setting with which the program is right, or fast.",
)
@click.option(
    "--compile-limit", type=float, metavar="SECONDS", help="The failure is a longer time to compile."
)
@click.option("--temp-limit", type=float, metavar="GB", help="The failure is more temporary memory.")
@click.option("--compare", is_flag=True, help="Look for a wrong result in a program that asserts nothing.")
@click.option("--nan", is_flag=True, help="The failure is the first NaN that a computation returns.")
@click.option(
    "--target", metavar="NAME|PATH", help="Compile for an absent accelerator: h100, a100, rtx4090, tpu."
)
@click.option("--check", metavar="COMMAND", help="Gets a candidate's path, and exits with 0 if it fails.")
@click.option("--private", is_flag=True, help="Keep your source and real values out of every output.")
@click.option(
    "--memory", type=float, metavar="GB", help="Stop a program that uses more.  [default: 80% of RAM]"
)
@click.option("--explain/--no-explain", default=True, help="Look for the cause, and try fixes.")
@click.option(
    "--newest/--no-newest",
    default=None,
    help="Download the newest JAX, and see if it has a fix.  [default: ask]",
)
@click.option(
    "--unconfined", is_flag=True, help="Let later runs touch what you can. For a throwaway container."
)
@click.option("--resume", is_flag=True, help="Go on from the repro in DIR.")
@click.option("--stats", is_flag=True, help="Print checks, successes and seconds for each pass.")
@click.option(
    "--verbose", is_flag=True, help="Log the faults that jaxshrink survives, and keep its scratch folder."
)
@click.version_option(package_name="jaxshrink")
def shrink(stats: bool, **options: Any) -> None:
    """Turn a failing JAX program into a few lines that fail the same way.

    SCRIPT is a Python file, a notebook, a pasted transcript, or a recording as a folder or a zip.
    The repro goes to standard output.
    """
    from jaxshrink import pipeline
    from jaxshrink.execute.session import Options
    from jaxshrink.frontend.cli.display import live_progress, print_result

    if options["verbose"]:
        logging.basicConfig(format="%(name)s: %(message)s")
        logging.getLogger("jaxshrink").setLevel(logging.DEBUG)
    with live_progress() as progress:
        result = pipeline.shrink(Options(**options), progress)
    print_result(result, stats)
    sys.exit(result.exit_status)
