"""Finding the tracker that a user names, and loading any model once."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

from clmsm_lib import shipped
from clmsm_lib.data.files import read_json
from clmsm_lib.errors import InputError
from clmsm_lib.procedure import Grid, Procedure
from clmsm_lib.storage import MANIFEST

_SHIPPED = {"default": "tracker", "aqa": "aqa"}
_NEURAL, _SYMBOLIC = "tracker", "case base"


class Model(Protocol):
    def track(self, procedure: Procedure, entities: Sequence[str]) -> Grid: ...


def locate(model: str | Path) -> Path:
    """A tracker's folder. What can be checked without loading the tracker is checked here."""
    is_name = isinstance(model, str) and model in _SHIPPED
    folder = shipped.folder(_SHIPPED[str(model)]) if is_name else Path(model).expanduser().resolve()
    kind = _kind(folder)
    if is_name and kind is None:
        raise InputError(f"The model in {folder} is missing. Install clmsm again.")
    if kind not in (_NEURAL, _SYMBOLIC):
        raise InputError(
            f"There is no tracker {str(model)!r}. "
            f"Choose {', '.join(_SHIPPED)}, or a tracker's folder that `clmsm finetune` made."
        )
    if kind == _SYMBOLIC and not find_spec("spacy"):
        raise InputError(
            "AQA and its explanations need spaCy's parser. Install it: pip install 'spacy>=3.8,<3.9'"
        )
    return folder


def load(folder: Path) -> Any:
    """A `Model`."""
    return once(_read_tracker, folder)


def once(read: Callable[[Path], Any], folder: Path) -> Any:
    """A model is read again only when its folder has been written again."""
    return _remembered(read, folder, (folder / MANIFEST).stat().st_mtime_ns)


@lru_cache(maxsize=4)
def _remembered(read: Callable[[Path], Any], folder: Path, written: int) -> Any:
    return read(folder)


def _kind(folder: Path) -> object:
    manifest = read_json(folder / MANIFEST) if (folder / MANIFEST).is_file() else None
    return manifest.get("format") if isinstance(manifest, dict) else None


def _read_tracker(folder: Path) -> Model:
    if _kind(folder) == _SYMBOLIC:
        from clmsm_lib.analogy.stored import load_case_base

        return load_case_base(folder)
    from clmsm_lib.tracking.stored import load_tracker

    return load_tracker(folder)
