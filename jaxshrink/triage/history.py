"""Which releases to run next, and what the runs so far allow one to say."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

from packaging.version import Version

FORMAT = 1
# A bug can come back, so equal results on both sides do not excuse a longer stretch from being sampled.
WIDEST_GAP = 12
Verdict = Literal["fails", "passes", "skipped", "not-run"]


@dataclass(frozen=True)
class Trial:
    verdict: Verdict
    reason: str = ""
    cause: str = ""  # the reason without what differs between releases


NOT_RUN = Trial("not-run")


def next_release(releases: Sequence[Version], trials: Mapping[Version, Trial]) -> Version | None:
    """The newest and the oldest, then the middle of each gap that is wide or whose sides differ.

    Being skipped counts as a result of its own, so a long stretch of skipped releases is bisected too.
    """
    for end in (releases[-1], releases[0]):
        if end not in trials:
            return end
    tried = [place for place, release in enumerate(releases) if release in trials]
    for low, high in pairwise(tried):
        before, after = trials[releases[low]], trials[releases[high]]
        alike = (before.verdict, before.cause) == (after.verdict, after.cause)
        if high - low > (WIDEST_GAP if alike else 1):
            return releases[(low + high) // 2]
    return None


def history(
    releases: Sequence[Version], trials: Mapping[Version, Trial], failure: str, to_the_newest: bool = True
) -> dict[str, Any]:
    """The stored form of a bisection."""
    decided = [r for r in releases if trials.get(r, NOT_RUN).verdict in ("fails", "passes")]
    changes = [
        {
            "change": "broke" if trials[after].verdict == "fails" else "fixed",
            "after": str(before),
            "by": str(after),
            "exact": releases.index(after) - releases.index(before) == 1,
        }
        for before, after in pairwise(decided)
        if trials[before].verdict != trials[after].verdict
    ]
    phrases = [
        "{change} in {by}".format(**change)
        if change["exact"]
        else "{change} after {after} and by {by}".format(**change)
        for change in changes
    ]
    failing = [release for release in decided if trials[release].verdict == "fails"]
    if not failing:
        phrases.append("fails on none of the releases that were run")
    else:
        if failing[0] == decided[0]:
            phrases.insert(0, f"already fails on {failing[0]} (the oldest that ran)")
        if failing[-1] == decided[-1]:
            newest = "the newest" if to_the_newest and failing[-1] == releases[-1] else "the newest that ran"
            phrases.append(f"still fails on {newest} ({failing[-1]})")
    rows = [(release, trials.get(release, NOT_RUN)) for release in releases]
    return {
        "format": FORMAT,
        "failure": failure,
        "summary": ", ".join(phrases),
        "changes": changes,
        "releases": [{"version": str(r), "verdict": t.verdict, "reason": t.reason} for r, t in rows],
    }
