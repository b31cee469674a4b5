"""PLANTED_EXAMPLES and PLANTED_SEED run this at length; scripts/planted_bugs.sh sets them."""

import os
import tempfile
from pathlib import Path

from generated import planted
from harness import Project
from hypothesis import HealthCheck, Phase, given, seed, settings

NESTS = {"while": "while", "scan": "while", "cond": "case"}


@seed(int(os.environ.get("PLANTED_SEED", "3")))
@settings(
    max_examples=int(os.environ.get("PLANTED_EXAMPLES", "2")),
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(planted())
def test_a_planted_bug_keeps_just_the_equations_that_it_needs(example):
    text, fault, marks = example
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder)).write(text)
        ran = project.plant(*fault["ops"], **{k: v for k, v in fault.items() if k != "ops"}).shrink()
        assert ran.status == 0, ran.stderr
        # The fault needs each of these, so no single equation can be removed.
        left = sorted(NESTS.get(name, name) for name in ran.result["primitives"])
        assert left == sorted([*marks, *fault["around"]]), ran.code
        assert fault["size"] <= ran.result["after"]["elements"] <= 2 * fault["size"] + 2, ran.code
        assert project.run_repro().returncode != 0
        assert project.run_repro(PLANTED=None).returncode == 0, ran.code
