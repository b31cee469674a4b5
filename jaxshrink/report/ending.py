"""What a user is told last: what failed, where in their code, why, and what to do now."""

import os

from jaxshrink.report import causes
from jaxshrink.report.result import STATEMENT, Place, Result

MOST_PLACES, LONGEST_TEXT = 8, 100


def ending(result: Result) -> list[str]:
    sections = {
        "What failed": [result.sentence, *how_often(result)],
        "Where": _places(result.origins),
        "Also refused by this backend": _places(result.unsupported[1:]),
        "Why": [*result.why, *causes.guilty_pass_sentences(result), *what_matters(result)],
        "Also met, and not followed": result.other_failures,
        "What to do": [*advice(result), *result.message.splitlines()],
    }
    lines = []
    for title, items in sections.items():
        lines += [f"{title}:", *(f"  {item}" for item in items)] if items else []
    return lines


def how_often(result: Result) -> list[str]:
    return [f"It does not fail every time: about {result.rate:.0%} of runs do."] if result.rate else []


def what_matters(result: Result) -> list[str]:
    return [f"The repro {finding}." for finding in result.what_matters]


def advice(result: Result) -> list[str]:
    return [*causes.newest_sentences(result), *causes.workaround_sentences(result)]


def _places(places: list[Place]) -> list[str]:
    """One item for each line of the user's, with its text and the operations that it made."""
    by_line: dict[str, list[Place]] = {}
    for place in places:
        where = f"{os.path.relpath(place.file)}:{place.line}" if place.file else place.library
        if where := where if place.cell is None else f"cell {place.cell}, line {place.line}":
            by_line.setdefault(where, []).append(place)
    lines = []
    for where, group in list(by_line.items())[:MOST_PLACES]:
        lines.append(f"{where}: {group[0].text[:LONGEST_TEXT]}" if group[0].text else where)
        lines += [f"    {making}" for making in makings(group)]
    return lines


def makings(places: list[Place]) -> list[str]:
    """How the operations were made, without anything of the user's. Those that were made alike are joined."""
    alike: dict[tuple[str | None, str | None, bool], dict[str, None]] = {}
    for place in places:
        alike.setdefault((place.function, place.library, place.backward), {})[place.operation] = None
    lines = []
    for (function, library, backward), operations in alike.items():
        parts = [", ".join(name for name in operations if name != STATEMENT)]
        if function and function not in operations:
            parts.append(f"from {function}" if parts[0] else function)
        if library:
            parts.append(f"via {library}")
        if backward:
            parts.append("in the backward pass")
        lines.append(" ".join(filter(None, parts)))
    return list(filter(None, lines))
