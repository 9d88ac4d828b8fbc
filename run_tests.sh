#!/usr/bin/env bash
# Sets up the environment if it must, then lints, checks types, and tests the library and every notebook.
# After set-up it needs no network. Tests that need public data run when CLMSM_DATA names it.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")"
source scripts/setup.sh

scratch=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null || true; rm -rf "$scratch"' EXIT
export OMP_NUM_THREADS=1 MKL_NUM_THREADS=1

ruff check .
ruff format --check .
lint-imports

# Two lanes of about equal length, one for each core. The second one's output is shown when both have ended.
slow=(tests/experiments tests/frame tests/recovery tests/release)
pytest -p no:cacheprovider "${slow[@]}" >"$scratch/slow.log" 2>&1 &
second=$!

status=0
mypy || status=1
pytest "${slow[@]/#/--ignore=}" || status=1
CLMSM_PROFILE=smoke CLMSM_CACHE=$scratch/cache CLMSM_OUTPUTS=$scratch/outputs HF_HUB_OFFLINE=1 \
    pytest --nbval --nbval-current-env -q notebooks || status=1
wait $second || status=1
cat "$scratch/slow.log"
exit $status
