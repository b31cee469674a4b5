"""Which of a program's settings mean the same on another machine, and can do no harm there."""

import re
from collections.abc import Mapping
from typing import Any

from jaxshrink.probe.protocol import SETTINGS

LISTS_OF_FLAGS = ("XLA_FLAGS", "LIBTPU_INIT_ARGS")
# A setting with one of these in its name says where something is, or which devices and hosts there are.
_PLACES = {
    *("addr", "address", "addresses", "cache", "coordinator", "dir", "directory", "dump", "endpoint", "file"),
    *("filename", "flagfile", "home", "hostnames", "library", "path", "platforms", "plugin", "plugins"),
    *("port", "proxy", "root", "server", "socket", "target", "url", "visible"),
}
_OF_THE_MACHINE = ("jax_platform_name", "jax_cpu_collectives_implementation", "jax_xla_backend")
_NAME, _VALUE = re.compile(r"(?:--)?[A-Za-z]\w*", re.ASCII), re.compile(r"[\w.,=+'\"-]*", re.ASCII)


def is_portable(name: str, value: object) -> bool:
    if not _NAME.fullmatch(name) or name in _OF_THE_MACHINE or _PLACES & {*re.split("[_-]", name.lower())}:
        return False
    return bool(_VALUE.fullmatch(value)) if isinstance(value, str) else not isinstance(value, dict | list)


def portable_flags(text: str) -> list[str]:
    return [flag for flag in text.split() if flag[:2] == "--" and is_portable(*flag.partition("=")[::2])]


def with_portable_settings(plain: Mapping[str, Any]) -> dict[str, Any]:
    """Of a computation."""
    variables = {}
    for name, value in plain["flags"].items():
        if name in LISTS_OF_FLAGS:
            variables[name] = " ".join(portable_flags(value))
        elif name.startswith(SETTINGS) and is_portable(name, value):
            variables[name] = str(value)
    config = {name: value for name, value in plain["config"].items() if is_portable(name, value)}
    return {**plain, "flags": variables, "config": config}
