"""Tables of text that other people wrote."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from jaxshrink.text import printable

WIDTH_WITHOUT_TERMINAL = 160
_COLOURS = {"reduced": "green", "passes": "green", "fails": "red", "error": "red", "cannot-run": "red"}


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold", no_wrap=heading in ("status", "result"))
    for row in rows:
        cells = [printable(cell[:300]).replace("\n", " ") for cell in row]
        table.add_row(*(Text(cell, _COLOURS.get(cell, "")) for cell in cells))
    (Console() if Console().is_terminal else Console(width=WIDTH_WITHOUT_TERMINAL)).print(table)
