#!/bin/sh
# Run the planted-bug tests at length: scripts/planted_bugs.sh [EXAMPLES] [SEED]
cd "$(dirname "$0")/.." || exit
PLANTED_EXAMPLES=${1:-200} PLANTED_SEED=${2:-0} exec python -m pytest tests/graph/test_planted_*.py
