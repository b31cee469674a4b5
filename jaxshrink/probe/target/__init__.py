"""Compile for an absent accelerator, in an observed program and in a worker alike."""

from __future__ import annotations

import importlib.util
import json
import os
import sys


def install(description: str) -> None:
    """`description` is JSON, from `machines/target_machine.py`. Call this before JAX is imported."""
    fields = json.loads(description)

    def skipped(limit: str) -> None:
        with open(fields["skipped"], "a", encoding="utf-8") as file:
            print(limit, file=file)

    # Loaded by its location, since importing the package `compat` would import JAX too soon.
    name = f"{__name__.rpartition('.')[0]}.compat.absent_device"
    path = os.path.join(os.path.dirname(os.path.dirname(__file__)), "compat", "absent_device.py")
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.AbsentDevice(fields["platform"], fields["config"], skipped).install()
