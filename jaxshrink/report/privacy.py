"""Take the user's paths, name and host out of text that they will publish."""

import contextlib
import getpass
import re
import socket
from pathlib import Path

_IN_PACKAGE = re.compile(r"(?<![\w.])/[^\s\"']*?/(?:site|dist)-packages/")
_PATH = re.compile(r"(?<![\w.:/])(?:/[^\s/\"':,()]+){2,}")
# Accounts and hosts with these names identify nobody, and the words are common in error messages.
_COMMON = {"root", "user", "admin", "localhost", "ubuntu", "runner", "jax", "test", "host"}


def scrubbed(text: str) -> str:
    """A library's file keeps its path within the package, and any other file only its name."""
    text = _IN_PACKAGE.sub("", text.replace(f"{Path.home()}/", "/home/user/"))
    text = _PATH.sub(lambda path: "~" if Path(path[0]) == Path.home() else Path(path[0]).name, text)
    names = {socket.gethostname(): "<host>", socket.gethostname().split(".")[0]: "<host>"}
    with contextlib.suppress(KeyError, OSError):  # a container's account may have no name
        names[getpass.getuser()] = "<user>"
    for name, stand_in in names.items():
        if name and name not in _COMMON:
            text = re.sub(rf"(?<![A-Za-z\d]){re.escape(name)}(?![A-Za-z\d])", stand_in, text)
    return text
