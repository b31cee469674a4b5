"""A seccomp filter, which refuses system calls or holds them until the witness has seen them."""

import _socket
import _thread
import ctypes
import errno
import os
import struct

from . import calls

ALLOW, NOTIFY, KILL = 0x7FFF0000, 0x7FC00000, 0x80000000
REFUSE, LACK = 0x50000 | errno.EPERM, 0x50000 | errno.ENOSYS
LOAD, AND, IF_EQUAL, IF_AT_LEAST, IF_ANY_BIT, RETURN = 0x20, 0x54, 0x15, 0x35, 0x45, 0x06
NUMBER, ARCHITECTURE, ARGUMENTS = 0, 4, 16  # offsets in `struct seccomp_data`
X32_CALLS, NEW_USER_NAMESPACE = 0x40000000, 0x10000000
SET_FILTER, NEW_LISTENER = 1, 8

Instruction = tuple[int, int, int, int]  # its code, how far to jump if true and if false, and its operand
# A call's name, instructions that skip one more instruction if the rule does not apply, and the verdict.
Rule = tuple[str, list[Instruction], int]


def _has_bits(argument: int, bits: int) -> list[Instruction]:
    return [(LOAD, 0, 0, ARGUMENTS + 8 * argument), (IF_ANY_BIT, 0, 1, bits)]


def _is_none_of(argument: int, *values: int) -> list[Instruction]:
    tests = [(IF_EQUAL, len(values) - position, 0, value) for position, value in enumerate(values)]
    return [(LOAD, 0, 0, ARGUMENTS + 8 * argument), *tests]


def _masked_is(argument: int, mask: int, value: int) -> list[Instruction]:
    return [(LOAD, 0, 0, ARGUMENTS + 8 * argument), (AND, 0, 0, mask), (IF_EQUAL, 0, 1, value)]


LOCAL_FAMILIES = (_socket.AF_UNIX, 16)  # and netlink, which talks to the kernel
ALWAYS: list[Rule] = [
    *((name, [], LACK) for name in calls.ABSENT),
    ("socket", _is_none_of(0, *LOCAL_FAMILIES, _socket.AF_INET, _socket.AF_INET6), REFUSE),
]
_ALWAYS_SEEN = [*calls.CHANGING, *calls.ADDRESSING, *calls.MESSAGING, *calls.SIGNALLING]
WITNESSED: list[Rule] = [
    *((name, _has_bits(flags, calls.WRITING_FLAGS), NOTIFY) for name, (_, flags) in calls.OPENING.items()),
    *((name, [], NOTIFY) for name in _ALWAYS_SEEN),
]
# A filter cannot read a path or an address. So without the witness, these are refused whatever they aim at.
NO_SOCKETS: list[Rule] = [
    ("connect", [], REFUSE),
    ("socket", _is_none_of(0, *LOCAL_FAMILIES), REFUSE),
    # A datagram needs no connection. For a Unix socket, SOCK_RAW means the same as SOCK_DGRAM.
    *((name, _masked_is(1, 0b1110, _socket.SOCK_DGRAM), REFUSE) for name in ("socket", "socketpair")),
]
# `abort` needs tgkill.
NO_SIGNALS: list[Rule] = [(name, [], REFUSE) for name in calls.SIGNALLING if name != "tgkill"]
BESIDES_LANDLOCK: list[Rule] = [
    *((name, [], REFUSE) for name in calls.ALTERING),
    *(
        (name, _masked_is(flags, os.O_TRUNC | os.O_WRONLY | os.O_RDWR, os.O_TRUNC), REFUSE)
        for name, (_, flags) in calls.OPENING.items()
    ),
]
NO_NAMESPACES: list[Rule] = [
    ("clone3", [], LACK),
    *((name, _has_bits(0, NEW_USER_NAMESPACE), REFUSE) for name in ("clone", "unshare")),
]


def install(rules: list[Rule], channel: int | None = None) -> None:
    """With a `channel`, send the descriptor through it from which the witness hears of calls."""
    program = b"".join(struct.pack("HBBI", *instruction) for instruction in _compiled(rules))
    buffer = ctypes.create_string_buffer(program)
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(buffer))
    if channel is None:
        calls.call("seccomp", SET_FILTER, 0, header)
        return
    # The filter would hold the very call that sends the descriptor. A thread from before has no filter.
    installed, sent = _thread.allocate_lock(), _thread.allocate_lock()

    def send() -> None:
        installed.acquire()
        try:
            rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", listener))
            _socket.socket(fileno=channel).sendmsg([b"."], [rights])
        finally:
            sent.release()

    installed.acquire(), sent.acquire()
    _thread.start_new_thread(send, ())
    listener = calls.call("seccomp", SET_FILTER, NEW_LISTENER, header)
    installed.release()
    sent.acquire()


def _compiled(rules: list[Rule]) -> list[Instruction]:
    if calls.ARCHITECTURE is None:
        raise OSError(errno.ENOSYS, "the numbers of this processor's system calls are not known")
    program = [(LOAD, 0, 0, ARCHITECTURE), (IF_EQUAL, 1, 0, calls.ARCHITECTURE), (RETURN, 0, 0, KILL)]
    program += [(LOAD, 0, 0, NUMBER), (IF_AT_LEAST, 0, 1, X32_CALLS), (RETURN, 0, 0, LACK)]
    for name, condition, verdict in rules:
        if name in calls.NUMBERS:
            program += [(LOAD, 0, 0, NUMBER), (IF_EQUAL, 0, len(condition) + 1, calls.NUMBERS[name])]
            program += [*condition, (RETURN, 0, 0, verdict)]
    return [*program, (RETURN, 0, 0, ALLOW)]
