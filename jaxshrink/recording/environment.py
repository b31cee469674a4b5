"""The interpreter in which a script or a stored recording is reduced."""

import re
import shutil
import sys
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from jaxshrink.errors import UsageError
from jaxshrink.execute.environments import Header, Interpreter, build, choose_interpreter, read_header
from jaxshrink.execute.environments.packages import has_all, with_the_same_device
from jaxshrink.execute.environments.pins import pins_for
from jaxshrink.execute.machines import without_device_packages
from jaxshrink.execute.session import Log, Options
from jaxshrink.recording.inputs import Script

# Installing a package runs its code sooner or later, so a recording can ask for no others than these.
_KNOWN = re.compile(r"jax|jaxlib|numpy|scipy|libtpu|jax[-_]metal|jax[-_]cuda1[23][-_](?:plugin|pjrt)")


def installable(packages: Mapping[str, str]) -> dict[str, str]:
    return {name: version for name, version in packages.items() if _KNOWN.fullmatch(name)}


def _has_the_device(packages: Mapping[str, str]) -> bool:
    """Whether this machine may have what they were installed for. CUDA's libraries alone take gigabytes."""
    if "libtpu" in packages:
        return any(Path("/dev").glob("accel[0-9]*")) or any(Path("/dev/vfio").glob("[0-9]*"))
    return sys.platform == "darwin" or shutil.which("nvidia-smi") is not None


def interpreter_for_recording(
    python: str, packages: Mapping[str, str], platform: str | None, options: Options, log: Log
) -> Interpreter:
    """The one of --python, else the usual one if it has the same JAX, else a new one."""
    if options.python:
        return choose_interpreter(options.python, None)
    if "jax" not in packages:
        raise UsageError(f"{options.script} does not say which JAX it was made with. Pass --python.")
    pins = pins_for(installable(packages))
    if options.target or platform == "cpu" or not _has_the_device(packages):
        pins = without_device_packages(pins)
    if others := sorted(packages.keys() - installable(packages).keys()):
        log.note(f"To use the recorded {', '.join(others)}, install that yourself and pass --python.")
    if has_all((usual := choose_interpreter(None, None)).path, pins):
        return Interpreter(usual.path, f"{usual.why}, which has the recorded JAX")
    header = Header(f"=={'.'.join(python.split('.')[:2])}.*", pins)
    building = partial(log.say, f"Building an environment with {', '.join(pins)}.", shareable=True)
    try:
        return Interpreter(build(header, wheels_only=True, on_build=building), "built from the recording")
    except UsageError as error:
        raise UsageError(f"{error}\nPass an interpreter that has the recorded JAX with --python.") from None


def interpreter_for_script(options: Options, script: Script | None, log: Log) -> Interpreter:
    """That of --python, else one with what the script's header or pip lines ask for, else the usual."""
    header = read_header(script.text, script.path.parent) if script else None
    wanted = script.requirements if script else ()
    if options.target:
        header = header and replace(header, requirements=without_device_packages(header.requirements))
        wanted = without_device_packages(wanted)
    building = partial(log.say, "Building the environment that the script asks for.", shareable=True)
    chosen = choose_interpreter(options.python, header, on_build=building)
    if not wanted or options.python or header or has_all(chosen.path, wanted):
        return chosen
    header = Header(None, ("jax", *wanted)) if options.target else with_the_same_device(chosen.path, wanted)
    built = choose_interpreter(None, header, on_build=building)
    return replace(built, why="built from its pip install lines")
