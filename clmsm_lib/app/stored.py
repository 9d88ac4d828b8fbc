"""What the application's stored models share: a checked manifest, and being loaded once a process."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from threading import RLock
from typing import TYPE_CHECKING, Any, TypeVar

from clmsm_lib.errors import InputError
from clmsm_lib.storage import MANIFEST, read_versioned, write_versioned

if TYPE_CHECKING:
    from pydantic import BaseModel
    from torch.nn import Module

VERSION = 1
HEAD = "head.safetensors"
MODELS_LOCK = RLock()
"""Held while a model is loaded or used. Neither transformers' loading nor its tokenizers are thread-safe."""

Loaded = TypeVar("Loaded")
Manifest = TypeVar("Manifest", bound="BaseModel")


def read_manifest(folder: Path, kind: str, schema: type[Manifest], version: int = VERSION) -> Manifest:
    """The keys that `schema` does not name are passed over."""
    content = read_versioned(folder / MANIFEST, kind, version)
    try:
        return schema.model_validate(content)
    except ValueError:
        raise InputError(f"{folder / MANIFEST} is damaged. Copy or train the {kind} again.") from None


def save_head(
    head: "Module", kind: str, manifest: Mapping[str, Any], folder: Path, version: int = VERSION
) -> None:
    """In half precision."""
    from safetensors.torch import save_file

    write_versioned(folder / MANIFEST, kind, version, manifest)
    save_file({name: value.half() for name, value in head.state_dict().items()}, folder / HEAD)


def loaded_once(load: Callable[[Path], Loaded], folder: Path) -> Loaded:
    """A model is loaded again only when its folder has been written again.

    A new network draws random weights, and even importing torch draws a number, so `load` imports it too.
    """
    manifest = folder / MANIFEST
    with MODELS_LOCK:
        return _loaded(load, folder, manifest.stat().st_mtime_ns if manifest.exists() else 0)


@lru_cache(maxsize=8)
def _loaded(load: Callable[[Path], Any], folder: Path, written: int) -> Any:
    from clmsm_lib.guest import keeping_random_states

    with keeping_random_states():
        return load(folder)
