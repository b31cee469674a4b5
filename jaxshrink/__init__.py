"""Turn a failing JAX program into a few lines that fail the same way.

    result = jaxshrink.shrink("failing.py")
    print(result.repro)

The names here and the command line are the whole public interface.
"""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxshrink.errors import JaxshrinkError, UsageError

if TYPE_CHECKING:
    from jaxshrink.report import Result

__all__ = ["JaxshrinkError", "Result", "UsageError", "record", "shrink"]


def __getattr__(name: str) -> Any:
    """pytest imports this package for its plugin, so nothing more is imported until it is needed."""
    if name != "Result":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from jaxshrink.report import Result

    return Result


def record(
    out: str | os.PathLike[str] = "jaxshrink-recording", *, nan: bool = False
) -> AbstractContextManager[None]:
    """Record what fails inside a `with`, in the folder `out`, which `jaxshrink OUT` then reduces.

    An exception goes on as it would without. If nothing fails, no folder is left. With `nan`, a NaN that
    a computation returns is a failure, and soon raises `FloatingPointError`.
    """
    from jaxshrink.recording.block import recorded

    return recorded(Path(out), nan)


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext jaxshrink` calls this."""
    from IPython.core.magic import no_var_expand

    @no_var_expand  # the braces and dollars of --match are the pattern's
    def jaxshrink(line: str, cell: str) -> None:
        """Run the cell, and turn its failure into a few lines that fail the same way.

        Options: --out DIR, --max-time SECONDS, --jobs N, --match REGEX, --nan, --private, --no-explain,
        --unconfined.
        """
        from jaxshrink.frontend.notebook.magic import shrink_cell  # which imports JAX

        shrink_cell(shell, line, cell)

    shell.register_magic_function(jaxshrink, "cell")


def shrink(
    path: str | os.PathLike[str],
    args: Sequence[str] = (),
    *,
    module: bool = False,
    python: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] = "jaxshrink-out",
    max_time: float | None = None,
    jobs: int | None = None,
    match: str | None = None,
    hang_after: float | None = None,
    attempts: int | None = None,
    reference: str | os.PathLike[str] | None = None,
    compare: bool = False,
    check: str | None = None,
    private: bool = False,
    memory: float | None = None,
    resume: bool = False,
    target: str | os.PathLike[str] | None = None,
    nan: bool = False,
    explain: bool = True,
    newest: bool = False,
    unconfined: bool = False,
    compile_limit: float | None = None,
    temp_limit: float | None = None,
) -> "Result":
    """Shrink a failing program, write the repro to the folder `out`, and return the result.

    The keywords are the command line's options. `path` may be a recording, and with `module` it is a
    module's name. A program that does not fail, a repro that cannot be confirmed and Ctrl-C each give a
    result with that status. Bad input raises `UsageError`, and anything else that ends the run
    `JaxshrinkError`.
    """
    given = dict(locals())  # the arguments, since nothing else is defined yet
    from jaxshrink import pipeline
    from jaxshrink.execute.session import Options, Progress

    given |= {name: os.fspath(value) for name, value in given.items() if isinstance(value, os.PathLike)}
    given |= {"script": given["path"], "args": tuple(args), "out": Path(out)}
    del given["path"]
    return pipeline.shrink(Options(**given), Progress())
