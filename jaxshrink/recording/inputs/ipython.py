"""Turn IPython's cells into plain Python. What changes the program stays; shell commands never run."""

import contextlib
import io
import re
import shlex
import textwrap
import tokenize
from collections.abc import Iterable, Iterator

from packaging.requirements import InvalidRequirement, Requirement

_MAGIC = re.compile(
    r"(?P<indent>[ \t]*)(?P<target>\w+(?:, *\w+)* *= *)?"
    r"(?:(?P<sign>!!?|%%?(?=[a-zA-Z]))\s*(?P<name>[\w./-]*)\s*(?P<rest>.*)|\?{1,2}[\w.]+|[\w.]+\?{1,2}"
    r"|(?:pip3?|conda) install .*)\s*$"
)
# These are allowed at the top of any cell, but only at the top of a file.
_FUTURE = re.compile(r"^from __future__ import [\w, ]+\n", re.MULTILINE)
_RUNS_ITS_CODE = {"time", "timeit", "prun", "capture", "memit", "debug"}
_TIMING_OPTIONS = re.compile(r"^(?:-[nrpls] ?\w+\s+|-[tcqo]\s+|--no-raise-error\s+)*")
_PIP_INSTALL = re.compile(r"\bpip3? +(?:-\S+ +)*install +([^;&|#\n]*)")
_PIP_OPTIONS_WITH_VALUE = {
    *("-f", "--find-links", "-i", "--index-url", "--extra-index-url", "-r", "--requirement", "-c"),
    *("--constraint", "-e", "--editable", "-t", "--target", "--no-binary", "--only-binary"),
    *("--upgrade-strategy", "--progress-bar", "--trusted-host", "--python"),
}


def from_cells(cells: Iterable[str]) -> tuple[str, tuple[str, ...]]:
    """One script for all the cells, and the requirements that they install."""
    codes, requirements = [], list[str]()
    for cell in cells:
        code, commands = _convert(textwrap.dedent(cell))
        codes.append(code.rstrip())
        requirements += _pip_requirements("\n".join(commands))
    text = "\n".join(filter(None, codes)) + "\n"
    text = "".join(_FUTURE.findall(text)) + _FUTURE.sub("", text)
    if re.search(r"(?<![\w.])display\(", text) and not re.search(r"(?:import|def) .*\bdisplay\b", text):
        text = re.sub(r"(?<![\w.])display\(", "print(", text)  # a built-in of IPython alone
    return text, tuple(dict.fromkeys(requirements))


def line_for_line(cell: str) -> str:
    return _convert(textwrap.dedent(cell))[0].rstrip()


def places_in(cells: Iterable[str]) -> tuple[tuple[int, int], ...]:
    """For each line of the script that `from_cells` gives, its cell and its line there, counted from 1."""
    places = []
    for number, cell in enumerate(cells, 1):
        code = line_for_line(cell)
        lines = enumerate(code.split("\n") if code else [], 1)
        places += [(not _FUTURE.match(f"{text}\n"), number, line) for line, text in lines]
    return tuple((number, line) for _, number, line in sorted(places))


def has_magics(text: str) -> bool:
    return bool(_convert(text)[1])


def _pip_requirements(commands: str) -> Iterator[str]:
    """The packages that `pip install` commands name. Files, addresses and options are left out."""
    for command in _PIP_INSTALL.finditer(commands.replace("\\\n", " ")):
        try:
            words = shlex.split(command[1])
        except ValueError:
            continue
        for before, word in zip(["", *words], words):
            is_a_name = before not in _PIP_OPTIONS_WITH_VALUE and not word.endswith((".whl", ".gz", ".zip"))
            with contextlib.suppress(InvalidRequirement):
                if is_a_name and not Requirement(word).url:
                    yield word


def _convert(cell: str) -> tuple[str, list[str]]:
    """A cell's Python, line for line, and the lines that were not Python."""
    lines: list[str] = []
    commands: list[str] = []
    remaining = iter(cell.split("\n"))
    for line in remaining:
        if not (magic := _MAGIC.match(line)) or _inside_statement(lines):
            lines.append(line)
            continue
        while line.endswith("\\"):
            line = line[:-1] + next(remaining, "")
            magic = _MAGIC.match(line) or magic
        commands.append(line)
        if magic["sign"] == "%%" and magic["name"] not in _RUNS_ITS_CODE:  # another language follows
            commands += remaining
            break
        code = _python_for(magic["name"], magic["rest"].strip()) if magic["sign"] in ("%", "%%") else ""
        if magic["sign"] == "%%" and magic["name"] != "timeit":  # only timeit has code after its options
            code = ""
        if magic["target"]:
            code = magic["target"] + (code if code and magic["name"] == "time" else "[]")
        lines.append(magic["indent"] + (code or ("pass" if magic["indent"] else "")))
    return "\n".join(lines), commands


def _python_for(name: str, rest: str) -> str:
    if name in _RUNS_ITS_CODE:
        return _TIMING_OPTIONS.sub("", rest + " ").strip()
    if name in ("env", "set_env") and (setting := re.fullmatch(r"(\w+)(?: *= *| +)(.*)", rest)):
        return f"import os; os.environ[{setting[1]!r}] = {setting[2]!r}"
    return ""


def _inside_statement(lines: list[str]) -> bool:
    """Whether a bracket, a string or a backslash is open, so that `%` and `!=` are Python's."""
    try:
        list(tokenize.generate_tokens(io.StringIO("\n".join(lines) + "\n").readline))
    except (tokenize.TokenError, SyntaxError) as error:
        return isinstance(error, tokenize.TokenError)
    return False
