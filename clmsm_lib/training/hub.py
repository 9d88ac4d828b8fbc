"""Finding a model's folder, on this machine or on the Hugging Face Hub."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download

from clmsm_lib import shipped
from clmsm_lib.errors import InputError
from clmsm_lib.progress import note

_MODEL_FILES = ["*.json", "*.txt", "*.jinja"]
_WEIGHT_FILES = ("model*.safetensors", "pytorch_model*.bin")
_VOCABULARIES = (["tokenizer.json"], ["vocab.txt"], ["vocab.json", "merges.txt"])
_OTHER_RUNTIMES = ["onnx/*", "openvino/*", "coreml/*", "runs/*"]


def locate_model(name: str) -> Path:
    """The folder of a model: `name` itself, or its copy from the Hugging Face Hub, at any pinned revision."""
    if Path(name).expanduser().is_dir():
        if not _is_model(Path(name).expanduser()):
            raise InputError(
                f"{name} is damaged, or is no model's folder: it needs config.json, and its weights."
            )
        return Path(name).expanduser()
    pinned = shipped.REVISIONS.get(name)
    if folder := _snapshot(name, pinned, local=True):
        return folder
    note(f"Downloading {name}")
    if folder := _snapshot(name, pinned, local=False):
        return folder
    if folder := _snapshot(name, None, local=True):
        note(f"Revision {pinned} of {name} cannot be downloaded. Using the cached {folder.name} instead.")
        return folder
    raise InputError(
        f"{name!r} is neither a folder nor a model that could be downloaded. "
        "Check the name and the connection: a model is downloaded once, at its first use."
    )


def _snapshot(name: str, revision: str | None, local: bool) -> Path | None:
    """PyTorch's own weights are downloaded only for a model that has no safetensors."""
    for weights in _WEIGHT_FILES:
        files: dict[str, Any] = {
            "allow_patterns": [*_MODEL_FILES, weights],
            "ignore_patterns": _OTHER_RUNTIMES,
        }
        # The hub's errors come from several HTTP libraries, and share no base class.
        with suppress(Exception):
            folder = Path(snapshot_download(name, revision=revision, local_files_only=local, **files))
            if _is_model(folder) and (not local or _is_whole(folder)):
                return folder
    return None


def _is_model(folder: Path) -> bool:
    return (folder / "config.json").is_file() and any(any(folder.glob(name)) for name in _WEIGHT_FILES)


def _is_whole(folder: Path) -> bool:
    """Another program may have fetched only the files that it needed, or have been stopped half way."""
    indices = (json.loads(index.read_bytes()) for index in folder.glob("*.index.json"))
    shards = [set(index["weight_map"].values()) for index in indices]
    is_sharded = any(folder.glob("*-of-*"))

    def has(names: Iterable[str]) -> bool:
        return all((folder / name).is_file() for name in names)

    return any(map(has, _VOCABULARIES)) and (not is_sharded or any(map(has, shards)))
