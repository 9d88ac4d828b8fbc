"""The set-up script, in a folder of its own, with stand-ins for Python that install nothing."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SETUP = Path(__file__).parents[2] / "scripts" / "setup.sh"
PYTHON = """#!/bin/sh
case "$1 $2" in
    "-m venv") mkdir -p "$3/bin" && cp "$0" "$3/bin/python" ;;
    "-m "*) echo "{version} $2" >> calls ;;
    "-V "*) echo "Python {version}" ;;
    "-c import pip") ;;
    *) exec {real} -S -c "import sys; sys.version, sys.version_info = '{version}', ({numbers}, 0); $2" ;;
esac
"""


@pytest.fixture
def set_up(tmp_path):
    for name in ("requirements.lock", "pyproject.toml"):
        (tmp_path / name).touch()

    def run(version, system="linux-gnu"):
        python = tmp_path / f"python {version}"
        python.write_text(
            PYTHON.format(version=version, numbers=version.replace(".", ", "), real=sys.executable)
        )
        python.chmod(0o755)
        script = f"set -euo pipefail; OSTYPE={system}; source '{SETUP}'"
        environment = {"PYTHON": str(python), "PATH": "/usr/bin:/bin"}
        command = [shutil.which("bash"), "-c", script]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    return run


@pytest.mark.parametrize("version", ["3.10", "3.15"])
def test_a_python_that_the_lock_does_not_serve_is_refused_at_once(version, set_up, tmp_path):
    done = set_up(version)
    assert done.returncode == 2 and f"3.13 or 3.14 is needed (found: Python {version})" in done.stderr
    assert not (tmp_path / ".venv").exists()


def test_the_environment_is_made_again_only_for_another_python(set_up, tmp_path):
    assert [set_up(version).returncode for version in ("3.11", "3.11", "3.15", "3.14")] == [0, 0, 2, 0]
    installs = [line for line in (tmp_path / "calls").read_text().splitlines() if line.endswith("pip")]
    assert installs == ["3.11 pip"] * 2 + ["3.14 pip"] * 2


def test_git_bash_is_sent_to_wsl(set_up, tmp_path):
    assert "WSL" in set_up("3.11", "msys").stderr and not (tmp_path / "calls").exists()
