"""Run a candidate in a notebook's own kernel, and leave the kernel as it was."""

from __future__ import annotations

import contextlib
import io
import os
import sys
from typing import Any

import jax

from ..capture.computation import configuration
from ..compat import hooks
from ..protocol import Answered, Request
from .worker import Checker, answer

OF_THE_BACKEND = ("jax_platforms", "jax_platform_name", "jax_num_cpu_devices")  # which has started


def answer_here(request: Request, defaults: dict[str, Any], marker: str) -> Answered:
    """The notebook's options go back to their `defaults`, or a repro could do without one that it needs."""
    own = {name: value for name, value in configuration().items() if defaults.get(name, value) != value}
    own = {name: value for name, value in own.items() if name not in OF_THE_BACKEND}
    folder, variables, main, arguments = os.getcwd(), dict(os.environ), sys.modules["__main__"], sys.argv
    checker = Checker(marker)
    try:
        for name in own:
            jax.config.update(name, defaults[name])
        hooks.install(checker)
        with contextlib.redirect_stdout(io.StringIO()):
            return answer(checker, request)
    finally:
        hooks.stop_listening()
        checker.close()
        for name, value in own.items():
            jax.config.update(name, value)
        os.chdir(folder)
        for name in os.environ.keys() - variables.keys():
            del os.environ[name]
        os.environ.update(variables)
        sys.modules["__main__"], sys.argv = main, arguments
