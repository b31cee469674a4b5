"""Find the stretches of code in a post: in fences, in transcripts, or loose among prose and output."""

import ast
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

from markdown_it import MarkdownIt

from jaxshrink.recording.inputs import from_cells, is_transcript, syntax_error, transcript_cells
from jaxshrink.triage.reports.indentation import indented
from jaxshrink.triage.reports.statements import Statement, statement_at

_OTHER_LANGUAGES = {"c", "c++", "cpp", "diff", "hlo", "json", "llvm", "mlir", "toml", "yaml"}
# The line after one of these is quoted from a file.
_FRAME = re.compile(r"\s*File .*, line \d+|.*:\d+: (?:\w+Warning|note|error|in )")
_LOOKS_LIKE_CODE = re.compile(
    r"\s*(?:def \w+ ?\(|class \w+[(:]|for \w.* in \w+[(.]|(?:\w+, )*[\w.]+ = "
    r"|(?:@|return |assert |with )?[a-z][\w.]+\()"
)
_STUCK_FIRST_LINE = re.compile(r"\b(?:(?:from [\w.]+ )?import [\w.]+(?: as \w+)?|def \w+\(.*\):)$")
_STUCK_LAST_LINE = re.compile(r".*?\)(?=[A-Z]| \|$)")
_STUCK_FENCE = re.compile(r"^([^`\n]*[^`\s>])```[ \t]*$", re.MULTILINE)
_PYTHON_COMMAND = re.compile(r"\bpy(?:thon[\d.]*)? +-c +([\"'])(.{1,5000}?)(?<!\\)\1", re.DOTALL)
# What reporters run to describe their installation.
_QUESTION = re.compile(r"print_environment_info|__version__|^(?:print\()?jax\.\w*(?:devices|device_count)\(")
REINDENTED = "had lost its indentation"


@dataclass(frozen=True)
class Snippet:
    code: str
    fenced: bool = False
    repair: str = ""  # what was done to it
    flaw: str = ""  # what is still wrong with it


def find_snippets(post: str) -> Iterator[Snippet]:
    for text, fenced, is_open in _regions(_STUCK_FENCE.sub(r"\1\n```", post)):
        code = from_cells([text])[0] if fenced and not is_transcript(text) else None
        if code and is_open and syntax_error(code):  # it may end in the middle of a line
            code = code.rstrip().rpartition("\n")[0] + "\n"
        if code is None or syntax_error(code):
            yield from _in_text(text, fenced)
        elif any(statement.surely_code for run, _ in _runs(code.split("\n")) for statement in run):
            yield Snippet(code, fenced, flaw="it is cut off, or its block is never closed" if is_open else "")
    for command in _PYTHON_COMMAND.finditer(post):
        code = textwrap.dedent(command[2]).strip()
        if not _QUESTION.search(code) and not syntax_error(code):
            yield Snippet(ast.unparse(ast.parse(code)) + "\n", True, "was taken from a command line")


def _regions(post: str) -> Iterator[tuple[str, bool, bool]]:
    """Each stretch of text, whether it is in a fence, and whether that fence is left open."""
    lines, done = post.split("\n"), 0
    # HTML is off so that a fence right after <details> is still a fence.
    for token in MarkdownIt("commonmark", {"html": False}).disable("inline").parse(post):
        if token.type == "fence" and token.map:
            yield _prose(lines[done : token.map[0]]), False, False
            if token.info.strip().lower() not in _OTHER_LANGUAGES:
                yield token.content, True, token.markup not in lines[token.map[1] - 1]
            done = token.map[1]
    yield _prose(lines[done:]), False, False


def _prose(lines: list[str]) -> str:
    """Without the marks of a quotation, or of a line that is all code."""
    lines = [line.removeprefix("> ") for line in lines]
    return "\n".join(line.strip("`") if re.fullmatch(r"`+[^`]+`+", line) else line for line in lines)


def _in_text(text: str, fenced: bool) -> Iterator[Snippet]:
    lines = text.split("\n")
    start = next((number for number, line in enumerate(lines) if is_transcript(line)), len(lines))
    yield from _loose(lines[:start], fenced)
    cells = [from_cells([cell])[0] for cell in transcript_cells("\n".join(lines[start:]))]
    code = "".join(cell for cell in cells if not _QUESTION.search(cell) and not syntax_error(cell)).strip()
    if code:
        yield Snippet(code + "\n", True, "was taken from a transcript")
    if not fenced:  # a page may have a script between or after its transcripts
        yield from _loose(lines[start:], fenced)


def _loose(lines: list[str], fenced: bool) -> Iterator[Snippet]:
    for run, stopped_by in _runs(lines):
        if not (run := _trimmed(run)):
            continue
        flaw = ""
        if _LOOKS_LIKE_CODE.match(stopped_by):
            flaw = f"this line is not valid Python: {stopped_by.strip()[:200]}"
        code = textwrap.dedent("\n".join(line for statement in run for line in statement.lines)) + "\n"
        if not (error := syntax_error(code)):
            yield Snippet(code, fenced, flaw=flaw)
        elif not syntax_error(guess := indented(run)):
            yield Snippet(guess, fenced, REINDENTED, flaw)
        else:
            yield Snippet(
                code, fenced, flaw=flaw or f"it is not valid Python (line {error.lineno}: {error.msg})"
            )


def _trimmed(run: list[Statement]) -> list[Statement]:
    """Without the words before and after the code that happen to parse."""
    sure = [place for place, statement in enumerate(run) if statement.surely_code]
    if not sure:
        return []
    first, last = sure[0], sure[-1]
    if run[last].opens_block:
        last += 1
    while first and run[first - 1].keyword == "@" and run[sure[0]].keyword in ("def", "class"):
        first -= 1
    return run[first : last + 1]


def _runs(lines: list[str]) -> Iterator[tuple[list[Statement], str]]:
    """Each series of statements, and the line that ended it."""
    run: list[Statement] = []
    number = 0
    while number < len(lines):
        line = lines[number]
        quoted = not run and number > 0 and _FRAME.match(lines[number - 1][:2000])
        if not quoted and (statement := statement_at(lines, number)):
            run.append(statement)
            number += len(statement.lines)
            continue
        number += 1
        if re.match(r"\s*[!%][a-z]", line):  # a notebook's magic
            continue
        # A saved page may lack the line breaks before and after a block of code.
        stuck = _STUCK_LAST_LINE.match(line[:500])
        if run and stuck and (last := statement_at([stuck[0]], 0)) and last.surely_code:
            run, line = [*run, last], ""
        yield run, line
        stuck = None if quoted else _STUCK_FIRST_LINE.search(line[-200:])
        run = [first] if stuck and (first := statement_at([stuck[0]], 0)) else []
    yield run, ""
