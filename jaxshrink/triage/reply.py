"""The reply to a report. It is written to a file, and never posted.

Whatever a report or its code had a hand in stands in a code block, where no mention or link comes alive.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from jaxshrink.execute.environments import cache_folder
from jaxshrink.report.markdown import fenced
from jaxshrink.triage.job import ItemResult
from jaxshrink.triage.reports import Claims

# GitHub takes 65,536 characters in a comment.
LONGEST_BLOCK = 8000
_REQUESTS = {
    "hardware": "We have only a CPU here. Could you run this on the machine where it fails?",
    "repro": "We found no program in the report that we can run on its own. "
    "Could you run this in the environment where yours fails?",
    "environment": "It may take something that only your machine has. Could you run this where it fails?",
    "other-error": "We may have copied your code wrongly, or our environment may differ from yours. "
    "Could you run this where it fails?",
    "versions": "We did not run your exact versions, which may be the only cause of this error. "
    "If your problem is still there with a current JAX, could you run this where it fails?",
    "may-be-fixed": "We did not run your exact versions, so this may be fixed. "
    "If it is still there with a current JAX, could you run this where it fails?",
    "assertion": "We could not tell automatically which value is wrong. Could you end your program with an "
    "assertion (such as `np.testing.assert_allclose(actual, expected)`), and run this?",
}


def write_reply(finding: ItemResult, claims: Claims, install_from: str | None = None) -> str | None:
    """None where the reporter can neither learn nor do anything, as when the fault is ours."""
    if finding.status == "reduced":
        return reproduced_reply(finding)
    if not finding.ask:
        return None
    options = " --hang-after 60" if claims.only_hangs else ""
    install = f"python -m pip install '{install_from}'"
    if not install_from:
        install = "python -m pip install ./jaxshrink  # a clone of its repository"
    paragraphs = [
        "Thanks for the report. An automatic attempt to reproduce it ended with:",
        _block("\n".join([finding.reason, *finding.notes]), "text"),
        _REQUESTS[finding.ask],
        _block(f"{install}\njaxshrink your_script.py{options}", "sh"),
        "jaxshrink leaves your JAX as it is, and shrinks your program to a few lines that fail the same way. "
        "Please paste `jaxshrink-out/report.md` here. If your code or data is confidential, add `--private`.",
    ]
    return "\n\n".join(paragraphs) + "\n"


def reproduced_reply(finding: ItemResult) -> str:
    return "\n\n".join(_reproduced(finding)) + "\n"


def _reproduced(finding: ItemResult) -> Iterator[str]:
    yield f"Thanks for the report. An automatic run reproduced it with jax {finding.facts['jax']}:"
    yield _block(finding.reason, "text")
    if target := finding.facts.get("target"):
        yield f"No hardware was used: the code was only compiled, with `jaxshrink --target {target}`."
    newest = finding.facts.get("newest", {})
    if newest.get("verdict") == "passes":
        yield (
            f"**This may be fixed:** the same code passes with jax {newest['version']} and the libraries "
            "of its time. Could you upgrade, and tell us whether the problem is gone?"
        )
    elif newest.get("verdict") == "fails":
        yield f"It still fails with jax {newest['version']}."
    elif newest:
        yield f"We could not tell whether jax {newest['version']} has the problem:"
        yield _block(newest["reason"], "text")
    if history := finding.facts.get("versions"):
        yield f"Across releases: {history['summary']}."
    if finding.facts.get("minimal_already"):
        yield "We found nothing shorter than your example that fails the same way."
        return
    if finding.facts.get("shrunk", True):
        yield "This smaller program fails the same way:"
    else:
        yield "This is the program that we ran. It was not shrunk:"
    yield _block(finding.files["repro.py"].decode(errors="replace"), "python")
    if controls := finding.facts.get("controls"):
        yield f"Like your code, it passes {', and '.join(controls)}."


def _block(text: str, language: str) -> str:
    """A code block that names no folder of this machine."""
    environments = re.escape(str(cache_folder() / "environments"))
    text = re.sub(rf"{environments}/\w+/(?:lib/python[\d.]+/site-packages/)?", "", text)
    text = re.sub(r"(?<![\w.-])(?:/[\w.-]+){1,12}/jaxshrink-\w+/\w+/", "", text)  # a scratch folder
    text = text.replace(f"{Path.home()}/", "~/")
    return fenced(text[:LONGEST_BLOCK] + "\n[cut here]" if len(text) > LONGEST_BLOCK else text, language)
