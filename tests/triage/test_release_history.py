import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.version import Version

from jaxshrink.triage.history import Trial, history, next_release

VERDICTS = {"F": "fails", ".": "passes", "s": "skipped"}


def bisected(pattern, start):
    """The history of releases 0, 1, 2, ... that behave as the letters say."""
    truth = {Version(str(n)): Trial(VERDICTS[letter]) for n, letter in enumerate(pattern)}
    trials = {Version(str(start)): Trial("fails")}
    while release := next_release(list(truth), trials):
        trials[release] = truth[release]
    return history(list(truth), trials, "E")


@pytest.mark.parametrize(
    ("pattern", "start", "summary"),
    [
        ("...FF....", 4, "broke in 3, fixed in 5"),
        ("..FFFF", 3, "broke in 2, still fails on the newest (5)"),
        (
            "F........FFFFFFF",
            15,
            "already fails on 0 (the oldest that ran), fixed in 1, broke in 9, "
            "still fails on the newest (15)",
        ),
        ("..ssFFss", 5, "broke after 1 and by 4, still fails on the newest that ran (5)"),
    ],
)
def test_says_what_the_runs_show(pattern, start, summary):
    assert bisected(pattern, start)["summary"] == summary


def test_the_end_of_a_range_is_not_called_the_newest_release():
    found = history([Version("1")], {Version("1"): Trial("fails")}, "E", to_the_newest=False)
    assert found["summary"].endswith("still fails on the newest that ran (1)")


def test_runs_few_releases_and_says_which():
    rows = bisected("." * 20 + "FFF" + "." * 27, 21)["releases"]
    assert len(rows) == 50
    assert sum(row["verdict"] != "not-run" for row in rows) <= 15


@settings(database=None, deadline=None)
@given(st.text("F.s", max_size=20), st.text("F.s", max_size=20))
def test_an_exact_change_is_always_a_real_one(before, after):
    pattern = before + "F" + after
    for change in bisected(pattern, len(before))["changes"]:
        low, high = int(change["after"]), int(change["by"])
        assert pattern[low] + pattern[high] == {"broke": ".F", "fixed": "F."}[change["change"]]
        assert change["exact"] == (high == low + 1)
