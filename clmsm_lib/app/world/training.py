"""Training the reader: first each action head by itself, and then the adapters with all of them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from clmsm_lib.app.lowest_layers import Memory
from clmsm_lib.app.world.labels import Labels
from clmsm_lib.app.world.reader import Reader
from clmsm_lib.app.world.sentences import sentences_of
from clmsm_lib.app.world.vectors import Window
from clmsm_lib.config import Optimiser, Speed
from clmsm_lib.procedure import Procedure
from clmsm_lib.training.loop import Task, Update, train
from clmsm_lib.training.schedule import examples_of, of_like_length, split_by_tokens

HEAD_RATES = Optimiser(learning_rate=3e-3, warmup=0.05, weight_decay=0.05)
_ADAPTER_RATES = Optimiser(learning_rate=2e-3, head_learning_rate=1e-3, warmup=0.05, weight_decay=0.05)
_SENTENCES_PER_UPDATE, _TOKENS_PER_UPDATE = 24, 500

Labelled = tuple[Procedure, Sequence[Labels]]
"""A procedure, with the labels of each sentence."""


class Trainer(NamedTuple):
    """Trains on fixed batches, in a new order each epoch. `folder` is for checkpoints."""

    speed: Speed
    folder: Path

    def __call__(
        self, name: str, model: nn.Module, batches: Sequence[Any], epochs: int, rates: Optimiser, seed: int
    ) -> None:
        def update(number: int, *_: int) -> Update:
            return Update([batches[examples_of(number, len(batches), 1, seed)[0]]], tokens=0)

        train(Task(name, model, update, epochs * len(batches), len(batches), seed), rates, *self)


def train_heads(
    reader: Reader, data: Sequence[Labelled], epochs: int, memory: Memory, trainer: Trainer
) -> None:
    """Over the encoder as it is. A procedure that `data` has several times counts that often."""
    vectors = {each: reader.encoder.read(sentences_of(each.steps), memory) for each in dict(data)}
    examples = [each for own, labels in data for each in zip(vectors[own], labels, strict=True)]
    for seed, head in enumerate(reader.heads.members):
        head.standardise([words for words, _ in examples[::5]])
        groups = of_like_length([len(words) for words, _ in examples], _SENTENCES_PER_UPDATE, seed)
        batches = [[examples[at] for at in group] for group in groups]
        trainer(f"head-{seed + 1}", head, batches, epochs, HEAD_RATES, seed)


class _Adapting(nn.Module):
    def __init__(self, reader: Reader, memory: Memory) -> None:
        super().__init__()
        self.encoder, self.heads, self._memory = reader.encoder, reader.heads.members, memory

    def forward(self, batch: Sequence[tuple[Window, Sequence[Labels]]]) -> dict[str, Tensor]:
        vectors = self.encoder([window for window, _ in batch], self._memory)
        examples = list(zip(vectors, (each for _, labels in batch for each in labels), strict=True))
        return {"loss": torch.stack([head(examples)["loss"] for head in self.heads]).mean()}


def train_adapters(
    reader: Reader, data: Sequence[Labelled], epochs: int, memory: Memory, trainer: Trainer
) -> None:
    """Each procedure counts once, since these updates cost several times those of a head."""
    examples = []
    for procedure, labels in dict(data).items():
        remaining = iter(labels)
        for window in reader.encoder.windows(sentences_of(procedure.steps)):
            examples.append((window, [next(remaining) for _ in window.edges]))
    shuffled = [examples[at] for at in np.random.default_rng(0).permutation(len(examples))]
    batches = split_by_tokens(shuffled, [len(window.ids) for window, _ in shuffled], _TOKENS_PER_UPDATE)
    trainer("adapters", _Adapting(reader, memory), batches, epochs, _ADAPTER_RATES, 0)
