"""Run the user's program as `python failing.py` would, and keep a journal of what JAX does."""

from __future__ import annotations

import importlib.abc
import importlib.util
import os
import runpy
import sys
import threading
import traceback
from collections.abc import Callable
from typing import Any

from . import footprint, pytest_plugin
from .journal import Journal


class AfterImport(importlib.abc.MetaPathFinder):
    """Calls `action` once JAX is imported, with the variables that the import has set.

    Not before: scripts set their own variables first.
    """

    def __init__(self, action: Callable[[dict[str, str]], None]) -> None:
        self._action = action
        self._searching = threading.local()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "jax" or getattr(self._searching, "now", False):
            return None
        self._searching.now = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._searching.now = False
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_then_act(module: Any) -> None:
                before = set(os.environ)
                execute(module)
                sys.meta_path.remove(self)
                self._action({name: os.environ[name] for name in os.environ.keys() - before})

            spec.loader.exec_module = execute_then_act
        return spec


def main(
    folder: str, script: str, module: bool, home: str, args: list[str], flags: list[str], **watch: Any
) -> None:
    """`flags` names the environment variables that belong to the program, and not to the machine."""
    journal = Journal(folder)
    machine = {name: value for name, value in os.environ.items() if name not in flags}

    def start_watching(own: dict[str, str]) -> None:
        from .watcher import watch_jax

        watch_jax(journal, {**machine, **own}, **watch)

    if "jax" in sys.modules:  # by sitecustomize, or a .pth file
        start_watching({})
    else:
        sys.meta_path.insert(0, AfterImport(start_watching))
    sys.argv = [script, *args]
    sys.path.insert(0, home)
    footprint.watch(journal.write)
    if module and script == "pytest":
        sys.argv += pytest_plugin.enable(journal.write)
    try:
        if module:
            runpy.run_module(script, run_name="__main__", alter_sys=True)
        else:
            run_as_main(script)
    except SystemExit as error:
        journal.program_failed([*pytest_plugin.errors, error][0])
        raise
    except BaseException as error:
        journal.program_failed(error)
        traceback.print_exc(file=sys.__stderr__)
        sys.exit(1)


def run_as_main(script: str) -> None:
    """Unlike `runpy.run_path`, this leaves `__main__` in place for threads and exit handlers."""
    path = os.path.abspath(script)
    main: Any = type(sys)("__main__")
    main.__file__ = path
    sys.modules["__main__"] = main
    with open(path, "rb") as file:
        code = compile(file.read(), path, "exec", dont_inherit=True)
    exec(code, main.__dict__)
