"""Cached virtual environments, each built from a header."""

import fcntl
import hashlib
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from packaging.specifiers import SpecifierSet

from jaxshrink.errors import UsageError
from jaxshrink.execute.environments.cache import cache_folder, hold, prune, size_limit
from jaxshrink.execute.environments.header import Header, write_header
from jaxshrink.execute.environments.uv import UvError, installed_pythons, uv
from jaxshrink.execute.processes import Free, run

# uv would compile the packages' own tests too, which are half of NumPy and SciPy.
_COMPILE = ("-I", "-m", "compileall", "-qq", "-j", "0", "-x", "site-packages/.*/tests/")


def build(
    header: Header,
    *,
    as_of: str | None = None,
    wheels_only: bool = False,
    precompile: bool = True,
    on_build: Callable[[], None] = lambda: None,
    watch: Callable[[], None] = lambda: None,
) -> Path:
    """The interpreter of an environment with what `header` asks for, built unless it is cached.

    With `as_of`, a date, packages that the header does not pin are as they were on that day.
    Precompiling pays only for an environment that is started many times.
    `watch` is called during the download, and may raise to end it.
    """
    key = repr((header.python, sorted(header.requirements), as_of, wheels_only, precompile)) + header.uv_table
    home = cache_folder() / "environments" / hashlib.sha256(key.encode()).hexdigest()[:16]
    python, ready = home / "bin" / "python", home / "ready"
    limit = size_limit()
    try:
        home.parent.mkdir(parents=True, exist_ok=True)
        hold(home)
        with home.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (ready.exists() and python.exists()):  # its base Python may have been removed since
                on_build()
                _create(home, header, as_of, wheels_only, watch)
                if precompile:
                    run([python, *_COMPILE, home / "lib"], Free.A_TOOL, cwd=home)
                ready.write_text(key)
                prune(limit)
    except UvError as error:
        raise UsageError(f"Cannot install {', '.join(header.requirements)}.\n{error}") from None
    except OSError as error:
        raise UsageError(
            f"Cannot build an environment: {error}\nSet JAXSHRINK_CACHE to use another folder."
        ) from None
    return python


def _create(
    home: Path, header: Header, as_of: str | None, wheels_only: bool, watch: Callable[[], None]
) -> None:
    pythons, errors = _pythons_for(header), []
    # An old release has wheels only for the Pythons of its time. Try them all before compiling anything.
    attempts = [(python, ["--no-build"]) for python in pythons] + ([] if wheels_only else [(pythons[0], [])])
    for python, binary in attempts:
        shutil.rmtree(home, ignore_errors=True)
        options = ["--python", str(home), *(["--exclude-newer", as_of] if as_of else []), *binary]
        try:
            uv("venv", "--no-project", "--python", python, home)
            if header.uv_table:  # `uv pip install` ignores most of it
                (script := home / "header.py").write_text(write_header(header), encoding="utf-8")
                options += ["--active", "--script", str(script)]
                uv("sync", *options, env={"VIRTUAL_ENV": str(home)}, table=header.uv_table, watch=watch)
            elif header.requirements:
                uv("pip", "install", *options, "--", *header.requirements, watch=watch)
            return
        except UvError as error:
            errors.append(error)
    shutil.rmtree(home, ignore_errors=True)
    raise errors[0 if wheels_only else -1]


def _pythons_for(header: Header) -> list[str]:
    """The installed Pythons that fit, one of each minor version, or else a request for uv to download."""
    by_minor: dict[int, str] = {}
    for version, path in installed_pythons().items():
        if SpecifierSet(header.python or "").contains(version, prereleases=False):
            by_minor.setdefault(version.minor, str(path))
    if header.python and header.pin("jax"):
        order = sorted(by_minor)  # the lower bound is the Python on which the pins were taken
    else:
        order = sorted(by_minor, key=lambda minor: (minor != sys.version_info.minor, -minor))
    return [by_minor[minor] for minor in order] or [header.python or "3"]
