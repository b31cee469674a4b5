"""Python imports this in each process that an observed program starts, since it is on their PYTHONPATH."""

import importlib
import os
import sys


def _start():  # type: ignore[no-untyped-def]
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    if sys.hexversion >= 0x03090000:  # a program may start any Python
        import runpy

        boot = runpy.run_path(os.path.join(here, os.pardir, os.pardir, "boot.py"))
        boot["load"]("record.children").watch_this_child()
    this = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)  # the one that this file hides
    except ImportError:
        sys.modules[__name__] = this


_start()
