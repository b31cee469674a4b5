"""Landlock, with which a process gives up its rights to files (Linux 5.13) and to signals (6.12)."""

import errno
import os
import struct

from .calls import call

EXECUTE, WRITE_FILE, READ_FILE, READ_FOLDER, REFER, TRUNCATE = (1 << bit for bit in (0, 1, 2, 3, 13, 14))
REMOVE_AND_MAKE = sum(1 << bit for bit in range(4, 13))
READING = EXECUTE | READ_FILE | READ_FOLDER
OF_A_FILE = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE
ABSTRACT_SOCKETS_AND_SIGNALS = 0b11
ASK_FOR_THE_VERSION, PATH_BENEATH = 1, 1


def version() -> int:
    try:
        return call("landlock_create_ruleset", None, 0, ASK_FOR_THE_VERSION)
    except OSError:
        return 0


def scopes_signals() -> bool:
    return version() >= 6


def scope_signals() -> None:
    if scopes_signals():
        _enforce(0, {})


def restrict(writable: list[str], readable: list[str] | None) -> None:
    """With `readable`, nothing else can be read."""
    if readable is not None and not scopes_signals():
        raise OSError(errno.ENOSYS, "before Linux 6.12, Landlock lets a stranger signal other processes")
    rights = WRITE_FILE | REMOVE_AND_MAKE | (REFER if version() >= 2 else 0)
    rights |= TRUNCATE if version() >= 3 else 0
    if readable is None:
        _enforce(rights, dict.fromkeys(writable, rights))
    else:
        shown = dict.fromkeys([*readable, "/proc", "/etc/passwd", "/etc/group", "/etc/hosts"], READING)
        _enforce(rights | READING, shown | dict.fromkeys(writable, rights | READING))


def _enforce(handled: int, granted: dict[str, int]) -> None:
    attributes = struct.pack("QQQ", handled, 0, ABSTRACT_SOCKETS_AND_SIGNALS if scopes_signals() else 0)
    ruleset = call("landlock_create_ruleset", attributes, len(attributes), 0)
    for path, rights in granted.items():
        if os.path.exists(path):
            fitting = rights if os.path.isdir(path) else rights & OF_A_FILE
            rule = struct.pack("=Qi", fitting, os.open(path, os.O_PATH))
            call("landlock_add_rule", ruleset, PATH_BENEATH, rule, 0)
    call("landlock_restrict_self", ruleset, 0)
