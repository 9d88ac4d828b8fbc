"""The reader: an encoder with adapters, and action heads that say what each sentence does with each thing."""

from pydantic import BaseModel, NonNegativeInt, PositiveInt
from torch import nn

from clmsm_lib.app.world.network import Ensemble
from clmsm_lib.app.world.vectors import WordVectors
from clmsm_lib.training.devices import best_device


class ReaderConfig(BaseModel):
    """The encoder, how many of its layers are read, how many of those have adapters, and how many heads."""

    base: str
    layers: PositiveInt
    adapted: NonNegativeInt
    heads: PositiveInt


class Reader(nn.Module):
    def __init__(self, config: ReaderConfig) -> None:
        super().__init__()
        self.config = config
        self.encoder = WordVectors(config.base, config.layers, config.adapted)
        self.heads = Ensemble(self.encoder.width, config.heads)
        self.to(best_device()).eval()
