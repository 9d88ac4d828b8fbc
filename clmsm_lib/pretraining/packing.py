"""Recipes laid end to end, with no padding."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
import torch
from torch import Tensor

from clmsm_lib.pretraining.masking import Masked


@dataclass(frozen=True)
class Packed:
    """T tokens of R recipes, M of them masked. The objectives read only the K = R + M `needed` tokens."""

    ids: Tensor  # [T]
    positions: Tensor  # [T], from 0 in each recipe
    lengths: tuple[int, ...]  # [R]
    needed: Tensor  # [K], indices into T: each recipe's first token, then its masked ones
    needed_lengths: tuple[int, ...]  # [R]
    firsts: Tensor  # [R], indices into K
    masked: Tensor  # [M], indices into K
    targets: Tensor  # [M]
    owners: Tensor  # [M], the recipe of each masked token

    def to(self, device: torch.device) -> "Packed":
        if device.type == "cpu":
            return self
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        tensors = {name: value for name, value in values.items() if isinstance(value, Tensor)}
        return replace(self, **{name: to_device(value, device) for name, value in tensors.items()})  # type: ignore[arg-type]


def to_device(values: Tensor, device: torch.device) -> Tensor:
    """Copy without making the host wait for the device."""
    return values.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else values


def pack(recipes: Sequence[Masked]) -> Packed:
    lengths = np.array([len(recipe.ids) for recipe in recipes])
    hidden = np.array([len(recipe.positions) for recipe in recipes])
    starts, firsts = np.cumsum(lengths) - lengths, np.cumsum(hidden + 1) - (hidden + 1)
    needed = np.concatenate([start + np.r_[0, r.positions] for start, r in zip(starts, recipes, strict=True)])
    return Packed(
        ids=torch.from_numpy(np.concatenate([recipe.ids for recipe in recipes])),
        positions=torch.from_numpy(np.arange(lengths.sum()) - np.repeat(starts, lengths)),
        lengths=tuple(lengths.tolist()),
        needed=torch.from_numpy(needed),
        needed_lengths=tuple((hidden + 1).tolist()),
        firsts=torch.from_numpy(firsts),
        masked=torch.from_numpy(np.delete(np.arange(len(needed)), firsts)),
        targets=torch.from_numpy(np.concatenate([recipe.targets for recipe in recipes])),
        owners=torch.from_numpy(np.repeat(np.arange(len(recipes)), hidden)),
    )
