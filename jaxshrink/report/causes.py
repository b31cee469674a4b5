"""Sentences for the guilty pass, the workarounds and the newest release.

They suit a terminal and Markdown alike: code is in backquotes, and no path or name of the user's is in them.
"""

import shlex

from jaxshrink.report.privacy import scrubbed
from jaxshrink.report.result import HLO_FILE, Result, Workaround

PASSES = {
    "program": "your whole program passes",
    "recording": "the computation that failed passes",
    "repro": "the repro passes, though your program was not seen to",
}
NOISE = 1.25  # a smaller slowdown cannot be told from none


def guilty_pass_sentences(result: Result) -> list[str]:
    """Why it fails."""
    sentences = []
    if result.failing_pass and result.failing_pass == result.guilty_pass:
        sentences.append(f"XLA fails in its pass `{result.guilty_pass}`, and the repro passes without it.")
    else:
        if result.failing_pass:
            sentences.append(f"XLA fails in its pass `{result.failing_pass}`.")
        if result.guilty_pass:
            sentences.append(f"The repro passes without XLA's pass `{result.guilty_pass}`.")
    if result.guilty_flag:
        sentences.append(f"The repro passes with `{result.guilty_flag}`.")
    if result.hlo:
        name = result.guilty_pass or result.failing_pass
        sentences.append(f"`{HLO_FILE}` holds the repro's HLO from just before `{name}`, for `hlo-opt`.")
    return sentences


def workaround_sentences(result: Result) -> list[str]:
    """What to do now: one line for each workaround, the best first."""
    return [_workaround(workaround, result) for workaround in result.workarounds]


def newest_sentences(result: Result) -> list[str]:
    """Whether to upgrade. If the repro passes there, this comes before any workaround."""
    if (newest := result.newest) is None:
        return []
    if newest.verdict == "passes":
        return [f"The repro passes on jax {newest.version}, the newest release: upgrade."]
    if newest.verdict == "fails":
        return [f"The repro fails the same way on jax {newest.version}, the newest release."]
    return [f"Whether jax {newest.version} has a fix is not known, because {newest.reason}."]


def _workaround(workaround: Workaround, result: Result) -> str:
    variables = " ".join(f"{name}={shlex.quote(scrubbed(value))}" for name, value in workaround.env.items())
    sentences = [f"With `{variables}`, {PASSES[workaround.checked_on]}."]
    if workaround.results_checked:
        sentences.append("The results agree with running one operation at a time.")
    elif result.target:
        sentences.append("Without the device, the results and the speed could not be checked.")
    else:
        sentences.append("The results could not be checked.")
    if workaround.slowdown and workaround.slowdown > NOISE:
        sentences.append(f"It takes {workaround.slowdown:.1f} times as long.")
    elif workaround.slowdown:
        sentences.append("It is no slower.")
    return " ".join(sentences)
