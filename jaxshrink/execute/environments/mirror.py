"""The mirror of PyPI that pip is set to use. uv reads none of pip's settings."""

import configparser
import os
import re
import sys
from pathlib import Path

from jaxshrink.errors import UsageError

_FOR_UV = {"index-url": "UV_DEFAULT_INDEX", "trusted-host": "UV_INSECURE_HOST", "cert": "SSL_CERT_FILE"}
_UVS_OWN = re.compile(r"^[^#\n]*(?:(?<!extra-)index-url|default *= *true)", re.MULTILINE)


def mirror_variables(uv_table: str) -> dict[str, str]:
    """The variables that lead uv to it, unless uv's settings or a script's table replace PyPI themselves."""
    system, user = _folders()
    files = [f"{folder}/uv/uv.toml" for folder in [*system, "/etc", *user]]
    files.append(os.environ.get("UV_CONFIG_FILE", ""))
    own = [Path(file).read_text("utf-8", "replace") for file in files if os.access(file, os.R_OK)]
    if os.environ.get("UV_INDEX_URL") or any(map(_UVS_OWN.search, [uv_table, *own])):
        return {}
    given = _pips_settings()
    if "index-url" not in given:
        return {}
    return {variable: given[name] for name, variable in _FOR_UV.items() if name in given}


def _pips_settings() -> dict[str, str]:
    """A later file overrides an earlier one, and a variable overrides them all."""
    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    system, user = ([folder / "pip" for folder in folders] for folders in _folders())
    folders = [*system, Path("/etc"), Path.home() / ".pip", *user, Path(sys.prefix)]
    files = configparser.RawConfigParser()
    try:
        if chosen != os.devnull:
            files.read([*(folder / "pip.conf" for folder in folders), chosen])
    except (configparser.Error, UnicodeError) as error:
        cause = str(error).splitlines()[0]
        raise UsageError(
            f"Cannot read pip's settings: {cause}\n`pip config debug` lists their files."
        ) from None
    settings = [item for name in ("global", "install") if name in files for item in files.items(name)]
    settings += [(name[4:], value) for name, value in os.environ.items() if name.startswith("PIP_")]
    return {name.lower().replace("_", "-"): " ".join(value.split()) for name, value in settings if value}


def _folders() -> tuple[list[Path], list[Path]]:
    """Where the system and the user keep settings, on Linux and on macOS."""
    system = [*os.environ.get("XDG_CONFIG_DIRS", "/etc/xdg").split(":"), "/Library/Application Support"]
    user = [os.environ.get("XDG_CONFIG_HOME") or "~/.config", "~/Library/Application Support"]
    return [Path(folder) for folder in system], [Path(folder).expanduser() for folder in user]
