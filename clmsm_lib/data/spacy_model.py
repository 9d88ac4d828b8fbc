"""spaCy's English model: loading it, and installing it when it is missing."""

import importlib
import importlib.util
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

from clmsm_lib.errors import InputError
from clmsm_lib.progress import note
from clmsm_lib.storage import building, locked

PARSER, PARSER_VERSION = "en_core_web_sm", "3.8.0"
_WHEEL = (
    f"https://github.com/explosion/spacy-models/releases/download/{PARSER}-{PARSER_VERSION}/"
    f"{PARSER}-{PARSER_VERSION}-py3-none-any.whl"
)
_PIP = (sys.executable, "-m", "pip", "install", "--no-deps", "--retries=0", "--timeout=5")


def has_parser() -> bool:
    importlib.invalidate_caches()
    return importlib.util.find_spec(PARSER) is not None


def install_parser() -> None:
    """Take the model from spaCy's releases, or else from conda-forge."""
    if has_parser():
        return
    note(f"Installing spaCy's {PARSER}")
    with locked(_packages()):
        if not (has_parser() or _succeeds(*_PIP, _WHEEL)):
            for tool in filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))):
                if _install_from_conda_forge(tool):
                    break
    if not has_parser():
        raise InputError(
            f"spaCy's {PARSER} could not be downloaded. Install it with `pip install {_WHEEL}`, "
            "or install micromamba so that it can come from conda-forge."
        )


def _install_from_conda_forge(tool: str) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        prefix = Path(scratch) / "model"
        options = ("--yes", "--no-deps", "--override-channels", "--channel=conda-forge", f"--prefix={prefix}")
        if not _succeeds(tool, "create", *options, f"spacy-model-{PARSER}={PARSER_VERSION}"):
            return False
        for metadata in prefix.rglob(f"{PARSER}-{PARSER_VERSION}.dist-info"):
            for folder in (metadata, metadata.with_name(PARSER)):
                with building(_packages() / folder.name) as unfinished:
                    shutil.copytree(folder, unfinished, dirs_exist_ok=True)
    return has_parser()


def _packages() -> Path:
    return Path(sysconfig.get_path("purelib"))


def _succeeds(*command: str) -> bool:
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


def load_parser() -> Any:
    """The spaCy pipeline, without named-entity recognition."""
    import spacy

    install_parser()
    return spacy.load(PARSER, exclude=["ner"])


parser = cache(load_parser)
