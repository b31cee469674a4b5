"""Load a script, a notebook or a transcript."""

import ast
import json
import warnings
from dataclasses import dataclass, replace
from importlib.util import decode_source
from pathlib import Path

from jaxshrink.errors import UsageError
from jaxshrink.recording.inputs.ipython import from_cells, has_magics, places_in
from jaxshrink.recording.inputs.transcript import is_transcript, transcript_cells

LARGEST = 10_000_000


@dataclass(frozen=True)
class Script:
    path: Path
    text: str  # plain Python, with \n for newlines
    converted: bool = False  # Python cannot run the file itself, only `text`
    requirements: tuple[str, ...] = ()  # what its `!pip install` lines ask for
    cells: tuple[tuple[int, int], ...] = ()  # of a notebook: for each line of `text`, its cell and line there


def load(path: Path) -> Script:
    text = read_text(path)
    if path.suffix.lower() == ".ipynb":
        cells = _notebook_cells(path, text)
        return replace(_convert(path, cells), cells=places_in(cells.values()))
    if not (error := syntax_error(text)):
        return Script(path, text)
    if is_transcript(text):
        inputs = transcript_cells(text)
        return _convert(path, {f"input {number}": cell for number, cell in enumerate(inputs, 1)})
    if has_magics(text):  # a notebook's cells, pasted into one file
        return _convert(path, {"": text})
    if path.suffix != ".py":
        raise UsageError(
            f"{path}, line {error.lineno or 1}: {error.msg}. It is no script, notebook or transcript."
        )
    return Script(path, text)  # the user's Python may be newer than ours, so it has the last word


def read_text(path: Path) -> str:
    """A file's text, decoded as Python would decode it."""
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST + 1)
        if len(data) > LARGEST:
            advice = " Clear its outputs first." if path.suffix == ".ipynb" else ""
            raise UsageError(f"{path} is larger than {LARGEST // 10**6} MB.{advice}")
        return decode_source(data)
    except FileNotFoundError:
        raise UsageError(f"{path} does not exist.") from None
    except IsADirectoryError:
        raise UsageError(f"{path} is a folder. Pass the script that fails.") from None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except (SyntaxError, UnicodeError, LookupError) as error:
        raise UsageError(f"Cannot decode {path}: {error}. Save it as UTF-8.") from None


def syntax_error(text: str) -> SyntaxError | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            ast.parse(text)
    except SyntaxError as error:
        return error
    except (ValueError, RecursionError, MemoryError) as error:  # a null byte, or nesting without end
        return SyntaxError(str(error) or "too deeply nested")
    return None


def _notebook_cells(path: Path, text: str) -> dict[str, str]:
    try:
        cells = [cell for cell in json.loads(text)["cells"] if cell["cell_type"] == "code"]
        sources = ["".join(cell["source"]).replace("\r\n", "\n") for cell in cells]
    except (ValueError, KeyError, TypeError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise UsageError(f"{path} is not a Jupyter notebook of format 4: {cause}.") from None
    return {f"code cell {number}": source for number, source in enumerate(sources, 1)}


def _convert(path: Path, cells: dict[str, str]) -> Script:
    """Join cells, which are keyed by what to call them in an error."""
    for name, cell in cells.items():
        if error := syntax_error(from_cells([cell])[0]):
            place = ", ".join(filter(None, [str(path), name, f"line {error.lineno or 1}"]))
            raise UsageError(f"{place}: {type(error).__name__}: {error.msg}")
    text, requirements = from_cells(cells.values())
    if not text.strip():
        raise UsageError(f"{path} holds no Python code.")
    return Script(path, text, True, requirements)
