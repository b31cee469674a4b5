"""Run the user's program as `python failing.py` would, and keep a journal of what JAX does."""

from __future__ import annotations

import importlib.abc
import importlib.util
import math
import os
import runpy
import sys
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any

from ..protocol import Observe
from . import footprint, pytest_plugin
from .journal import Journal

EXIT_SECONDS, IDLE_SECONDS = 2, 5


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


def main(how: Observe) -> None:
    journal = Journal(how.folder)
    machine = {name: value for name, value in os.environ.items() if name not in how.flags}

    def start_watching(own: dict[str, str]) -> None:
        from .listeners import watch_jax

        watch_jax(journal, {**machine, **own}, how)

    def thread_failed(failure: Any) -> None:
        if not isinstance(failure.exc_value, SystemExit):
            journal.program_failed(failure.exc_value, in_thread=True)
            _exit_once_idle()
        print_exception(failure)

    if "jax" in sys.modules:  # by sitecustomize, or a .pth file
        start_watching({})
    else:
        sys.meta_path.insert(0, AfterImport(start_watching))
    print_exception, threading.excepthook = threading.excepthook, thread_failed
    sys.argv = [how.script, *how.args]
    sys.path.insert(0, how.home)
    footprint.watch(journal, how.read_only)
    if how.module and how.script == "pytest":
        sys.argv += pytest_plugin.enable(journal.write)
    try:
        if how.module:
            runpy.run_module(how.script, run_name="__main__", alter_sys=True)
        else:
            run_as_main(how.script)
    except SystemExit as error:
        if error.code not in (0, None):
            journal.program_failed([*pytest_plugin.errors, error][0])
            _exit_soon(error.code if isinstance(error.code, int) else 1)
        raise
    except BaseException as error:
        journal.program_failed(error)
        traceback.print_exc(file=sys.__stderr__)
        _exit_soon(1)
        sys.exit(1)


def _exit_soon(status: int) -> None:
    """The program has failed. Python would wait for its other threads and processes, perhaps for ever."""
    timer = threading.Timer(EXIT_SECONDS, os._exit, [status])
    timer.daemon = True
    timer.start()


def _exit_once_idle() -> None:
    """A thread has failed. The program may go on, unless all that it does is wait for that thread."""

    def wait() -> None:
        used = -math.inf
        while time.process_time() - used > 0.01 * IDLE_SECONDS:
            used = time.process_time()
            time.sleep(IDLE_SECONDS)
        os._exit(0)

    threading.Thread(target=wait, daemon=True).start()


def run_as_main(script: str) -> None:
    """Unlike `runpy.run_path`, this leaves `__main__` in place for threads and exit handlers."""
    path = os.path.abspath(script)
    main: Any = type(sys)("__main__")
    main.__file__ = path
    sys.modules["__main__"] = main
    with open(path, "rb") as file:
        code = compile(file.read(), path, "exec", dont_inherit=True)
    exec(code, main.__dict__)
