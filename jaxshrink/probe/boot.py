"""Start the probe in an interpreter that has no jaxshrink: `python boot.py MODULE MESSAGE`."""

import importlib
import importlib.util
import os
import sys

# No user's module has this name, and loading by location adds nothing to the interpreter's path.
PACKAGE = "_jaxshrink_probe"
TARGET_VARIABLE = "JAXSHRINK_TARGET"  # describes an absent accelerator to compile for


def main() -> None:
    folder = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != folder]
    spec = importlib.util.spec_from_file_location(
        PACKAGE, os.path.join(folder, "__init__.py"), submodule_search_locations=[folder]
    )
    assert spec is not None
    sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    if target := os.environ.pop(TARGET_VARIABLE, None):
        importlib.import_module(f"{PACKAGE}.target").install(target)
    message = importlib.import_module(f"{PACKAGE}.protocol").parse(sys.argv[2])
    importlib.import_module(f"{PACKAGE}.{sys.argv[1]}").main(message)


if __name__ == "__main__":
    main()
