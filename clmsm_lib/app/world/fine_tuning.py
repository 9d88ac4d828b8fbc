"""Fine-tuning the world model on a user's corrections, while it is held to its old reading of other text."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import kl_div

from clmsm_lib.app.labelled import labelled_grids
from clmsm_lib.app.lowest_layers import Memory
from clmsm_lib.app.world.labels import Labels, labels_of
from clmsm_lib.app.world.linker import Batch, Linker
from clmsm_lib.app.world.linking import Answered, answered_decisions, linker_batch
from clmsm_lib.app.world.network import Ensemble
from clmsm_lib.app.world.roles import annotated_grid
from clmsm_lib.app.world.tracker import Reading, WorldModel
from clmsm_lib.app.world.training import Trainer
from clmsm_lib.config import Optimiser, TrackerSettings
from clmsm_lib.procedure import Grid
from clmsm_lib.training.schedule import examples_of, updates_per_epoch

_SENTENCES_PER_UPDATE, _DECISIONS_PER_UPDATE = 24, 100
_FEWEST_UPDATES = 60
_REHEARSED_EVERY = 6  # of the model-labelled procedures
_REHEARSAL_WEIGHT = 10

Errors = Mapping[Grid, list[tuple[str, int]]]
"""For each grid, the entities and steps that the model gets wrong."""


class _RehearsingHeads(nn.Module):
    """Its loss is that on the corrections, plus the divergence of each head from what it was."""

    def __init__(self, heads: Ensemble) -> None:
        super().__init__()
        self.heads, self.before = heads.members, _as_it_was(heads.members)
        for name, weight in self.heads.named_parameters():
            weight.requires_grad_(".read." in name)  # what is learnt about a word disturbs other text least

    def forward(self, batch: tuple[Sequence[tuple[Tensor, Labels]], Sequence[Tensor]]) -> dict[str, Tensor]:
        corrected, rehearsed = batch
        losses = [head(corrected)["loss"] for head in self.heads]
        for head, before in zip(self.heads, self.before, strict=True):
            losses += map(_divergence, head.scores(rehearsed), before.scores(rehearsed))
        return {"loss": torch.stack(losses).sum()}


class _RehearsingLinker(nn.Module):
    def __init__(self, linker: Linker) -> None:
        super().__init__()
        self.linker, self.before = linker, _as_it_was(linker)

    def forward(self, batch: tuple[tuple[Batch, Tensor], Batch]) -> dict[str, Tensor]:
        corrected, rehearsed = batch
        divergence = _divergence(self.linker.scores(rehearsed), self.before.scores(rehearsed))
        return {"loss": self.linker(corrected)["loss"] + divergence}


def _as_it_was(network: nn.Module) -> Any:
    """A frozen copy. Both lose their dropout, so that the divergence starts at zero."""
    for module in network.modules():
        if isinstance(module, nn.Dropout | nn.Dropout1d):
            module.p = 0
    return deepcopy(network).requires_grad_(False)


def _divergence(now: Tensor, then: Tensor) -> Tensor:
    return _REHEARSAL_WEIGHT * kl_div(now, then, reduction="batchmean", log_target=True)


class _Lesson:
    """A user's grids, and the other procedures on which the model is held to its answers."""

    def __init__(
        self, model: WorldModel, grids: Sequence[Grid], settings: TrackerSettings, trainer: Trainer, seed: int
    ) -> None:
        self._model, self._grids, self._memory = model, grids, Memory()
        self._settings, self._trainer, self._seed = settings, trainer, seed

    def errors(self) -> Errors:
        """Of the model as it is now."""
        tracked = (self._model.track(*grid.query, self._read(grid)) for grid in self._grids)
        return dict(zip(self._grids, map(differences, self._grids, tracked), strict=True))

    def _read(self, grid: Grid) -> Reading:
        return self._model.read(grid.procedure, self._memory)

    @cached_property
    def _rehearsed(self) -> dict[Grid, Reading]:
        others = [*labelled_grids("train", "procedures"), *labelled_grids("train", "idiomatic")]
        return {each: self._model.read(each.procedure) for each in others[::_REHEARSED_EVERY]}

    def teach_linker(self) -> None:
        def decisions(readings: Mapping[Grid, Reading]) -> list[Answered]:
            found = (answered_decisions(self._model, annotated_grid(g), own) for g, own in readings.items())
            return [each for own in found for each in own]

        linker = self._model.linker
        if new := decisions({grid: self._read(grid) for grid in self._grids}):
            drawn = self._updates(new, decisions(self._rehearsed), _DECISIONS_PER_UPDATE)
            batches = [(linker_batch(linker, one), linker_batch(linker, other)[0]) for one, other in drawn]
            self._train("linker", _RehearsingLinker(linker), batches)

    def teach_heads(self, name: str, errors: Errors) -> None:
        """On the sentences of the steps that have `errors`."""
        corrected, confirmed = [], []
        labels = labels_of([annotated_grid(grid) for grid in self._grids], partial=True)
        for grid, by_sentence in zip(self._grids, labels, strict=True):
            reading, steps = self._read(grid), {step - 1 for _, step in errors.get(grid, ())}
            for sentence, words, right in zip(reading.text, reading.vectors, by_sentence, strict=True):
                if sentence.step in steps:
                    corrected.append((words, right))
                else:
                    confirmed.append(words)
        if corrected:
            old = [words for reading in self._rehearsed.values() for words in reading.vectors]
            old += confirmed * (1 + len(old) // (2 * len(confirmed) + 1))  # so a third or more are the user's
            batches = self._updates(corrected, old, _SENTENCES_PER_UPDATE)
            self._train(name, _RehearsingHeads(self._model.reader.heads), batches)

    def _updates(
        self, new: Sequence[Any], old: Sequence[Any], size: int
    ) -> list[tuple[list[Any], list[Any]]]:
        """For each update, some corrected examples, and some on which the answers should not change."""
        count = max(_FEWEST_UPDATES, self._settings.epochs * updates_per_epoch(len(new), size))
        return [
            (
                [new[at] for at in examples_of(number, len(new), size, self._seed)],
                [old[at] for at in examples_of(number, len(old), size + size // 2, self._seed)],
            )
            for number in range(count)
        ]

    def _train(self, name: str, network: nn.Module, batches: Sequence[Any]) -> None:
        rates = Optimiser(**dict(self._settings.optimiser), weight_decay=0)
        self._trainer(name, network, batches, 1, rates, self._seed)


def fine_tune(
    model: WorldModel, grids: Sequence[Grid], settings: TrackerSettings, trainer: Trainer, seed: int
) -> None:
    """Train the linker and then the action heads, in place. Each is kept if it brings the answers nearer.

    The interpreter cannot give every answer, and training towards such a one spoils others. So a second
    attempt of the heads leaves out the procedures that the first did not improve.
    """
    lesson = _Lesson(model, grids, settings, trainer, seed)
    before, linker, heads = lesson.errors(), deepcopy(model.linker), model.reader.heads
    if not _count(before):
        return
    lesson.teach_linker()
    if _count(after := lesson.errors()) < _count(before):
        before = after
    else:
        model.linker = linker
    chosen = before
    for attempt in (1, 2):
        model.reader.heads = deepcopy(heads)
        lesson.teach_heads(f"heads-{attempt}", chosen)
        if _count(after := lesson.errors()) < _count(before):
            return
        chosen = {grid: wrong for grid, wrong in chosen.items() if len(after[grid]) < len(wrong)}
    model.reader.heads = heads


def _count(errors: Errors) -> int:
    return sum(map(len, errors.values()))


def differences(gold: Grid, predicted: Grid) -> list[tuple[str, int]]:
    """Each entity and step after which the two give different states."""
    return [
        (right.name, step)
        for right, found in zip(gold.tracks, predicted.tracks, strict=True)
        for step, state in enumerate(right.states)
        if state.lower() != found.states[step].lower()
    ]
