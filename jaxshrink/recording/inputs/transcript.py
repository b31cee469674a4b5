"""Take what was typed out of a pasted Python or IPython session."""

import re

import click

# A key pressed while the last command ran is echoed in front of the next prompt.
_PROMPT = re.compile(r"(?:[ \t]*|[a-z]{1,3})(?:>>>|In ?\[[\d ]*\]:)(?: |$)")
_CONTINUATION = re.compile(r"[ \t]*\.{3,}:?(?: |$)")
_ERROR = re.compile(r"\s*(?:\w+\.)*(\w+(?:Error|Exception)|KeyboardInterrupt)(?::|$)")
_SLIPS = ("NameError", "AttributeError", "ImportError", "ModuleNotFoundError", "KeyboardInterrupt")


def is_transcript(text: str) -> bool:
    """Whether there is a prompt outside any docstring."""
    outside = re.sub(r"(\"\"\"|''').*?\1", "", _as_shown(text), flags=re.DOTALL)
    return any(_PROMPT.match(line) for line in outside.split("\n"))


def transcript_cells(text: str) -> list[str]:
    """Each input, without its prompts and its output.

    A session goes on after an error and a script does not, so of the inputs that raised only one stays:
    the last that was no slip.
    """
    errors: dict[int, str] = {}
    cells: list[list[str]] = []
    typing = False
    for line in _as_shown(text).split("\n"):
        if prompt := _PROMPT.match(line):
            cells.append([line[prompt.end() :]])
            typing = True
        elif typing and (prompt := _CONTINUATION.match(line)):
            cells[-1].append(line[prompt.end() :])
        elif typing and _continues(cells[-1], line):
            cells[-1].append(line)
        else:
            typing = False
            if cells and (error := _ERROR.match(line)):
                errors[len(cells) - 1] = error[1]
    ran = [place for place, error in errors.items() if error not in ("SyntaxError", "IndentationError")]
    kept = max(ran, key=lambda place: (errors[place] not in _SLIPS, place), default=None)
    typed = ("\n".join(cell).rstrip() for at, cell in enumerate(cells) if at not in errors or at == kept)
    return [cell for cell in typed if cell and not re.fullmatch(r"(?:exit|quit)(?:\(\))?", cell)]


def _as_shown(text: str) -> str:
    """Without the colours of a terminal's log, and the no-break spaces of a web page."""
    return click.unstyle(text).replace("\xa0", " ")


def _continues(cell: list[str], line: str) -> bool:
    """Whether a line without a prompt was typed too: some terminals show only the first prompt."""
    code = re.sub(r"(['\"]).*?\1|#.*", "", "\n".join(cell))
    if sum(map(code.count, "([{")) > sum(map(code.count, ")]}")):
        return True
    if re.match(r"\s*(?:File \"|Cell In|\^)", line):
        return False
    if cell[-1].startswith("@"):
        return line.startswith(("@", "def ", "class "))
    in_block = re.search(r":\s*$", code, re.MULTILINE) and cell[-1].strip()
    return bool(in_block and re.match(r"\s+\S|(?:else|elif|except|finally)\b.*:", line))
