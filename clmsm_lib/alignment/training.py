"""The loop that trains an aligner. These heads are small enough to need no checkpoints."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from torch import Tensor
from torch.optim.lr_scheduler import LRScheduler

Batch = TypeVar("Batch")


def train_epoch(
    batches: Sequence[Batch],
    losses_of: Callable[[Batch], Tensor],
    optimiser: torch.optim.Optimizer,
    schedule: LRScheduler | None = None,
) -> int:
    """Update on the sum of each batch's losses, in random order. Returns how many losses there were."""
    count = 0
    for index in torch.randperm(len(batches)).tolist():
        losses = losses_of(batches[index])
        count += len(losses)
        if len(losses):
            optimiser.zero_grad()
            losses.sum().backward()
            optimiser.step()
            if schedule:
                schedule.step()
    return count
