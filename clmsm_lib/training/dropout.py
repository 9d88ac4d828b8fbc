"""Dropout whose random numbers are cheap on a CPU."""

import numpy as np
import torch
from torch import Tensor, nn

_LEVELS = 1 << 16  # of dropout's random numbers


def dropout(values: Tensor, rate: float) -> Tensor:
    """Ordinary dropout, from 16 random bits an element. torch's seed decides the mask.

    On a CPU, drawing torch's own random numbers takes longer than the rest of dropout.
    """
    if values.device.type != "cpu" or rate == 0 or torch.compiler.is_compiling():
        return nn.functional.dropout(values, rate)
    size, dropped = values.numel(), round(rate * _LEVELS)
    bits = np.random.SFC64(int(torch.randint(1 << 62, ()))).random_raw(size // 4 + 1)
    kept = bits.view(np.uint16)[:size] >= dropped
    scale = np.multiply(kept, _LEVELS / (_LEVELS - dropped), dtype=np.float32)
    return values * torch.from_numpy(scale).view(values.shape).to(values.dtype)


class _Dropout(nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p) if self.training else input


def set_dropout(model: nn.Module, in_attention: bool, anywhere: bool = True) -> None:
    """Give a model the cheap dropout, and none over attention weights unless `in_attention`."""
    for module in list(model.modules()):
        for name, child in module.named_children():
            if isinstance(child, nn.Dropout):
                over_weights = type(module).__name__.endswith("SelfAttention")
                is_wanted = anywhere and (in_attention or not over_weights)
                replacement = _Dropout(child.p if is_wanted else 0.0)
                setattr(module, name, replacement.train(child.training))
