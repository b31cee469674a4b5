"""Mounts and a network of this process's own. Both vanish when its last descendant ends."""

import _socket
import contextlib
import errno
import os
import re
import signal
import struct

from .calls import call

NEW_MOUNTS, NEW_HOST_NAME, NEW_USERS, NEW_PIDS, NEW_NETWORK = 1 << 17, 1 << 26, 1 << 28, 1 << 29, 1 << 30
READ_ONLY, NO_DEVICES, REMOUNT, BIND, RECURSIVE, PRIVATE, DETACH = 1, 4, 32, 1 << 12, 1 << 14, 1 << 18, 2
OPTIONS = {"nosuid": 2, "nodev": NO_DEVICES, "noexec": 8}  # a remount must repeat them
SET_INTERFACE_FLAGS, UP = 0x8914, 1
# CUDA names its threads through /proc, so that stays writable. Root could change the system through these.
KERNEL_SETTINGS = ["/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus"]
STANDARD_STREAMS = {"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"}


def overlay(places: list[str], writable: list[str]) -> None:
    """Make all but `writable` read-only. Writes to `places` succeed, but go only to memory."""
    cwd = os.getcwd()
    _unshare(NEW_MOUNTS | NEW_NETWORK)
    mounts = _mounts()
    for path in writable:
        _bind(path, path)
    kept = {path: _descriptor(path) for path in writable}
    # An overlay would hide the mounts below its folder.
    folders = {os.path.realpath(place) for place in places if os.path.isdir(place)}
    folders = {folder for folder in folders if not any(_is_below(point, folder) for point in mounts)}
    lower = {f: _descriptor(f) for f in sorted(folders) if not any(_is_below(f, other) for other in folders)}
    _protect(mounts, but=writable)
    call("mount", "tmpfs", writable[0], "tmpfs", 0, "size=25%")
    os.chdir(writable[0])
    for number, (folder, source) in enumerate(lower.items()):
        os.mkdir(f"upper{number}")
        os.mkdir(f"work{number}")
        layers = f"lowerdir={source},upperdir=upper{number},workdir=work{number},userxattr"
        with contextlib.suppress(OSError):  # before Linux 5.11, or on some file systems; it stays read-only
            call("mount", "overlay", folder, "overlay", NO_DEVICES, layers)
    for path, source in kept.items():
        _bind(source, path, recursive=False)
    os.chdir(cwd)


def show_only(readable: list[str], scratch: str, devices: list[str]) -> None:
    """Enter an empty file system with just these in it, and with no other process in sight."""
    cwd = os.getcwd()
    _unshare(NEW_MOUNTS | NEW_NETWORK | NEW_PIDS | NEW_HOST_NAME)
    call("sethostname", "sandbox", len("sandbox"))
    _go_on_under_a_new_init()
    for name in ("tmp", "shm", "root"):
        os.makedirs(f"{scratch}/{name}", exist_ok=True)
    root, writable = f"{scratch}/root", {"/tmp": f"{scratch}/tmp", "/dev/shm": f"{scratch}/shm"}
    writable |= {path: path for path in [scratch, *devices]}
    call("mount", "tmpfs", root, "tmpfs", 0, None)
    for path, source in writable.items():
        _bind(source, _made(root + path, like=source), recursive=False)
    for path in sorted(filter(os.path.exists, readable)):
        if not any(_is_below(path, other) for other in readable):
            _bind(path, _made(root + path, like=path))
    _write_accounts(_made(f"{root}/etc", like="/"))
    for name, number in STANDARD_STREAMS.items():
        os.symlink(f"/proc/self/fd{number}", f"{root}/dev/{name}")
    call("mount", "proc", _made(f"{root}/proc", like="/"), "proc", sum(OPTIONS.values()), None)
    os.chdir(root)
    call("pivot_root", ".", ".")
    call("umount2", ".", DETACH)
    _protect(_mounts(), but=[*writable])
    os.chdir(cwd)


def _unshare(flags: int) -> None:
    user, group = os.geteuid(), os.getegid()
    try:
        call("unshare", flags)  # root needs no user namespace, in which it could not read others' files
    except PermissionError:
        call("unshare", flags | NEW_USERS)
        _write("/proc/self/setgroups", "deny")
        _write("/proc/self/uid_map", f"{user} {user} 1")
        _write("/proc/self/gid_map", f"{group} {group} 1")
    call("mount", None, "/", None, RECURSIVE | PRIVATE, None)
    with contextlib.suppress(OSError), contextlib.closing(_socket.socket()) as any_socket:
        call("ioctl", any_socket.fileno(), SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))


def _go_on_under_a_new_init() -> None:
    """The first process of a namespace ignores signals, so the command is the second. We end as it does."""
    statuses, status = os.pipe()
    if os.fork():
        os.close(status)
        code = int(os.read(statuses, 16) or 1)
        if code < 0:
            with contextlib.suppress(OSError):  # SIGKILL has no handler
                signal.signal(-code, signal.SIG_DFL)
            os.kill(os.getpid(), -code)
        os._exit(code)
    if command := os.fork():
        while (ended := os.wait())[0] != command:
            pass
        os.write(status, b"%d" % os.waitstatus_to_exitcode(ended[1]))
        os._exit(0)


def _mounts() -> dict[str, int]:
    """Each mount point, with its flags."""
    found = {}
    with open("/proc/self/mountinfo", "rb") as lines:
        for point, options in (line.split()[4:6] for line in lines):
            path = os.fsdecode(re.sub(rb"\\(\d{3})", lambda octal: bytes([int(octal[1], 8)]), point))
            found[path] = sum(OPTIONS.get(option, 0) for option in options.decode().split(","))
    return found


def _make_read_only(mounts: dict[str, int]) -> None:
    for point, flags in mounts.items():
        try:
            call("mount", None, point, None, REMOUNT | BIND | READ_ONLY | NO_DEVICES | flags, None)
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.ENOENT, errno.EINVAL, errno.ENOTCONN, errno.ESTALE):
                raise  # those mean that no path leads to the mount


def _protect(mounts: dict[str, int], but: list[str]) -> None:
    """Make the other mounts read-only, and of /proc only the kernel's settings."""
    _make_read_only({point: flags for point, flags in mounts.items() if point not in ("/proc", *but)})
    for path in filter(os.path.exists, KERNEL_SETTINGS):
        _bind(path, path)
        _make_read_only({path: _mounts()["/proc"]})


def _write_accounts(etc: str) -> None:
    _write(f"{etc}/passwd", f"user:x:{os.getuid()}:{os.getgid()}::/tmp:/bin/sh\n")
    _write(f"{etc}/group", f"user:x:{os.getgid()}:\n")
    _write(f"{etc}/hosts", "127.0.0.1 localhost sandbox\n")


def _bind(source: str, path: str, recursive: bool = True) -> None:
    call("mount", source, path, None, BIND | (RECURSIVE if recursive else 0), None)


def _made(path: str, like: str) -> str:
    """A folder or an empty file to mount `like` on."""
    os.makedirs(path if os.path.isdir(like) else os.path.dirname(path), exist_ok=True)
    if not os.path.exists(path):
        _write(path, "")
    return path


def _descriptor(path: str) -> str:
    """A path that still leads there once another mount hides it, and that has no comma in it."""
    return f"/proc/self/fd/{os.open(path, os.O_PATH)}"


def _is_below(path: str, folder: str) -> bool:
    return path != folder and path.startswith(os.path.join(folder, ""))


def _write(path: str, text: str) -> None:
    with open(path, "w") as file:
        file.write(text)
