"""Start the probe in an interpreter that has no jaxshrink: `python boot.py MODULE MESSAGE`."""

import gc
import importlib
import importlib.util
import os
import sys
from typing import Any

# No user's module has this name, and loading by location adds nothing to the interpreter's path.
PACKAGE = "_jaxshrink_probe"
FOLDER = os.path.dirname(os.path.realpath(__file__))
TARGET_VARIABLE = "JAXSHRINK_TARGET"  # describes an absent accelerator to compile for


def load(module: str) -> Any:
    if PACKAGE not in sys.modules:
        spec = importlib.util.spec_from_file_location(
            PACKAGE, os.path.join(FOLDER, "__init__.py"), submodule_search_locations=[FOLDER]
        )
        assert spec is not None
        sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    return importlib.import_module(f"{PACKAGE}.{module}")


def main() -> None:
    if sys.argv[1] == "check.worker":  # Python's usual rate takes a fifth of importing and tracing
        gc.set_threshold(50_000)
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != FOLDER]
    if target := os.environ.pop(TARGET_VARIABLE, None):
        load("target").install(target)
    load(sys.argv[1]).main(load("protocol").parse(sys.argv[2]))


if __name__ == "__main__":
    main()
