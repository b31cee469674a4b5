"""The command line. It has no logic, and imports the rest only when a command runs."""

import gc
import sys
from typing import Any

import click

from jaxshrink.errors import JaxshrinkError, UsageError
from jaxshrink.frontend.cli.batch import batch
from jaxshrink.frontend.cli.cache import cache
from jaxshrink.frontend.cli.record import record
from jaxshrink.frontend.cli.shrink import shrink
from jaxshrink.frontend.cli.versions import versions

SUBCOMMANDS = {command.name: command for command in (batch, cache, record, versions)}


def main(prog_name: str = "jaxshrink") -> Any:
    """`jaxshrink SCRIPT` is the main command, so there is no group: the first word picks any other."""
    gc.set_threshold(50_000)  # at Python's usual rate, collecting slows imports and large programs
    args = sys.argv[1:]
    command = SUBCOMMANDS.get(args[0], shrink) if args else shrink
    if command is not shrink:
        prog_name, args = f"{prog_name} {args[0]}", args[1:]
    if sys.platform == "win32":  # the help still shows, but nothing runs
        command.callback = _refuse_windows
    try:
        return command.main(args, prog_name, standalone_mode=False, help_option_names=["-h", "--help"])
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:  # click itself would end with 1
        click.echo("Interrupted.", err=True)
        sys.exit(130)
    except JaxshrinkError as error:
        click.echo(str(error), err=True)
        sys.exit(error.exit_status)


def _refuse_windows(**options: Any) -> None:
    raise UsageError(
        "jaxshrink needs Linux or macOS. On Windows, install and run it inside WSL:\n"
        "https://learn.microsoft.com/windows/wsl/install"
    )
