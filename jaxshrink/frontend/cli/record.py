"""`jaxshrink record SCRIPT`."""

import sys
from pathlib import Path
from typing import Any

import click

from jaxshrink.frontend.cli.shrink import out_option

EPILOG = """\b
Examples:
  jaxshrink record train.py --out crash -- --epochs 90
  jaxshrink crash                                   reduce it, on any machine
  jaxshrink record crash --private --out shareable  a copy without your names and numbers
  jaxshrink record --list shareable

\b
Exit status: 0 a failure was recorded, 2 wrong usage, 3 the program did not
fail, 4 it failed, but in no computation that a recording can hold.
"""


@click.command(epilog=EPILOG, no_args_is_help=True)
@click.argument("script")
@click.argument("args", nargs=-1, metavar="[-- SCRIPT_ARGS...]")
@click.option("-m", "module", is_flag=True, help="SCRIPT is a module, as in python -m.")
@click.option("--python", metavar="PATH", help="The interpreter that has the failing JAX.")
@out_option("jaxshrink-recording", "Where the recording goes.")
@click.option("--private", is_flag=True, help="Keep your names and numbers out of the recording.")
@click.option("--nan", is_flag=True, help="Stop at the first NaN that a computation returns.")
@click.option("--compare", is_flag=True, help="Stop at the first wrong result. This is slow.")
@click.option("--every-call", is_flag=True, help="Watch every call, even where that slows the program.")
@click.option("--target", metavar="NAME|PATH", help="Also compile for an absent accelerator.")
@click.option("--list", "lists", is_flag=True, help="SCRIPT is a recording. List all that it holds.")
@click.option("--verbose", is_flag=True, help="Log the faults that jaxshrink survives.")
def record(every_call: bool, lists: bool, **options: Any) -> None:
    """Run a program once, and save its failure in a folder that `jaxshrink DIR` reduces without it."""
    from jaxshrink.execute.session import Options
    from jaxshrink.frontend.cli.display import PlainProgress
    from jaxshrink.pipeline import explaining_system_errors
    from jaxshrink.recording import contents, recorder

    with explaining_system_errors():
        if lists:
            click.echo(contents.listing(Path(options["script"])))
            return
        folder = recorder.record(Options(jobs=1, **options), every_call, PlainProgress())
        message, status = contents.outcome(folder)
    click.echo(message, err=True)
    sys.exit(status)
