"""Bisecting XLA's passes, with a table in the compiler's place. runs/test_causes.py has a real bug."""

import pytest

from jaxshrink.explain.guilty_pass import bisect

NAMES = [f"pass{number}" for number in range(32)]


@pytest.mark.parametrize(("guilty", "most_runs"), [("pass0", 2), ("pass21", 20), (None, 12)])
def test_the_guilty_pass_is_found_in_few_runs_though_xla_needs_another(guilty, most_runs):
    runs = []

    def endings(groups):
        runs.extend(groups)
        return ["other" if "pass9" in group else "passes" if guilty in group else "fails" for group in groups]

    assert bisect([NAMES[:1], NAMES[1:]], endings, 2) == guilty
    assert len(runs) <= most_runs
