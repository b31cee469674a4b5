"""Which releases of a package exist, and since when. uv asks, so the user's index settings apply."""

import functools
import re
import sys
from dataclasses import dataclass
from datetime import datetime, timezone

from packaging.version import Version

from jaxshrink.environments.uv import UvError, uv
from jaxshrink.errors import UsageError
from jaxshrink.processes import scratch_folder


@dataclass(frozen=True)
class Release:
    version: Version
    uploaded: datetime | None  # not every index tells


@functools.cache
def find_release(requirement: str, *, lowest: bool = False) -> Release | None:
    """The newest or lowest release that fits. A yanked one fits only an exact pin."""
    # A Python of the far future lets no release out for being too new; compiled wheels need a real one.
    for python in ("3.99", "3.12"):
        try:
            lock = _resolve(requirement, python, "lowest" if lowest else "highest")
        except UvError as error:
            if "No solution found" not in str(error):
                raise UsageError(f"Cannot look up {requirement}.\n{error}") from None
            continue
        if version := re.search(r'^version = "(.+)"', lock, re.MULTILINE):
            times = re.findall(r"upload-time = ([\d-]+T[\d:]{8})", lock)
            uploaded = datetime.fromisoformat(min(times)).replace(tzinfo=timezone.utc) if times else None
            return Release(Version(version[1]), uploaded)
    return None


def _resolve(requirement: str, python: str, resolution: str) -> str:
    with scratch_folder() as folder:
        (folder / "requirements.in").write_text(requirement)
        return uv(
            *("pip", "compile", folder / "requirements.in", "--format", "pylock.toml", "--no-deps"),
            *("--only-binary", ":all:", "--resolution", resolution),
            *("--python", sys.executable, "--python-version", python),
        )
