# shellcheck shell=bash
# Sourced by run_all.sh and run_tests.sh, in the checkout. Leaves a ready environment first on PATH.

fail() {
    echo "clmsm: $*" >&2
    exit 2
}

is_new_enough() {
    "$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null
}

make_venv() {
    local python
    for python in ${PYTHON:-python3 python3.11 python3.12 python3.13 python}; do
        if is_new_enough "$python"; then
            rm -rf .venv
            "$python" -m venv .venv >&2 && return
            rm -rf .venv
            fail "$python cannot make an environment. Install its venv module (Debian: apt install python3-venv)."
        fi
    done
    fail "Python 3.11 or later is needed (found: $(${PYTHON:-python3} -V 2>/dev/null || echo none))." \
        "Install it from python.org or your package manager, or name it in PYTHON."
}

if [[ ${CLMSM_CONDA:-} && ${CONDA_PREFIX:-} ]]; then  # environment.yml sets CLMSM_CONDA
    environment=$CONDA_PREFIX
else
    environment=$PWD/.venv
    .venv/bin/python -c 'import pip' 2>/dev/null || make_venv
fi
export PATH="$environment/bin:$PATH"

wanted="$PWD $(cat requirements.lock pyproject.toml | cksum)"
if [[ $(cat "$environment/.clmsm-installed" 2>/dev/null) != "$wanted" ]]; then
    echo "Installing the locked packages into $environment. This takes a few minutes, once." >&2
    { python -m pip install --quiet -r requirements.lock && python -m pip install --quiet --no-deps -e .; } >&2 ||
        fail "pip could not install the packages; its message is above. Check the connection and the free disk."
    python -m clmsm_lib data fetch spacy
    echo "$wanted" >"$environment/.clmsm-installed"
fi
