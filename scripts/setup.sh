# shellcheck shell=bash
# Sourced by run_all.sh and run_tests.sh, in the checkout. Leaves a ready environment first on PATH.

fail() {
    echo "clmsm: $*" >&2
    exit 2
}

is_supported() {  # the lock has wheels for these versions
    "$1" -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))' 2>/dev/null
}

interpreter_of() {  # an environment gives the same answer as the Python that made it
    "$1" -c 'import os, sys; print(os.path.realpath(sys.base_prefix), sys.version)' 2>/dev/null
}

has_good_venv() {
    is_supported .venv/bin/python && .venv/bin/python -c 'import pip' 2>/dev/null &&
        [[ -z ${PYTHON:-} || $(interpreter_of "$PYTHON") == "$(interpreter_of .venv/bin/python)" ]]
}

refuse_python() {
    fail "Python 3.11, 3.12, 3.13 or 3.14 is needed (found: $("$1" -V 2>/dev/null || echo none))." \
        "Install one from python.org or your package manager, or name it in PYTHON."
}

make_venv() {
    local python pythons=(python3 python3.11 python3.12 python3.13 python3.14 python)
    [[ -z ${PYTHON:-} ]] || pythons=("$PYTHON")
    for python in "${pythons[@]}"; do
        if is_supported "$python"; then
            rm -rf .venv
            "$python" -m venv .venv >&2 && return
            rm -rf .venv
            fail "$python cannot make an environment. Install its venv module (Debian: apt install python3-venv)."
        fi
    done
    refuse_python "${pythons[0]}"
}

if [[ $OSTYPE == msys* || $OSTYPE == cygwin* ]]; then
    fail "On Windows, run this under WSL: https://learn.microsoft.com/windows/wsl/install"
elif [[ ${CLMSM_CONDA:-} && ${CONDA_PREFIX:-} ]]; then  # environment.yml sets CLMSM_CONDA
    environment=$CONDA_PREFIX
    is_supported "$environment/bin/python" || refuse_python "$environment/bin/python"
else
    environment=$PWD/.venv
    has_good_venv || make_venv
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
