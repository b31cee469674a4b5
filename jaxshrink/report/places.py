"""Findings about where operations came from."""

from collections.abc import Iterator

from jaxshrink.execute.session import Finding, Run
from jaxshrink.execute.session.finding import Topic
from jaxshrink.report.result import STATEMENT, Place

MOST_PLACES, LONGEST_TEXT = 8, 100


def place_findings(topic: Topic, places: list[Place], run: Run) -> Iterator[Finding]:
    """One for each line of the user's, with its text and the operations that it made."""
    by_line: dict[str, list[Place]] = {}
    for place in places:
        if place.where:
            by_line.setdefault(place.where, []).append(place)
    for where, group in list(by_line.items())[:MOST_PLACES]:
        line = f"{where}: {group[0].text[:LONGEST_TEXT]}" if group[0].text else where
        # A source shows its statements itself.
        public = _makings([place for place in group if place.operation != STATEMENT])
        quoted = "\n".join(f"`{' '.join(making.replace('`', ' ').split())}`" for making in public)
        yield Finding(topic, "\n    ".join([line, *_makings(group)]), (run,), quoted)


def _makings(places: list[Place]) -> list[str]:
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
