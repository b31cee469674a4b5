"""Try a change to the user's source in a confined run, and show it only if the failure goes away."""

import ast
import itertools
import re
from collections.abc import Callable, Iterable
from typing import Any

from jaxshrink.execute.session import Finding, Run
from jaxshrink.explain.diagnosis.inquiry import Inquiry
from jaxshrink.explain.diagnosis.trail import Span
from jaxshrink.recording import Recording

Edit = dict[Span, str]  # new texts for expressions of one file, which do not overlap
MOST_TRIED = 3  # of one diagnoser's edits; each costs a run
MENDED = Run("the program", "passes", "with the change")


def passes(run: Recording) -> bool:
    return run.ending.status == 0 and not run.has_failure


def first_that_mends(
    inquiry: Inquiry,
    edits: Iterable[Edit],
    is_mended: Callable[[Recording], bool] = passes,
    outcome: str = "passes",
    **watch: Any,
) -> Edit | None:
    for edit in itertools.islice(edits, MOST_TRIED):
        run = run_with(inquiry, edit, "to try a fix", **watch)
        if run is None and is_mended is passes:
            outcome = f"had not failed after {inquiry.seconds:.0f} s, when it was stopped"
        elif run is None or not is_mended(run):
            continue
        lines = [f"With this change, the program {outcome}. Your file is as it was.", *_diff(inquiry, edit)]
        inquiry.session.log.found(Finding("advice", "\n".join(lines), (inquiry.evidence.first.run, MENDED)))
        return edit
    return None


def run_with(inquiry: Inquiry, edit: Edit, why: str, **watch: Any) -> Recording | None:
    path = inquiry.evidence.subject.path(next(iter(edit)).file).resolve()
    return inquiry.again(why, patches={str(path): _edited(inquiry, edit)}, **watch)


def followed_by(inquiry: Inquiry, span: Span, suffix: str) -> Edit:
    """The expression with a method's call or an index after it. Of `x += y`, that is the new `x`."""
    text = inquiry.text(span)
    if update := re.fullmatch(r"(\w+) *([-+*/@&|%]+)= *(.*)", text, re.DOTALL):
        return {span: "{0} = ({0} {1} ({2})){3}".format(*update.groups(), suffix)}
    node = ast.parse(f"({text})", mode="eval").body
    binds = isinstance(node, ast.Name | ast.Call | ast.Subscript | ast.Attribute)
    return {span: f"{text}{suffix}" if binds else f"({text}){suffix}"}


def spelled(inquiry: Inquiry, file: str, module: str) -> str:
    """How this file can name `jax` or one of its modules."""
    names: dict[str, str] = {}
    for node in ast.parse(inquiry.source(file)).body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            package = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names |= {package + alias.name: alias.asname or alias.name for alias in node.names}
    return names.get(module) or names.get("jax", '__import__("jax")') + module.removeprefix("jax")


def _edited(inquiry: Inquiry, edit: Edit) -> str:
    text = inquiry.source(next(iter(edit)).file).encode()
    starts = [0, *itertools.accumulate(len(line) + 1 for line in text.split(b"\n"))]
    for span, new in sorted(edit.items(), reverse=True):
        start, end = starts[span.line - 1] + span.column, starts[span.end_line - 1] + span.end_column
        text = text[:start] + new.encode() + text[end:]
    return text.decode()


def _diff(inquiry: Inquiry, edit: Edit) -> list[str]:
    first, last = min(edit), max(span.end_line for span in edit)
    old, new = inquiry.source(first.file).split("\n"), _edited(inquiry, edit).split("\n")
    removed, added = old[first.line - 1 : last], new[first.line - 1 : last + len(new) - len(old)]
    where = f"@@ {inquiry.place(first).where} @@"
    return [where, *(f"-{line}" for line in removed), *(f"+{line}" for line in added)]
