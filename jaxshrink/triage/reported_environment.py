"""An environment as close to a stranger's word as can safely be had."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from packaging.version import Version

from jaxshrink.errors import UsageError
from jaxshrink.execute.environments import Header, find_release
from jaxshrink.triage.job import Settings
from jaxshrink.triage.packages import LIBRARIES, name_of
from jaxshrink.triage.period import OLDEST_SUPPORTED, build_period, newest_jax, successor


@dataclass(frozen=True)
class JaxChoice:
    version: Version
    why: str = ""  # completes "jax 0.6.0 was used, because ..."; empty if it is the reported one
    keeps_pins: bool = True  # whether the other reported versions go with it


@dataclass(frozen=True)
class BuiltEnvironment:
    python: Path
    header: Header  # pins what was really installed
    notes: list[str]  # each difference from the report


def pinned_versions(header: Header, settings: Settings) -> dict[str, str]:
    names = {name_of(requirement) for requirement in header.requirements} & settings.allowed
    return {name: version for name in sorted(names) if (version := header.pin(name))}


def jax_choices(versions: Mapping[str, str], opened: datetime | None = None) -> list[JaxChoice]:
    """The releases that the reporter may have had, the likeliest first."""
    if "jax" in versions:
        choices = list(_named(versions["jax"], opened))
    elif opened and (release := find_release("jax", as_of=opened)):
        choices = [JaxChoice(release.version, "the report names none, so we took the newest of its day")]
    else:
        choices = [JaxChoice(newest_jax(), "the report names none, so we took the newest")]
    by_version: dict[Version, JaxChoice] = {}
    for choice in choices:
        if choice.version < OLDEST_SUPPORTED:
            whose = f"{choice.why}, which" if choice.why else f"the reported {choice.version}"
            choice = JaxChoice(OLDEST_SUPPORTED, f"{whose} is too old for jaxshrink", keeps_pins=False)
        by_version.setdefault(choice.version, choice)
    return list(by_version.values())


def _named(reported: str, opened: datetime | None) -> Iterator[JaxChoice]:
    if Version(reported) < OLDEST_SUPPORTED:
        yield JaxChoice(Version(reported))
        return
    exact = find_release(f"jax=={reported}")
    if exact and not (opened and exact.uploaded and exact.uploaded > opened):
        yield JaxChoice(exact.version)
        return
    # A nightly build carries the number of the release to come, which may already have the fix.
    if before := find_release(f"jax<={reported}", as_of=opened):
        why = f"{reported} was no release{' when the issue was opened' if opened else ''}"
        yield JaxChoice(before.version, why, keeps_pins=False)
    if exact:
        yield JaxChoice(exact.version)
    elif after := successor(Version(reported)):
        yield JaxChoice(after.version, f"{reported} is no release", keeps_pins=False)
    elif not before:
        yield JaxChoice(newest_jax(), f"{reported} is no release", keeps_pins=False)


def neighbours(version: Version) -> list[JaxChoice]:
    """The reporter may have built JAX's main branch, or not have upgraded yet."""
    releases = [successor(version), find_release(f"jax>={OLDEST_SUPPORTED},<{version}")]
    why = f"the code fails in another way with {version}"
    return [JaxChoice(release.version, why, keeps_pins=False) for release in releases if release]


def environment(
    choice: JaxChoice, versions: Mapping[str, str], packages: set[str], opened: datetime | None = None
) -> BuiltEnvironment:
    """This JAX, with as many of the other reported versions as fit it."""
    jax = choice.version
    notes = [f"jax {jax} was used, because {choice.why}."] if choice.why else []
    wanted = {"jaxlib", "numpy", "scipy", *packages} - {"jax"}
    pins = {name: version for name, version in versions.items() if name in wanted and choice.keeps_pins}
    python = f"=={'.'.join(versions['python'].split('.')[:2])}.*" if "python" in versions else None
    if python and Version(versions["python"]) < Version("3.9"):
        python = None
    # A library's later release may have the fix. For JAX alone the day would only multiply environments.
    until = opened if packages & LIBRARIES else None
    errors = []
    of_libraries = {name: version for name, version in pins.items() if name in LIBRARIES}
    for kept in [fewer for fewer in (pins, of_libraries) if fewer] + [{}]:
        others = sorted([*(f"{n}=={v}" for n, v in kept.items()), *(packages - {"jax", "jaxlib", *kept})])
        try:
            interpreter = build_period(jax, others, python, until=until)
        except UsageError as error:
            errors.append(error)
            continue
        if dropped := [f"{name} {version}" for name, version in pins.items() if name not in kept]:
            notes.append(f"The reported {', '.join(dropped)} gave way to what fits jax {jax}.")
        return BuiltEnvironment(interpreter, _installed(interpreter, {"jax", *wanted}), notes)
    raise errors[-1]


def _installed(python: Path, packages: set[str]) -> Header:
    """Pins for what was really installed, so that the recovered file runs the same elsewhere."""
    site = next(python.parents[1].glob("lib/python*/site-packages"))
    found = (folder.stem.partition("-") for folder in site.glob("*.dist-info"))
    pins = sorted(f"{name_of(name)}=={version}" for name, _, version in found if name_of(name) in packages)
    return Header(f"=={site.parent.name.removeprefix('python')}.*", tuple(pins))
