"""Which interpreter runs the user's program."""

import contextlib
import os
import re
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from jaxshrink.errors import UsageError
from jaxshrink.execute.environments.builder import build
from jaxshrink.execute.environments.header import Header
from jaxshrink.execute.processes import Free, run

# A folder that is merely called jax has no origin.
_LOOK_FOR_JAX = """
import importlib.util, sys
spec = importlib.util.find_spec("jax")
print("has jax:", bool(spec and spec.origin), sys.executable)
"""
LOOK_SECONDS = 60


@dataclass(frozen=True)
class Interpreter:
    path: Path  # absolute, but never resolved: a virtual environment's python is a symbolic link
    why: str


def choose_interpreter(
    python: str | None, header: Header | None, *, on_build: Callable[[], None] = lambda: None
) -> Interpreter:
    """The one given, else one built from the header, else the one that `python failing.py` would start."""
    if python:
        return _with_jax(_locate(python), "from --python")
    if header:
        return _with_jax(build(header, on_build=on_build), "built from the script's header")
    if prefix := os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX"):
        with contextlib.suppress(UsageError):
            return _with_jax(Path(prefix, "bin", "python").absolute(), "the active environment")
    if found := shutil.which("python") or shutil.which("python3"):
        with contextlib.suppress(UsageError):
            return _with_jax(Path(found).absolute(), "python on PATH")
    return _with_jax(Path(sys.executable), "jaxshrink's own")


def _locate(python: str) -> Path:
    """The executable that a path, a command's name or an environment's folder stands for."""
    path = Path(python).expanduser()
    for name in (os.path.expanduser(python), path.absolute(), path / "bin" / "python"):
        if found := shutil.which(name):
            return Path(found).absolute()
    cause = "is not an interpreter" if path.exists() else "does not exist"
    raise UsageError(f"--python {python} {cause}. Pass the path of the Python that has the failing JAX.")


def _with_jax(path: Path, why: str) -> Interpreter:
    ending = run([path, "-c", _LOOK_FOR_JAX], Free.A_TOOL, cwd=Path.cwd(), seconds=LOOK_SECONDS)
    if not (answer := re.search(r"^has jax: (True|False) (.*)", ending.output, re.MULTILINE)):
        said = "".join(ending.output.strip().splitlines()[-1:])[:200] or f"exit status {ending.status}"
        raise UsageError(f"{path} ({why}) does not run as Python 3: {said}")
    if answer[1] == "False":
        raise UsageError(
            f"{path} ({why}) has no JAX.\nPass the interpreter that has the failing JAX with --python."
        )
    # A version manager's shim picks its Python by the current folder, which differs for candidates.
    return Interpreter(Path(answer[2]) if path.parent.name == "shims" else path, why)
