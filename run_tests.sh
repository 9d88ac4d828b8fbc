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
aside=(tests/{experiments,frame,pretraining,recovery,release,tracking,training})
{
    status=0
    mypy || status=1
    pytest -p no:cacheprovider "${aside[@]}" || status=1
    exit $status
} >"$scratch/aside.log" 2>&1 &
second=$!

status=0
pytest "${aside[@]/#/--ignore=}" || status=1
CLMSM_PROFILE=smoke CLMSM_CACHE=$scratch/cache CLMSM_OUTPUTS=$scratch/outputs HF_HUB_OFFLINE=1 \
    pytest --nbval --nbval-current-env -q notebooks || status=1
wait $second || status=1
cat "$scratch/aside.log"
exit $status
