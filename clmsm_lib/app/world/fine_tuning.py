"""Fine-tuning the world model on a user's corrections, while it is held to its old reading of other text."""

from collections.abc import Sequence
from copy import deepcopy
from functools import cache
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import kl_div

from clmsm_lib.app.labelled import labelled_grids
from clmsm_lib.app.world.labels import Labels, labels_of
from clmsm_lib.app.world.network import Ensemble
from clmsm_lib.app.world.roles import annotated_grid
from clmsm_lib.app.world.sentences import sentences_of
from clmsm_lib.app.world.tracker import WorldModel
from clmsm_lib.config import Optimiser, Speed, TrackerSettings
from clmsm_lib.procedure import Grid
from clmsm_lib.training.loop import Task, Update, train
from clmsm_lib.training.schedule import examples_of, of_like_length, updates_per_epoch

_SENTENCES_PER_UPDATE, _CONFIRMED_PER_UPDATE = 24, 12
_FEWEST_UPDATES = 60
_REHEARSED_EVERY = 6  # of the model-labelled procedures
_REHEARSAL_WEIGHT = 10


class _Rehearsing(nn.Module):
    """Its loss is that on the corrections, plus the divergence of each head from what it was."""

    def __init__(self, heads: Ensemble) -> None:
        super().__init__()
        for module in heads.modules():
            if isinstance(module, nn.Dropout | nn.Dropout1d):
                module.p = 0  # so that the divergence starts at zero
        self.heads, self.before = heads.members, deepcopy(heads.members).requires_grad_(False)
        for name, weight in self.heads.named_parameters():
            weight.requires_grad_(".read." in name)  # what is learnt about a word disturbs other text least

    def forward(self, batch: tuple[Sequence[tuple[Tensor, Labels]], Sequence[Tensor]]) -> dict[str, Tensor]:
        corrected, rehearsed = batch
        losses = [head(corrected)["loss"] for head in self.heads]
        for head, before in zip(self.heads, self.before, strict=True):
            for now, then in zip(head.scores(rehearsed), before.scores(rehearsed), strict=True):
                losses.append(_REHEARSAL_WEIGHT * kl_div(now, then, reduction="batchmean", log_target=True))
        return {"loss": torch.stack(losses).sum()}


def fine_tune(
    model: WorldModel, grids: Sequence[Grid], settings: TrackerSettings, speed: Speed, seed: int, folder: Path
) -> None:
    """Train in place, if that brings the model's answers nearer to `grids`.

    The interpreter cannot give every answer, and training towards such a one spoils others. So a second
    attempt leaves out the procedures that the first did not improve.
    """
    read = cache(model.read)

    def errors(grid: Grid) -> list[tuple[str, int]]:
        return differences(grid, model.track(*grid.query, read(grid.procedure)))

    before, heads = {grid: errors(grid) for grid in grids}, model.heads
    chosen = [grid for grid in before if before[grid]]
    for attempt in (1, 2):
        corrected, confirmed = [], []
        for grid, labels in zip(grids, labels_of([*map(annotated_grid, grids)], partial=True), strict=True):
            steps = {step - 1 for _, step in before[grid] if grid in chosen}
            for at, sentence in enumerate(sentences_of(grid.procedure.steps)):
                if sentence.step in steps:
                    corrected.append((read(grid.procedure)[at], labels[at]))
                else:
                    confirmed.append(read(grid.procedure)[at])
        if not corrected:
            return
        others = [*labelled_grids("train", "procedures"), *labelled_grids("train", "idiomatic")]
        rehearsed = [each for grid in others[::_REHEARSED_EVERY] for each in read(grid.procedure)]
        model.heads = deepcopy(heads)
        task = _task(f"world-{attempt}", model.heads, corrected, confirmed, rehearsed, settings.epochs, seed)
        train(task, Optimiser(**dict(settings.optimiser), weight_decay=0), speed, folder)
        gains = {grid: len(wrong) - len(errors(grid)) for grid, wrong in before.items()}
        if sum(gains.values()) > 0:
            return
        model.heads, chosen = heads, [grid for grid in chosen if gains[grid] > 0]


def _task(
    name: str,
    heads: Ensemble,
    corrected: Sequence[tuple[Tensor, Labels]],
    confirmed: Sequence[Tensor],
    rehearsed: Sequence[Tensor],
    epochs: int,
    seed: int,
) -> Task:
    """Each update has corrected sentences, some that the user left as they were, and some from other text."""
    groups = of_like_length([len(each) for each in rehearsed], _SENTENCES_PER_UPDATE, seed)

    def update(number: int, *_: int) -> Update:
        new = [corrected[at] for at in examples_of(number, len(corrected), _SENTENCES_PER_UPDATE, seed)]
        old = [rehearsed[at] for at in groups[examples_of(number, len(groups), 1, seed)[0]]]
        if confirmed:
            old += [confirmed[at] for at in examples_of(number, len(confirmed), _CONFIRMED_PER_UPDATE, seed)]
        return Update([(new, old)], sum(len(vectors) for vectors, _ in new))

    epoch = updates_per_epoch(len(corrected), _SENTENCES_PER_UPDATE)
    return Task(name, _Rehearsing(heads), update, max(_FEWEST_UPDATES, epochs * epoch), epoch, seed)


def differences(gold: Grid, predicted: Grid) -> list[tuple[str, int]]:
    """Each entity and step after which the two give different states."""
    return [
        (right.name, step)
        for right, found in zip(gold.tracks, predicted.tracks, strict=True)
        for step, state in enumerate(right.states)
        if state.lower() != found.states[step].lower()
    ]
