"""The reply that asks a reporter for what is missing. It is written to a file, and never posted."""

import re

from jaxshrink.triage.job import Finding
from jaxshrink.triage.reports import Claims

_REQUESTS = {
    "hardware": "We cannot reproduce this without your hardware. Could you run this where it fails?",
    "repro": "We need a program that we can run. Could you run this in the environment where yours fails?",
    "environment": "It may take something that only your machine has. Could you run this where it fails?",
    "assertion": "Could you make your program end with an assertion that shows the wrong result "
    "(such as `np.testing.assert_allclose(actual, expected)`), and run this where it fails?",
}


def write_reply(finding: Finding, claims: Claims) -> str:
    options = " --hang-after 60" if claims.hangs and not claims.errors else ""
    paragraphs = [
        "Thanks for the report. An automatic attempt to reproduce it ended with:",
        fenced(finding.reason, "text"),
        _REQUESTS[finding.ask] + " It needs jaxshrink, whose installation leaves your JAX as it is.",
        fenced(f"jaxshrink your_script.py{options}", "sh"),
        "It shrinks your program to a few lines that fail the same way. Please paste "
        "`jaxshrink-out/report.md` here. If your code or data is confidential, add `--private`.",
    ]
    return "\n\n".join(paragraphs) + "\n"


def fenced(text: str, language: str) -> str:
    """A code block that nothing in `text` can close, so that no link, mention or HTML in it comes alive."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
