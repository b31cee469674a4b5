"""Progress and the outcome of a run, on standard error."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator

import click

from jaxshrink.execute.session import Progress
from jaxshrink.frontend.cli.question import answers_yes, user_is_there
from jaxshrink.report import Result
from jaxshrink.report.topics import TOPICS
from jaxshrink.text import printable

PLAIN_LINE_SECONDS, LONGEST_SILENCE_SECONDS = 2, 15


class PlainProgress(Progress):
    """For a log: a line when something has changed, and not too often."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._state = ("starting", "", 0)
        self._printed: tuple[tuple[str, str], float] = (("", ""), -PLAIN_LINE_SECONDS)

    def line(self) -> str:
        activity, size, checks = self._state
        parts = [activity, size, f"{checks} checks", f"{time.monotonic() - self._started:.0f} s"]
        return " | ".join(filter(None, parts))

    def say(self, line: str) -> None:
        click.echo(line, err=True)

    def update(self, activity: str, size: str, checks: int) -> None:
        self._state, now = (activity, size, checks), time.monotonic() - self._started
        if (activity, size) != self._printed[0] and now > self._printed[1] + PLAIN_LINE_SECONDS:
            self._printed = (activity, size), now
            self.say(self.line())

    @contextlib.contextmanager
    def shown(self) -> Iterator[Progress]:
        """One check, or one download, may take minutes."""
        done = threading.Event()

        def remind() -> None:
            while not done.wait(1):
                if (now := time.monotonic() - self._started) > self._printed[1] + LONGEST_SILENCE_SECONDS:
                    self._printed = self._state[:2], now
                    self.say(self.line())

        threading.Thread(target=remind, daemon=True).start()
        try:
            yield self
        finally:
            done.set()


class LiveProgress(PlainProgress):
    """For a terminal: one line that rich keeps redrawing."""

    def __init__(self) -> None:
        from rich.console import Console

        super().__init__()
        console = Console(stderr=True, markup=False, emoji=False, highlight=False)
        self._status = console.status(self, spinner_style="none", refresh_per_second=8)

    def __rich__(self) -> str:
        return self.line()

    def say(self, line: str) -> None:
        self._status.console.print(line, soft_wrap=True)

    def update(self, activity: str, size: str, checks: int) -> None:
        self._state = activity, size, checks

    @contextlib.contextmanager
    def shown(self) -> Iterator[Progress]:
        with self._status:
            yield self

    @property
    def can_ask(self) -> bool:
        return user_is_there()

    def ask(self, question: str) -> bool:
        self._status.stop()
        try:
            return answers_yes(question)
        finally:
            self._status.start()


def live_progress() -> contextlib.AbstractContextManager[Progress]:
    return (LiveProgress() if sys.stderr.isatty() else PlainProgress()).shown()


def print_result(result: Result, stats: bool) -> None:
    if result.repro:
        click.echo(result.repro, nl=False)
    last = _ending(result) if result.findings else [result.message]
    lines = [*_summary(result), *(_stats(result) if stats else []), *last]
    click.echo(printable("\n".join(lines)), err=True)


def _summary(result: Result) -> Iterator[str]:
    if result.after is None:
        return
    unit = "equations" if result.route == "graph" else "tokens"
    sizes = f"{getattr(result.before, unit):,} to {getattr(result.after, unit):,} {unit}"
    cost = f"{result.checks} checks and {result.seconds:g} s"
    if result.minimal_already or getattr(result.after, unit) >= getattr(result.before, unit):
        yield f"\nThe repro has {result.after.tokens:,} tokens. That took {cost}."
    else:
        yield f"\nReduced from {sizes} in {cost}."


def _stats(result: Result) -> Iterator[str]:
    yield f"{'pass':32}{'checks':>8}{'successes':>11}{'seconds':>9}"
    for name, row in result.stats.items():
        yield f"{name.replace('_', ' '):32}{row['checks']:8}{row['successes']:11}{row['seconds']:9.1f}"
    if result.route == "source" and result.route_reason and not result.minimal_already:
        yield f"The source was reduced, because {result.route_reason}."


def _ending(result: Result) -> Iterator[str]:
    """What a user is told last: what failed, where in their code, why, and what to do now."""
    sections: dict[str | None, list[str]] = {}
    for topic, headings in TOPICS.items():
        sentences = [finding.sentence for finding in result.findings if finding.topic == topic]
        sections.setdefault(headings.on_the_terminal, []).extend(sentences)
    sections[TOPICS["advice"].on_the_terminal].append(result.message)
    for title, items in sections.items():
        if title and items:
            yield from [f"{title}:", *(f"  {line}" for item in items for line in item.splitlines())]
