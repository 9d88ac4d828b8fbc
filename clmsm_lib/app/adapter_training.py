"""Training the shipped grid tracker's adapters, on procedures that are varied as users vary them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from clmsm_lib.app.settings import Course
from clmsm_lib.config import Speed
from clmsm_lib.procedure import ABSENT, BatchTracker, Grid, Track
from clmsm_lib.tracking.one_pass import OnePass
from clmsm_lib.training.dropout import set_dropout
from clmsm_lib.training.loop import Task, Update, train
from clmsm_lib.training.schedule import examples_of

_THINNED, _MERGED = 0.12, 0.25  # shares of the shipped tracker's updates


@dataclass(frozen=True)
class Answers:
    """A gold grid, with other people's answers if there are any."""

    gold: Grid
    others: Sequence[Grid] = ()


def train_on_answers(
    model: OnePass,
    answered: Sequence[Answers],
    course: Course,
    speed: Speed,
    seed: int,
    folder: Path,
    validate: Callable[[BatchTracker], float],
) -> list[float]:
    """Train in place, varying the procedures as users do. Returns each epoch's validation score."""
    set_dropout(model, in_attention=False)

    def update(number: int, *_: int) -> Update:
        own = answered[examples_of(number, len(answered), 1, seed)[0]]
        rng = np.random.default_rng([seed, number, 1])
        grid = thinned(own.gold, rng) if rng.random() < _THINNED else own.gold
        if not own.others and rng.random() < _MERGED:
            grid = merged(grid, rng)
        examples = model.examples(grid, own.others)
        return Update([examples], examples[0].tokens)

    updates = course.epochs * len(answered)
    task = Task("tracker", model, update, updates, len(answered), seed, lambda: validate(model.track_all))
    history = train(task, course.optimiser, speed, folder)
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
