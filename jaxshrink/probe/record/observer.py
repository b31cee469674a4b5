"""Run the user's program as `python failing.py` would, and keep a journal of what JAX does."""

from __future__ import annotations

import builtins
import math
import os
import runpy
import signal
import sys
import threading
import time
import traceback
from typing import Any

from .. import frames
from ..protocol import Observe
from ..provenance.instrument import TRACKER
from ..provenance.tracker import Tracker
from . import children, footprint, patches, pytest_plugin
from .journal import Journal

EXIT_SECONDS, IDLE_SECONDS = 2, 5
REAL_IDLE_SECONDS = 10


def main(how: Observe) -> None:
    frames.START = how.start or frames.START
    journal = Journal(how.folder, how.real)
    journal.open()
    tracker = Tracker(journal.write, how.trail)

    def thread_failed(failure: Any) -> None:
        if not isinstance(failure.exc_value, SystemExit):
            journal.program_failed(failure.exc_value, in_thread=True)
            if not how.unhindered:
                _end_once_idle(how.real, 0)
        print_exception(failure)

    def failed(error: BaseException, status: int) -> None:
        journal.program_failed(error)
        if how.trail:
            tracker.failed(error)
        if not how.real:
            _exit_soon(status)
        elif not how.unhindered:
            _end_once_idle(how.real, status)

    if how.trail:
        setattr(builtins, TRACKER, tracker)
    else:
        children.watch_with_children(journal, how)
    print_exception, threading.excepthook = threading.excepthook, thread_failed
    patches.install(how.patches, followed=bool(how.trail))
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
            _run_as_main(how.script, followed=bool(how.trail))
    except SystemExit as error:
        if error.code not in (0, None):
            failed([*pytest_plugin.errors, error][0], error.code if isinstance(error.code, int) else 1)
        raise
    except BaseException as error:
        if not (isinstance(error, KeyboardInterrupt) and journal.has_failed):
            failed(error, 1)
        traceback.print_exc(file=sys.__stderr__)
        sys.exit(1)


def _exit_soon(status: int) -> None:
    """The program has failed. Python would wait for its other threads and processes, perhaps for ever."""
    timer = threading.Timer(EXIT_SECONDS, os._exit, [status])
    timer.daemon = True
    timer.start()


def _end_once_idle(real: bool, status: int) -> None:
    """After a failure, the program may wait for ever. The real run first gets Ctrl-C, to clean up."""

    def wait_until_idle(seconds: float) -> None:
        used = -math.inf
        while time.process_time() - used > 0.01 * seconds:
            used = time.process_time()
            time.sleep(seconds)

    def end() -> None:
        if real:
            wait_until_idle(REAL_IDLE_SECONDS)
            os.killpg(0, signal.SIGINT)
        wait_until_idle(IDLE_SECONDS)
        os._exit(status)

    threading.Thread(target=end, daemon=True).start()


def _run_as_main(script: str, followed: bool) -> None:
    """Unlike `runpy.run_path`, this leaves `__main__` in place for threads and exit handlers."""
    path = os.path.normpath(os.path.join(frames.START, script))
    main: Any = type(sys)("__main__")
    main.__file__ = path
    sys.modules["__main__"] = main
    exec(patches.code_of(path, followed), main.__dict__)
