"""Plain text and Python source: decoding it, measuring it, and making it safe to show."""

import contextlib
import io
import re
import sys
import tokenize

ALWAYS_THERE = {"jax", "jaxlib", "numpy", "scipy", "ml_dtypes", *sys.stdlib_module_names}


def decoded(output: bytes | bytearray) -> str:
    """What a process printed."""
    return output.decode(errors="replace")


def printable(text: str) -> str:
    """With a space for each character, other than a newline, that could command a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else " " for c in text)


def count_tokens(source: str) -> int:
    kinds, count = (tokenize.NAME, tokenize.OP, tokenize.NUMBER, tokenize.STRING), 0
    with contextlib.suppress(tokenize.TokenError, SyntaxError):  # the user's Python may be newer than ours
        for token in tokenize.generate_tokens(io.StringIO(source).readline):
            count += token.type in kinds
    return count


def third_party_imports(source: str) -> set[str]:
    """The packages that it imports, and that a JAX user may not have."""
    names = re.findall(r"^[ \t]*(?:import ([\w., ]+)|from (\w+)[\w.]* import )", source, re.MULTILINE)
    modules = (module for several, one in names for module in (several or one).split(","))
    return {re.split(r"[. ]", module.strip())[0] for module in modules} - ALWAYS_THERE


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
