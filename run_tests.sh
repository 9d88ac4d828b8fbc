#!/usr/bin/env bash
# Sets up the environment if it must, then lints, checks types, and tests the library and every notebook.
# After set-up it needs no network. Tests that need public data run when CLMSM_DATA names it.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")"
source scripts/setup.sh

ruff check .
ruff format --check .
mypy
lint-imports
pytest

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
CLMSM_PROFILE=smoke CLMSM_CACHE=$scratch/cache CLMSM_OUTPUTS=$scratch/outputs HF_HUB_OFFLINE=1 \
    pytest --nbval --nbval-current-env -q notebooks
