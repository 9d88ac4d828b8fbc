"""When, with which code and on what hardware something was computed."""

import os
import platform
import subprocess
from contextlib import suppress
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

_LIBRARIES = ("clmsm", "torch", "transformers", "datasets", "sentence-transformers", "spacy")


def circumstances() -> dict[str, Any]:
    libraries = {}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            libraries[name] = metadata.version(name)
    return {
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "commit": _commit(),
        "libraries": {"python": platform.python_version(), **libraries},
        "hardware": {
            "machine": f"{platform.system()} {platform.machine()}",
            "cores": os.cpu_count(),
            "gpus": gpus(),
        },
    }


def gpus() -> list[str]:
    """Their names, from the driver, so that torch need not be imported."""
    return _output("nvidia-smi", "--query-gpu=name", "--format=csv,noheader").splitlines()


def _commit() -> str:
    """Nothing for an installed package, which may lie inside a user's own repository."""
    checkout = Path(__file__).parents[2]
    is_checkout = (checkout / ".git").exists()
    return _output("git", "-C", str(checkout), "describe", "--always", "--dirty") if is_checkout else ""


def _output(*command: str) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return ""
