"""A checkpoint: one safetensors file with the trained weights, the optimiser's moments and the history."""

import json
import os
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from clmsm_lib.errors import InputError
from clmsm_lib.storage import replacing

_CHECKPOINT_VERSION = 1
_STATE = "state"  # JSON as a tensor of bytes, since a long history would outgrow the file's header


def trained_weights(model: nn.Module) -> dict[str, Tensor]:
    return {name: weight.detach() for name, weight in model.named_parameters() if weight.requires_grad}


def save_checkpoint(
    path: Path, model: nn.Module, optimiser: torch.optim.Optimizer, best: dict[str, Tensor], state: Any
) -> None:
    """`best` holds the best weights so far, if they are kept; `state` is anything that JSON can hold."""
    tensors = {f"model/{name}": weight for name, weight in trained_weights(model).items()}
    tensors |= {f"best/{name}": weight for name, weight in best.items()}
    for index, moments in optimiser.state_dict()["state"].items():
        tensors |= {f"optimiser/{index}/{name}": value for name, value in moments.items()}
    text = json.dumps({"format_version": _CHECKPOINT_VERSION, "state": state})
    tensors[_STATE] = torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)
    with replacing(path) as unfinished:
        save_file({name: value.contiguous() for name, value in tensors.items()}, unfinished)
        with unfinished.open("rb+") as stream:
            os.fsync(stream.fileno())


def load_checkpoint(
    path: Path, model: nn.Module, optimiser: torch.optim.Optimizer
) -> tuple[dict[str, Tensor], Any]:
    """Restore the model and the optimiser, and return `best` and `state`."""
    try:
        tensors = load_file(path)
        stored = json.loads(tensors.pop(_STATE).numpy().tobytes())
    except (SafetensorError, KeyError, ValueError):
        raise InputError(f"The checkpoint {path} is damaged. Delete it to train from the start.") from None
    if stored["format_version"] > _CHECKPOINT_VERSION:
        raise InputError(f"The checkpoint {path} is from a later release. Upgrade clmsm, or delete it.")
    parts: dict[str, dict[str, Tensor]] = {"model": {}, "best": {}, "optimiser": {}}
    for key, value in tensors.items():
        part, _, name = key.partition("/")
        parts[part][name] = value.clone()
    model.load_state_dict(parts["model"], strict=False)
    moments: dict[int, dict[str, Tensor]] = {}
    for key, value in parts["optimiser"].items():
        index, _, name = key.partition("/")
        moments.setdefault(int(index), {})[name] = value
    optimiser.load_state_dict({**optimiser.state_dict(), "state": moments})
    return parts["best"], stored["state"]
