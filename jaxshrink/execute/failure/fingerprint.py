"""Reduce an error message to what names the bug, without what drifts while shrinking."""

import re
from collections.abc import Callable

# Past this, a message is a dump of the program that caused it.
LONGEST = 300
Drift = list[tuple[re.Pattern[str], str | Callable[[re.Match[str]], str]]]

_NESTED = r"\((?:[^()]|\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))*\)"
_DRIFT: Drift = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"\x1b\[[\d;]*m", ""),
        # The status code and these prefixes depend on who caught the error.
        (r"(?:Buffer Definition Event|Error dispatching computation|Error preparing computation): ", ""),
        (r"\b(?:INTERNAL|UNKNOWN|INVALID_ARGUMENT|UNIMPLEMENTED|FAILED_PRECONDITION|NOT_FOUND): ", ""),
        (r"during context \[[^\]]*\]: ", ""),
        # A dumped HLO instruction keeps its opcode; dumped MLIR and jaxprs keep nothing.
        (r"(?:ROOT )?%?[\w.-]+ = (?:\(.*?\)|\S+) ([a-z][\w-]*)\(.*", r"\1"),
        (r"(?:\{ lambda |\bloc\(|\bmetadata=\{|\bHloModule ).*", ""),
        (r"%[\w.#-]+", "%"),
        # XLA names an instruction or a computation after whatever it was first made from.
        (r"\b(instruction|computation) \([\w.-]+\)", r"\1"),
        (r"\.(?:clone|sunk)\b|\bwide\.", ""),
        # A C++ file names the bug, and a Python file only the user.
        (r"[^\s(\"']*?([\w-]+\.(?:cc|cpp|h|cu))\b", r"\1"),
        (r"(?<![\w.])(?:[\w.~-]*/)+[\w.-]+\.\w+|(?<![\w])/(?:[\w.-]+/)+[\w.-]*|[\w-]+\.py\b", ""),
        (r"\b(?:jit|pjit|pmap)(?:_[\w<>]+|\([\w<>]+\))", "jit"),
        (r"<function [^ ]+", "<function"),
        (r"\b0x[0-9a-fA-F]{4,}\b", ""),
        (r"\b(?:NamedSharding|GSPMDSharding|PartitionSpec|P|AbstractMesh|Mesh)" + _NESTED, "sharding"),
        (r"\b(Traced|JitTracer|\w+Tracer)(?:<.*?\]>?|\(.*?\]\))(?:with<\w+[^>]*>)?", "tracer"),
        (r"\bShapedArray\((\w+\[[\d,]*\])[^)]*\)", r"\1"),
        # A type keeps its element, but not its shape, its layout, or whether x64 is on.
        (r"\b(tensor|memref|vector)<(?:[\d?]+x)*", r"\1<"),
        (r"\b(f|s|u|i|ui|float|int|uint)64\b", r"\g<1>32"),
        (r"\b(c|complex)128\b", r"\g<1>64"),
        (r"(?<![A-Za-z\d])\d+(?:\.\d+)?(?:e[+-]?\d+)?(?: ?[KMGT]?i?B\b)?|\bNone\b", ""),
        (r"[^\w%']+|_\b", " "),
        (r"\b(\w+)(?: \1\b)+", r"\1"),
    ]
]
# These are applied first. Stored digests were made with only some of them, so add a new rule at their end.
_ADDED: Drift = [
    (re.compile(r"\b(encountered in) jit\((\w+)\)"), r"\1 \2"),  # jax_debug_nans names an operation so
    (
        re.compile(r"(?<=[{,][VUR]:| [VUR]:)(?:\w+|\([\w, ]*\))|(?<=\d@)(?:\w+|\([\w, ]*\))"),
        "",
    ),  # mesh axes in a type
    # Each process prints a set of names in another order.
    (re.compile(r"(?<=\{)'\w+'(?:, '\w+')+(?=\})"), lambda names: ", ".join(sorted(names[0].split(", ")))),
    # A refusal of -1 as a size or an axis may be a bug, where that of 1 is right.
    (re.compile(r"(?<=[( ])-\d+(?=[,)])|(?<=axis )-\d+"), "negative"),
    (re.compile(r"(maximum recursion depth exceeded).*"), r"\1"),
]
# One wild write shows as any of these, depending on what the allocator meets next.
_HEAP = re.compile(r"(?:free|malloc|realloc|munmap_chunk|malloc_consolidate)\(\):|double free|corrupted ")
_LOG_PREFIX = re.compile(r"^(?:[IWEF]\d{4} [\d:.]+ +\d+|[\d-]+ [\d:.]+ [IWEF]) (?:\S*/)?")
# A failed check of a status gives the cause on its next line, up to the names of the instructions.
_STATUS = re.compile(r'\nStatus: ([^"\n]*).*')
# The error of a callback quotes the Python stack, and only then says what was raised.
_QUOTED_STACK = re.compile(r"Traceback \(most recent call last\):\n(?:[ \t].*\n)*")
_DIAGNOSTIC = re.compile(r"(?:^|[:)\"] )error: (.+)", re.MULTILINE)


def headline(message: str) -> str:
    """The line that says what is wrong: a compiler's first diagnostic, or else the first line."""
    message = _QUOTED_STACK.sub("", message)
    if diagnostic := _DIAGNOSTIC.search(message):
        return diagnostic[1].strip()
    lines = []
    message = _STATUS.sub(r" \1", _LOG_PREFIX.sub("", message))
    for line in filter(None, map(str.strip, message.splitlines())):
        lines.append(line)
        if not line.endswith(":"):
            break
    return " ".join(lines)


def fingerprint(message: str) -> str:
    return _without([*_ADDED, *_DRIFT], message)


def fingerprints_so_far(message: str) -> list[str]:
    """The one of each release."""
    return [_without([*_ADDED[:count], *_DRIFT], message) for count in range(len(_ADDED) + 1)]


def _without(drift: Drift, message: str) -> str:
    text = headline(message)[: 10 * LONGEST]
    if _HEAP.match(text):
        return "heap corruption"
    for pattern, replacement in drift:
        text = pattern.sub(replacement, text)
    return text.strip()[:LONGEST]
