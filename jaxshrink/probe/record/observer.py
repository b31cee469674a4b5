"""Run the user's program as `python failing.py` would, and keep a journal of what JAX does."""

from __future__ import annotations

import math
import os
import runpy
import sys
import threading
import time
import traceback
from typing import Any

from ..protocol import Observe
from . import children, footprint, pytest_plugin
from .journal import Journal

EXIT_SECONDS, IDLE_SECONDS = 2, 5


def main(how: Observe) -> None:
    journal = Journal(how.folder)
    journal.open()

    def thread_failed(failure: Any) -> None:
        if not isinstance(failure.exc_value, SystemExit):
            journal.program_failed(failure.exc_value, in_thread=True)
            if not how.unhindered:
                _exit_once_idle()
        print_exception(failure)

    def failed(error: BaseException, status: int) -> None:
        journal.program_failed(error)
        if not how.unhindered:
            _exit_soon(status)

    children.watch_with_children(journal, how)
    print_exception, threading.excepthook = threading.excepthook, thread_failed
    sys.argv = [how.script, *how.args]
    sys.path.insert(0, how.home)
    if not how.unhindered:
        footprint.watch(journal, how)
        footprint.copy_input(journal)
    if how.module and how.script == "pytest":
        sys.argv += pytest_plugin.enable(journal.write)
    try:
        if how.module:
            runpy.run_module(how.script, run_name="__main__", alter_sys=True)
        else:
            run_as_main(how.script)
    except SystemExit as error:
        if error.code not in (0, None):
            failed([*pytest_plugin.errors, error][0], error.code if isinstance(error.code, int) else 1)
        raise
    except BaseException as error:
        failed(error, 1)
        traceback.print_exc(file=sys.__stderr__)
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
