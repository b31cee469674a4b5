"""Capture, print and capture again the sweep of primitives, on the installed JAX."""

import sys

import pytest
from round_trip import round_trips

# The groups that compile fast, with primitives that each must reach. scripts/round_trip.py runs all.
GROUPS = {
    "elementwise dtypes shapes indexing windows products": {"erf", "pad", "gather", "conv_general_dilated"},
    "control callbacks refs pallas pallas_for_tpu pallas_for_one_kind_of_tpu": {
        "while",
        "scan",
        "io_callback",
        "pallas_call",
    },
    "collectives meshes placed_and_donated explicit_axes": {"shard_map", "all_gather", "sharding_constraint"},
    "masks_and_state pallas_between_devices pallas_views placement formats collective_casts": {"run_state"},
}


@pytest.mark.parametrize("groups", GROUPS, ids=lambda groups: groups.split()[0])
def test_the_exact_form_gives_the_same_computation_and_the_public_form_the_same_numbers(groups):
    rows = round_trips(sys.executable, "sweep_primitives", *groups.split())
    assert isinstance(rows, list), rows
    assert {row["name"]: row["differences"] for row in rows if row["differences"]} == {}
    assert [name for row in rows for name in row["bound"]] == []
    assert GROUPS[groups] <= {name for row in rows if row["ran"] for name in row["primitives"]}
