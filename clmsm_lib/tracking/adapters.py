"""Low-rank adapters (LoRA), which let a tracker be stored without its encoder."""

import re
from typing import Any

from pydantic import NonNegativeInt, PositiveInt

from clmsm_lib.config import Section
from clmsm_lib.errors import InputError

_LAYER = re.compile(r"\blayers?\.(\d+)\.")


class Adapters(Section):
    base: str = "deepset/roberta-base-squad2"
    """Any encoder's name or folder."""
    rank: PositiveInt = 16
    frozen_layers: NonNegativeInt = 3
    """The lowest layers get no adapters, which saves their backward pass."""


def add_adapters(encoder: Any, rank: int, frozen_layers: int) -> None:
    """Low-rank adapters (LoRA) on each linear map above the lowest `frozen_layers`. Only they train."""
    from peft import LoraConfig, inject_adapter_in_model
    from torch import nn

    targets = [
        name
        for name, module in encoder.named_modules()
        if isinstance(module, nn.Linear) and (layer := _LAYER.search(name)) and int(layer[1]) >= frozen_layers
    ]
    if not targets:
        raise InputError(f"The encoder has no layer above its lowest {frozen_layers}. Lower frozen_layers.")
    inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=targets), encoder)
