#!/bin/sh
# Run the planted-bug tests at length: scripts/planted_bugs.sh [EXAMPLES] [SEED]
# Each of seven kinds of bug gets that many programs, so 29 makes about 200.
cd "$(dirname "$0")/.." || exit
PLANTED_EXAMPLES=${1:-29} PLANTED_SEED=${2:-0} exec python -m pytest tests/graph/test_planted_*.py
