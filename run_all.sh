#!/usr/bin/env bash
# Sets up the environment if it must, and executes the notebooks into outputs/<profile>/.
# The default profile, quick, takes under 20 minutes on two CPU cores. A stopped run resumes.
#
#   ./run_all.sh [--profile P] [--only 05,07] [--from 04] [--set key=value] [--dry-run] [--publish]
#   ./run_all.sh --setup-only
#   ./run_all.sh --lab [JupyterLab's options]    opens the notebooks instead
set -euo pipefail

checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
pushd "$checkout" >/dev/null
source scripts/setup.sh
popd >/dev/null

for argument in "$@"; do
    [[ $argument == --setup-only ]] && exit 0
done
export CLMSM_OUTPUTS=${CLMSM_OUTPUTS:-$checkout/outputs}
if [[ ${1:-} == --lab ]]; then
    shift
    export JUPYTER_PREFER_ENV_PATH=1  # this environment's kernel, ahead of the user's own
    # Served from the checkout, so that the library, the manual and the outputs can be opened too.
    exec python -m jupyterlab --ServerApp.root_dir="$checkout" --LabApp.default_url=/lab/tree/notebooks "$@"
fi
exec python -m clmsm_lib run "$@"
