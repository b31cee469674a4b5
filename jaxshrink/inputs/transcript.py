"""Take what was typed out of a pasted Python or IPython session."""

import re

# A key pressed while the last command ran is echoed in front of the next prompt.
_PROMPT = re.compile(r"(?:[ \t]*|[a-z]{1,3})(?:>>>|In ?\[[\d ]*\]:)(?: |$)")
_CONTINUATION = re.compile(r"[ \t]*\.{3,}:?(?: |$)")


def is_transcript(text: str) -> bool:
    """Whether there is a prompt outside any docstring."""
    outside = re.sub(r"(\"\"\"|''').*?\1", "", text, flags=re.DOTALL)
    return any(_PROMPT.match(line) for line in outside.split("\n"))


def transcript_cells(text: str) -> list[str]:
    """Each input, without its prompts. Outputs, tracebacks and mistyped inputs are left out."""
    cells: list[list[str]] = []
    typing = False
    for line in text.split("\n"):
        if prompt := _PROMPT.match(line):
            cells.append([line[prompt.end() :]])
            typing = True
        elif typing and (prompt := _CONTINUATION.match(line)):
            cells[-1].append(line[prompt.end() :])
        elif typing and _continues(cells[-1], line):
            cells[-1].append(line)
        else:
            typing = False
            if cells and re.match(r"\s*(?:Syntax|Indentation)Error: ", line):
                cells[-1] = []  # it never ran
    typed = ("\n".join(cell).rstrip() for cell in cells)
    return [cell for cell in typed if cell and not re.fullmatch(r"(?:exit|quit)(?:\(\))?", cell)]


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
