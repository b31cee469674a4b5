"""An environment as close to a stranger's word as can safely be had."""

from collections.abc import Iterator
from pathlib import Path

from packaging.version import Version

from jaxshrink.environments import Header, find_release
from jaxshrink.errors import UsageError
from jaxshrink.triage.job import Settings
from jaxshrink.triage.packages import name_of
from jaxshrink.triage.period import OLDEST_SUPPORTED, build_period


def pinned_versions(header: Header, settings: Settings) -> dict[str, str]:
    names = {name_of(requirement) for requirement in header.requirements} & settings.allowed
    return {name: version for name in sorted(names) if (version := header.pin(name))}


def environment(versions: dict[str, str], packages: set[str]) -> tuple[Path, Header, list[str]]:
    """An interpreter as close to the reported versions as can be had, and notes on each difference."""
    jax, notes = _nearest_jax(versions.get("jax"))
    wanted = {"jaxlib", "numpy", "scipy", *packages} - {"jax"}
    pins = {} if notes and "jax" in versions else {n: v for n, v in versions.items() if n in wanted}
    python = f"=={'.'.join(versions['python'].split('.')[:2])}.*" if "python" in versions else None
    if python and Version(versions["python"]) < Version("3.9"):
        python = None
    errors = []
    for kept in _fewer_and_fewer(pins):
        others = sorted([*(f"{n}=={v}" for n, v in kept.items()), *(packages - {"jax", "jaxlib", *kept})])
        try:
            interpreter = build_period(jax, others, python)
        except UsageError as error:
            errors.append(error)
            continue
        if dropped := [f"{name} {version}" for name, version in pins.items() if name not in kept]:
            notes.append(f"The reported {', '.join(dropped)} gave way to what fits jax {jax}.")
        return interpreter, _installed(interpreter, {"jax", *wanted}), notes
    raise errors[-1]


def _fewer_and_fewer(pins: dict[str, str]) -> Iterator[dict[str, str]]:
    yield pins
    if "jaxlib" in pins and len(pins) > 1:
        yield {"jaxlib": pins["jaxlib"]}
    if pins:
        yield {}


def _nearest_jax(reported: str | None) -> tuple[Version, list[str]]:
    if reported and Version(reported) < OLDEST_SUPPORTED:
        note = f"The reported release ({reported}) is too old to shrink; jax {OLDEST_SUPPORTED} was used."
        return OLDEST_SUPPORTED, [note]
    if reported and (exact := find_release(f"jax=={reported}")):
        return exact.version, []
    if not (nearest := find_release(f"jax<={reported}" if reported else "jax")):
        raise UsageError("The package index has no JAX.")
    why = f"jax {reported} is no release" if reported else "The report names no JAX version"
    return nearest.version, [f"{why}; jax {nearest.version} was used."]


def _installed(python: Path, packages: set[str]) -> Header:
    """Pins for what was really installed, so that the recovered file runs the same elsewhere."""
    site = next(python.parents[1].glob("lib/python*/site-packages"))
    found = (folder.stem.partition("-") for folder in site.glob("*.dist-info"))
    pins = sorted(f"{name_of(name)}=={version}" for name, _, version in found if name_of(name) in packages)
    return Header(f"=={site.parent.name.removeprefix('python')}.*", tuple(pins))
