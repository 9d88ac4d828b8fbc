"""Reading a stored model's own weights."""

from collections.abc import Callable
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from clmsm_lib.errors import InputError


def load_weights(
    model: nn.Module, path: Path, kind: str, is_stored: Callable[[str], bool] = lambda name: True
) -> None:
    """Fill `model`, and make it ready to predict. The file must hold each weight that `is_stored`."""
    try:
        found = model.eval().load_state_dict(load_file(path), strict=False)
        is_whole = not found.unexpected_keys and not any(map(is_stored, found.missing_keys))
    except (OSError, RuntimeError, SafetensorError):
        is_whole = False
    if not is_whole:
        raise InputError(f"{path} is missing or damaged. Copy or train the {kind} again.")
