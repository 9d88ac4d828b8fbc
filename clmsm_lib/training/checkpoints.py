"""One safetensors file from which training goes on exactly where it stopped."""

import json
import os
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn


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
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_suffix(".unfinished")
    save_file(
        {name: value.contiguous() for name, value in tensors.items()},
        unfinished,
        {"state": json.dumps(state)},
    )
    with unfinished.open("rb+") as stream:
        os.fsync(stream.fileno())
    unfinished.replace(path)


def load_checkpoint(
    path: Path, model: nn.Module, optimiser: torch.optim.Optimizer
) -> tuple[dict[str, Tensor], Any]:
    """Restore the model and the optimiser, and return `best` and `state`."""
    parts: dict[str, dict[str, Tensor]] = {"model": {}, "best": {}, "optimiser": {}}
    for key, value in load_file(path).items():
        part, _, name = key.partition("/")
        parts[part][name] = value.clone()
    model.load_state_dict(parts["model"], strict=False)
    moments: dict[int, dict[str, Tensor]] = {}
    for key, value in parts["optimiser"].items():
        index, _, name = key.partition("/")
        moments.setdefault(int(index), {})[name] = value
    optimiser.load_state_dict({**optimiser.state_dict(), "state": moments})
    with safe_open(path, "pt") as file:
        return parts["best"], json.loads(file.metadata()["state"])
