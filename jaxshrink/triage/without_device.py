"""The absent accelerator for which a report's code is compiled."""

import re

from jaxshrink.triage.reports import Claims, Report

# Each known card stands for those that XLA compiles for in the most similar way.
SIMILAR_CARDS = {
    "h100": r"\bG?[HB][128]00\b",
    "a100": r"\bA(?:100|800|30)\b",
    "rtx4090": r"RTX|GeForce|\bL40?S?\b|\bA(?:10G?|40)\b",
}


def reported_target(report: Report, claims: Claims) -> str | None:
    """The target on which a report's failure might show with no device."""
    text = "\n".join([report.title, *report.posts])
    if not claims.summary or claims.only_hangs:  # wrong values and slowness need the device
        return None
    if claims.platform == "tpu":
        return "tpu" if "pallas" in text else None
    if claims.platform != "gpu" or re.search(r"(?i)\brocm", text):
        return None
    named = {
        found.start(): card for card, words in SIMILAR_CARDS.items() if (found := re.search(words, text))
    }
    return named[min(named)] if named else "h100"
