import os
import subprocess
import sys
from pathlib import Path

from harness import ROOT

HERE = Path(__file__).parent


def test_each_primitive_without_a_public_form_is_a_known_gap():
    """For a new name, add a printing rule, or add it to known_gaps.txt: `bind` prints it meanwhile."""
    # A process of its own, since what other tests import adds primitives.
    env = {**os.environ, "PYTHONPATH": str(ROOT / "scripts")}
    done = subprocess.run([sys.executable, HERE / "gaps.py"], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    lines = (HERE / "known_gaps.txt").read_text().splitlines()
    known = [name for line in lines if not line.startswith("#") for name in line.split()]
    gaps = done.stdout.split()
    assert "lt_to" in gaps and "add" not in gaps and "bcoo_dot_general" not in gaps
    assert [name for name in gaps if name not in known] == []
