"""Environments as they were while one JAX release was the newest."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path

from packaging.version import Version

from jaxshrink.errors import UsageError
from jaxshrink.execute.environments import Header, Release, build, find_release

OLDEST_SUPPORTED = Version("0.4.25")


def jax_releases(first: Version | None, last: Version | None) -> list[Version]:
    """JAX's releases from `first` to `last`, without the yanked ones."""
    found: list[Version] = []
    release = find_release(f"jax>={first or OLDEST_SUPPORTED}", lowest=True)
    while release and (last is None or release.version <= last):
        found.append(release.version)
        release = successor(release.version)
    return found


def newest_jax() -> Version:
    if not (release := find_release("jax")):
        raise UsageError("The package index has no JAX.")
    return release.version


def build_period(
    jax: Version,
    others: Sequence[str],
    python: str | None,
    *,
    until: datetime | None = None,
    precompile: bool = True,
) -> Path:
    """An interpreter with this JAX and `others`, from wheels; on `python` if it can be, else on another.

    What is not pinned is as it was when the next JAX came out, or at `until` if that is earlier.
    """
    requirements = (f"jax=={jax}", f"jaxlib<={jax}", *others)
    own = find_release(f"jax=={jax}")
    as_of = None
    following = successor(jax)
    ends = [day for day in (until, following.uploaded if following else None) if day]
    if own and own.uploaded and ends:
        # A reporter may have kept an old JAX beside a later library.
        pinned = [find_release(requirement) for requirement in others if "==" in requirement]
        later = [r.uploaded + timedelta(days=1) for r in [own, *pinned] if r and r.uploaded]
        as_of = max(min(ends), *later).isoformat()
    # Last, the Python that was a year or two old then (3.11 in 2024), which uv may have to download.
    contemporary = [f"==3.{own.uploaded.year - 2013}.*"] if own and own.uploaded else []
    errors = []
    for choice in dict.fromkeys([python, None, *contemporary]):
        try:
            return build(Header(choice, requirements), as_of=as_of, wheels_only=True, precompile=precompile)
        except UsageError as error:
            errors.append(error)
    raise errors[1 if python else 0]


def successor(version: Version) -> Release | None:
    return find_release(f"jax>{version}", lowest=True)
