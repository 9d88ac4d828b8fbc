"""Training a grid tracker's adapters, on procedures that are varied as users vary them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from clmsm_lib.app.retraining.shared import labelled_data
from clmsm_lib.config import Rates, Speed
from clmsm_lib.data.propara import Label
from clmsm_lib.pipeline.cache import NamedModel, Stage
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages.tracking import propara, propara_split
from clmsm_lib.procedure import ABSENT, UNKNOWN, BatchTracker, Grid, Track, aliases
from clmsm_lib.tracking.adapters import Adapters
from clmsm_lib.tracking.one_pass import OnePass
from clmsm_lib.tracking.stored import adapted_tracker, load_one_pass, save_tracker
from clmsm_lib.training.dropout import set_dropout
from clmsm_lib.training.encoders import count_layers
from clmsm_lib.training.loop import Task, Update, train
from clmsm_lib.training.schedule import examples_of

_THINNED, _MERGED = 0.12, 0.25  # shares of the updates

Example = tuple[Grid, Sequence[Grid]]
"""A gold grid, and other people's answers if there are any."""


class Schedule(NamedTuple):
    """An epoch makes so many passes over ProPara and over a set of model-labelled procedures."""

    rates: Rates = Rates(learning_rate=3.5e-4, head_learning_rate=7e-4, warmup=0.06)
    epochs: int = 3
    propara_passes: int = 2
    labelled_passes: int = 0

    def __str__(self) -> str:
        passes, labelled = self.epochs * self.propara_passes, self.epochs * self.labelled_passes
        text = f"{passes} {'pass' if passes == 1 else 'passes'} over ProPara with its workers' answers"
        return f"{text}, {labelled} over model-labelled procedures" if labelled else text


def adapters_on(base: NamedModel, frozen_layers: int = 3) -> Adapters:
    """A shallow encoder has them on its top layer."""
    return Adapters(base=base.name, frozen_layers=min(frozen_layers, count_layers(base.path) - 1))


def adapted(run: Run, start: Adapters | Stage, schedule: Schedule, seed: int) -> Stage:
    """New adapters learn ProPara and the plain model-labelled procedures.

    An earlier stage's go on with the idiomatic procedures instead. ProPara stays mixed in against forgetting.
    """
    data, is_new = propara(run.source("propara")), isinstance(start, Adapters)

    def build(folder: Path) -> None:
        labels = propara_split(data.source, "train").labels
        with_workers: list[Example] = [
            (gold, [worker_grid(gold, each) for each in labels[gold.procedure.id]])
            for gold in data.grids("train")
        ]
        commands = labelled_data("procedures" if is_new else "idiomatic").grids("train")
        examples = with_workers * schedule.propara_passes
        examples += [(gold, []) for gold in commands] * schedule.labelled_passes
        model = adapted_tracker(start, seed) if isinstance(start, Adapters) else load_one_pass(start.path)
        scores = train_adapters(model, examples, schedule, run.settings.speed, seed, folder, data.validate)
        save_tracker(model, folder, {"seed": seed, "dev_f1_by_epoch": scores})

    weights = NamedModel(start.base) if isinstance(start, Adapters) else start
    shape = start if is_new else None
    return data.stage("adapters", build, weights, code=("app",), shape=shape, schedule=schedule, seed=seed)


def train_adapters(
    model: OnePass,
    examples: Sequence[Example],
    schedule: Schedule,
    speed: Speed,
    seed: int,
    folder: Path,
    validate: Callable[[BatchTracker], float],
) -> list[float]:
    """Train in place. Returns each epoch's validation score."""
    set_dropout(model, in_attention=False)

    def update(number: int, *_: int) -> Update:
        gold, others = examples[examples_of(number, len(examples), 1, seed)[0]]
        rng = np.random.default_rng([seed, number, 1])
        grid = thinned(gold, rng) if rng.random() < _THINNED else gold
        if not others and rng.random() < _MERGED:
            grid = merged(grid, rng)
        batch = model.examples(grid, others)
        return Update([batch], batch[0].tokens)

    updates = schedule.epochs * len(examples)
    task = Task("tracker", model, update, updates, len(examples), seed, lambda: validate(model.track_all))
    history = train(task, schedule.rates, speed, folder)
    return [row["validation"] for row in history if "validation" in row]


def thinned(grid: Grid, rng: np.random.Generator) -> Grid:
    """With only one or two of its entities, as a user may ask."""
    kept = rng.permutation(len(grid.tracks))[: rng.integers(1, 3)]
    return replace(grid, tracks=tuple(grid.tracks[index] for index in kept))


def merged(grid: Grid, rng: np.random.Generator) -> Grid:
    """With some steps joined, as in a recipe written in paragraphs; unless that hides a whole lifetime."""
    steps = grid.procedure.steps
    cuts = [0, *(cut for cut in range(1, len(steps)) if rng.random() < 0.5), len(steps)]
    tracks = tuple(Track(track.name, tuple(track.states[cut] for cut in cuts)) for track in grid.tracks)
    if any(set(track.states) == {ABSENT} for track in tracks):
        return grid
    joined = tuple(" ".join(steps[start:end]) for start, end in pairwise(cuts))
    return Grid(replace(grid.procedure, steps=joined), tracks)


def worker_grid(gold: Grid, labels: Sequence[Label]) -> Grid:
    """One ProPara worker's own answer. Workers share the gold lifetimes, and differ on places."""
    return Grid(gold.procedure, tuple(_worker_track(track, labels) for track in gold.tracks))


def _worker_track(gold: Track, labels: Sequence[Label]) -> Track:
    names = set(aliases(gold.name.lower()))
    own = {label.step: label for label in labels if names & {name.lower() for name in label.participants}}
    states: list[str] = []
    place = UNKNOWN
    for step, state in enumerate(gold.states):
        if step in own:
            place = own[step].after.lower()
        if state == ABSENT or place in (ABSENT, ""):
            place = UNKNOWN
        states.append(ABSENT if state == ABSENT else place)
    # Where a thing left from also says where it had been.
    source = UNKNOWN
    for step in reversed(range(len(states))):
        if step + 1 in own:
            source = own[step + 1].before.lower()
        elif states[step] == ABSENT:
            source = UNKNOWN
        if states[step] == UNKNOWN and source not in (ABSENT, ""):
            states[step] = source
    return Track(gold.name, tuple(states))
