"""Hear from the kernel of each system call with which a run would reach outside, and note or refuse it.

The walls stop a write without telling anyone. The witness is how we know that a candidate tried.
"""

import contextlib
import errno
import fcntl
import os
import re
import select
import socket
import struct
import threading
from collections.abc import Mapping, Sequence
from ctypes import c_int32
from pathlib import Path

import psutil

from jaxshrink.execute.confinement.linux import calls
from jaxshrink.execute.confinement.walls import Walls

RECEIVE, SEND, CONTINUE = 0xC0502100, 0xC0182101, 1  # from linux/seccomp.h
NOTIFICATION, RESPONSE = struct.Struct("QII iIQ6Q"), struct.Struct("QqiI")
CURRENT_FOLDER, LONGEST_PATH, NETLINK = -100, 4096, 16
MOST_TRIES = 20

_NAMES = {number: name for name, number in calls.NUMBERS.items()}
_ITS_OWN = re.compile(
    r"/dev/(fd/\d+|std(out|err)|tty)|/proc/self/(fd/\d+|(task/\d+/)?comm)"
    r"|/dev/shm/(sem\.|psm_|nccl-|cuda[._]|__KMP)[^/]*|(pipe|socket|anon_inode):.*|/memfd:.*"
)
# Libraries use these on their own account, and do without them. Trying is no sign of what the program does.
_CACHES = re.compile(r"/(\.cache|\.nv|\.keras|\.config(/matplotlib|$)|__pycache__)(/|$)")
_SERVICES = re.compile(r"nscd|/userdb/|/sss/|nvidia|^\0cuda")


class Witness:
    """Give `channel` to the process, and then `attend` to it."""

    def __init__(self, walls: Walls, env: Mapping[str, str]) -> None:
        self._walls, self._writable = walls, [walls.scratch, *map(Path, walls.devices(env))]
        self._ours, self._theirs = socket.socketpair()
        self.channel = self._theirs.fileno()
        self._tries: dict[str, None] = {}
        self._made: set[Path] = set()  # by the run, which may therefore delete them

    def attend(self, leader: int) -> None:
        """Until the process and all that it started have ended."""
        self._leader, self._is_over = leader, False
        self._theirs.close()
        threading.Thread(target=self._listen, daemon=True).start()

    def close(self) -> None:
        self._is_over = True

    def take_tries(self) -> tuple[str, ...]:
        """What it has tried since the last call, each as a phrase such as "writes to /data/log"."""
        tries, self._tries = self._tries, {}
        return tuple(tries)

    def _listen(self) -> None:
        with self._ours:
            listeners = socket.recv_fds(self._ours, 1, 1)[1]  # none, if the process could not confine itself
        for listener in listeners:
            (poll := select.poll()).register(listener, select.POLLIN)
            while not self._is_over and (events := dict(poll.poll(500))).get(listener) != select.POLLHUP:
                with contextlib.suppress(OSError):  # the caller has died meanwhile
                    if events:
                        fcntl.ioctl(listener, RECEIVE, buffer := bytearray(NOTIFICATION.size))
                        identity, thread, _, number, _, _, *arguments = NOTIFICATION.unpack(buffer)
                        allowed = self._allows(thread, number, arguments)
                        verdict = (0, CONTINUE) if allowed else (-errno.EACCES, 0)
                        fcntl.ioctl(listener, SEND, RESPONSE.pack(identity, 0, *verdict))
            os.close(listener)

    def _allows(self, thread: int, number: int, arguments: Sequence[int]) -> bool:
        name = _NAMES[number]
        try:
            if name in calls.SIGNALLING:
                allowed = self._allows_signal(c_int32(arguments[0]).value, arguments[1 + ("tg" in name)])
            elif name in calls.ADDRESSING:
                allowed = self._allows_address(thread, name, arguments[calls.ADDRESSING[name]])
            elif name in calls.MESSAGING:
                (pointer,) = struct.unpack("P", _read(thread, arguments[1], 8))
                allowed = self._allows_address(thread, name, pointer)
            else:
                places = calls.OPENING[name][0] if name in calls.OPENING else calls.CHANGING[name]
                paths = [_path(thread, arguments, *place) for place in places]
                verdicts = [self._allows_change(name, path, is_first=path is paths[0]) for path in paths]
                allowed = all(verdicts)
        except (OSError, ValueError, OverflowError, struct.error):  # what it aims at cannot be read
            allowed = False
        return allowed or not self._walls.means.confines

    def _allows_change(self, name: str, path: str, is_first: bool) -> bool:
        if _ITS_OWN.fullmatch(path):
            return True
        folder, last = os.path.split(path.rstrip("/"))
        real = Path(os.path.realpath(folder), last) if name in calls.NAMING else Path(os.path.realpath(path))
        real = Path(os.path.normpath(real))
        deletes = is_first and name.startswith(("unlink", "rmdir", "rename"))
        if any(map(real.is_relative_to, self._writable)):
            if not os.path.lexists(real):
                self._made.add(real)
            elif deletes and self._made.isdisjoint([real, *real.parents]):
                self._note(f"deletes {real.name}")  # in the scratch folder, it stands for one of the user's
            return True
        if self._walls.scratch.is_relative_to(real) and "mkdir" in name:
            return True
        if not _CACHES.search(str(real)):
            self._note(f"{'deletes' if deletes else 'writes to'} {real}")
        # A read-only mount would let a write to a named pipe through.
        is_thrown_away = self._walls.means.name == "overlay" and not real.is_fifo()
        return is_thrown_away or ("mkdir" in name and real.exists())

    def _allows_address(self, thread: int, name: str, pointer: int) -> bool:
        if not pointer:
            return True
        address = _read(thread, pointer, 110)
        (family,) = struct.unpack_from("H", address)
        has_its_own_network = self._walls.means.name == "overlay"
        if family == NETLINK or (name == "bind" and family == socket.AF_UNIX):
            return True
        if family != socket.AF_UNIX:
            if name != "bind":
                self._note("uses the network")
            return has_its_own_network
        path = os.fsdecode(address[2:3] + address[3:].partition(b"\0")[0])
        if path[0] != "\0" and Path(_cwd(thread), path).resolve().is_relative_to(self._walls.scratch):
            return True
        if not _SERVICES.search(path):
            self._note("talks to another process")
        return has_its_own_network and path[0] == "\0"

    def _allows_signal(self, target: int, number: int) -> bool:
        if target == 0 or number == 0:
            return True
        with contextlib.suppress(psutil.Error, ProcessLookupError):
            family = [process.pid for process in psutil.Process(abs(target)).parents()]
            if self._leader not in [os.getsid(abs(target)), *family]:
                self._note("signals another process")
                return False
        return target != -1

    def _note(self, phrase: str) -> None:
        if len(self._tries) < MOST_TRIES:
            self._tries[phrase] = None


def _path(thread: int, arguments: Sequence[int], folder: int | None, name: int | None) -> str:
    path = ""
    if name is not None and arguments[name]:
        path = os.fsdecode(_read(thread, arguments[name], LONGEST_PATH).partition(b"\0")[0])
    if os.path.isabs(path):
        return path
    descriptor = CURRENT_FOLDER if folder is None else c_int32(arguments[folder]).value
    start = _cwd(thread) if descriptor == CURRENT_FOLDER else os.readlink(f"/proc/{thread}/fd/{descriptor}")
    return os.path.join(start, path) if path else start


def _cwd(thread: int) -> str:
    return os.readlink(f"/proc/{thread}/cwd")


def _read(thread: int, pointer: int, size: int) -> bytes:
    """Up to `size` bytes of its memory."""
    with open(f"/proc/{thread}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), size, pointer)
