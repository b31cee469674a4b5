"""What an interpreter has installed."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from jaxshrink.execute.environments.header import Header
from jaxshrink.execute.environments.pins import pins_for
from jaxshrink.execute.processes import Free, run

_LIST = """
import importlib.metadata, json
found = {}
for package in importlib.metadata.distributions():
    record = package.read_text("top_level.txt") or package.read_text("RECORD") or ""
    modules = {line.split(",")[0].split("/")[0].split(".")[0] for line in record.splitlines()}
    found.setdefault(package.metadata["Name"] or "", (package.version, sorted(modules)))
print("\\n" + json.dumps(found))
"""
SECONDS = 60
_PLUGIN = re.compile(r"libtpu.*|jax-(cuda|rocm|metal|mps|neuron).*")


def installed(python: Path) -> dict[str, tuple[str, list[str]]]:
    """The version of each distribution, and the modules that it provides."""
    ending = run([python, "-c", _LIST], Free.A_TOOL, cwd=python.parent, seconds=SECONDS)
    lines = [line for line in ending.output.splitlines() if line.startswith('{"')]
    return {canonicalize_name(name): entry for name, entry in json.loads([*lines, "{}"][0]).items()}


def python_version(python: Path) -> str:
    """As in "3.12"."""
    code = "import sys; print(); print(*sys.version_info[:2], sep='.')"
    return run([python, "-S", "-c", code], Free.A_TOOL, cwd=python.parent, seconds=SECONDS).output.split()[-1]


def pins_of(python: Path, modules: Iterable[str]) -> tuple[str, ...]:
    """Requirements for the distributions that provide these top-level modules."""
    wanted = set(modules)
    providers = installed(python).items() if wanted else ()
    return pins_for({name: version for name, (version, given) in sorted(providers) if wanted & set(given)})


def with_the_same_device(python: Path, wanted: tuple[str, ...]) -> Header:
    """For an environment with `wanted`, whose JAX runs on the device that this interpreter's does."""
    found = installed(python)
    own = {name: found[name][0] for name in found if name in ("jax", "jaxlib") or _PLUGIN.fullmatch(name)}
    pins = list(map(Requirement, pins_for(own)))
    if not (plugins := [pin.name for pin in pins if _PLUGIN.fullmatch(pin.name)]):
        return Header(None, ("jax", *wanted))
    asked = [r for r in map(Requirement, wanted) if canonicalize_name(r.name) in own]
    if all(r.specifier.contains(own[canonicalize_name(r.name)], True) for r in asked):
        return Header(f"=={python_version(python)}.*", (*map(str, pins), *wanted))
    # Another release is wanted. JAX's extras bring the plugin that fits it.
    return Header(None, ("jax", *sorted({*map(_extra_for, plugins)}), *wanted))


def _extra_for(plugin: str) -> str:
    if cuda := re.match(r"jax-(cuda\d+)", plugin):
        return f"jax[{cuda[1]}]"
    if plugin.startswith("jax-rocm"):
        return "jax[rocm,rocm7-local]"  # a release has one of the two
    return "jax[tpu]" if plugin.startswith("libtpu") else plugin


def has_all(python: Path, requirements: Iterable[str]) -> bool:
    versions = {name: version for name, (version, _) in installed(python).items()}
    wanted = [(canonicalize_name(r.name), r.specifier) for r in map(Requirement, requirements)]
    return all(name in versions and allowed.contains(versions[name], True) for name, allowed in wanted)
