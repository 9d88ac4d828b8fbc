"""Tracking in recipes: on NPN-Cooking where a user has it, and otherwise on R2VQ, by cross-validation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from clmsm_lib.config import TrackerKind
from clmsm_lib.data.cooking import read_koala, read_npn, read_r2vq_questions
from clmsm_lib.data.propara import Row, grids_of, write_actions
from clmsm_lib.data.sample import sample_cooking_grids
from clmsm_lib.metrics.accuracy import Question, location_accuracy, location_change_f1, questions_of
from clmsm_lib.metrics.intervals import Measurement
from clmsm_lib.pipeline.cache import Source, Stage
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages.propara import System
from clmsm_lib.pipeline.stages.tracking import Setup
from clmsm_lib.procedure import ABSENT, UNKNOWN, UNLABELLED, BatchTracker, Grid, Track, Tracker
from clmsm_lib.tracking.baselines import last_mentioned_location, most_common_location

_NAMES = {"npn": "NPN-Cooking", "npn-koala": "NPN-Cooking, KOALA split", "r2vq": "R2VQ"}
_BASELINES = {
    "most-common-location": most_common_location,
    "last-mentioned-location": last_mentioned_location,
}
_SAMPLE_RECIPES = 30
_TOKENS_A_LABEL = {"one-pass": 25, "tslm": 200}
_LABELS = {"npn": 300_000, "npn-koala": 55_000, "r2vq": 2_400}  # R2VQ's are read in each of four folds


@dataclass(frozen=True)
class Fold:
    train: list[Grid]
    test: list[Grid]
    dev: Sequence[Grid] = ()


@dataclass(frozen=True)
class Cooking:
    """One of the three data sets, or the built-in sample in R2VQ's place. All its folds' tests are `test`."""

    source: Source
    fold_count: int

    @property
    def label(self) -> str:
        return self.source.label(_NAMES[self.source.name])

    @property
    def is_sparse(self) -> bool:
        return self.source.name != "npn-koala"

    @property
    def metric(self) -> str:
        return "location_accuracy" if self.is_sparse else "change_f1"

    @property
    def split(self) -> str:
        return f"{self.fold_count} folds by recipe" if self.source.name == "r2vq" else "test"

    @property
    def folds(self) -> list[Fold]:
        return self._read[0]

    @property
    def gold(self) -> list[Grid]:
        return [grid for fold in self.folds for grid in fold.test if grid.tracks]

    @property
    def skipped(self) -> dict[str, int]:
        """Records that could not be read, by reason."""
        return self._read[2]

    def questions(self, gold: Grid) -> list[Question]:
        return self._read[1].get(gold.procedure.id) or questions_of(gold)

    def grids(self, split: str) -> list[Grid]:
        return self.gold

    def measure(self, split: str, seeds: Sequence[Sequence[Row]]) -> dict[str, Measurement]:
        procedures = [grid.procedure for grid in self.gold]
        tables = [self.points(self.gold, grids_of(rows, procedures)) for rows in seeds]
        return {self.metric: Measurement(tables)}

    def filed_under(self, split: str) -> tuple[str, str]:
        """The task takes the data set's name, so that no stand-in is ever filed under NPN-Cooking."""
        return "sample-cooking" if self.source.is_sample else self.source.name, self.split

    def points(self, gold: Sequence[Grid], predicted: Sequence[Grid]) -> np.ndarray:
        pairs = zip(gold, predicted, strict=True)
        if self.is_sparse:
            return np.array([location_accuracy(self.questions(wanted), found) for wanted, found in pairs])
        return np.array([location_change_f1(wanted, found) for wanted, found in pairs])

    def score(self, gold: Sequence[Grid], track_all: BatchTracker) -> float:
        return Measurement([self.points(gold, track_all([grid.query for grid in gold]))]).value

    @cached_property
    def _read(self) -> tuple[list[Fold], dict[str, list[Question]], dict[str, int]]:
        names, path = ("train", "test", "dev"), self.source.path
        if self.source.name == "npn":
            npn = read_npn(path)
            return [Fold(*(npn.splits[name] for name in names))], {}, npn.skipped
        if self.source.name == "npn-koala":
            return [Fold(*(read_koala(path, name) for name in names))], {}, {}
        if self.source.is_sample:
            recipes = [(_arrivals(grid), list[Question]()) for grid in sample_cooking_grids(_SAMPLE_RECIPES)]
        else:
            recipes = read_r2vq_questions(path)
        grids, count = [grid for grid, _ in recipes], self.fold_count
        folds = [
            Fold([g for i, g in enumerate(grids) if i % count != k], grids[k::count]) for k in range(count)
        ]
        return folds, {grid.procedure.id: asked for grid, asked in recipes}, {}


def _arrivals(grid: Grid) -> Grid:
    """Keep only the labels that NPN-Cooking would have: where something arrives."""
    tracks = []
    for track in grid.tracks:
        arrived = {event.step: event.after for event in track.events if event.after not in (ABSENT, UNKNOWN)}
        tracks.append(
            Track(track.name, tuple(arrived.get(step, UNLABELLED) for step in range(len(track.states))))
        )
    return Grid(grid.procedure, tuple(tracks))


def data_sets(run: Run) -> list[Cooking]:
    """The NPN-Cooking files that are at hand, or else the stand-in."""
    found = [source for name in ("npn", "npn-koala") if (source := run.optional_source(name))]
    return [Cooking(source, run.settings.cooking.folds) for source in found or [run.source("r2vq")]]


def _cross_validate(data: Cooking, fit: Callable[[int, Fold], Tracker], folder: Path) -> None:
    predicted: list[Grid] = []
    for number, fold in enumerate(data.folds):
        track = fit(number, fold)
        predicted += (track(*gold.query) for gold in fold.test if gold.tracks)
    write_actions(folder / "test.tsv", predicted)


def setup(run: Run, kind: TrackerKind | None = None, variant: str = "clmsm") -> Setup:
    kind = kind or run.settings.cooking.trackers[0]
    return Setup(run, kind, run.settings.cooking.of(kind), variant)


def predictions(chosen: Setup, data: Cooking, seed: int) -> Stage:
    encoder, settings, speed = chosen.encoder, chosen.settings, chosen.run.settings.speed

    def build(folder: Path) -> None:
        from clmsm_lib.tracking.finetune import finetune, new_tracker

        memory: dict[tuple[int, ...], Any] = {}

        def fit(number: int, fold: Fold) -> Tracker:
            model = new_tracker(chosen.kind, encoder.path, data.is_sparse, seed)
            dev = [grid for grid in fold.dev if grid.tracks]
            validate = partial(data.score, dev) if dev else None
            name = f"fold-{number + 1}"
            finetune(
                model, fold.train, settings, speed, seed, folder, name=name, validate=validate, memory=memory
            )
            return model.track

        _cross_validate(data, fit, folder)

    labels = min(settings.max_labels or _LABELS["npn"], _LABELS[data.source.name])
    tokens = 0 if settings.trained == "head" else settings.epochs * labels * _TOKENS_A_LABEL[chosen.kind]
    used = {"tracker": settings, "seed": seed, "split": data.split}
    return Stage(
        f"{data.source.name}-{chosen.kind}", build, used, (encoder, data.source), version=3, tokens=tokens
    )


def stages(chosen: Setup, data: Cooking) -> dict[int, Stage]:
    return {seed: predictions(chosen, data, seed) for seed in chosen.seeds(chosen.run.settings.cooking)}


def system(chosen: Setup, data: Cooking, name: str | None = None) -> System:
    return System(name or chosen.name, data, stages(chosen, data), chosen.encoder_name, chosen.budget)


def _baseline(name: str, data: Cooking) -> System:
    def build(folder: Path) -> None:
        _cross_validate(data, lambda _, fold: _BASELINES[name](fold.train), folder)

    stage = Stage(name, build, {"split": data.split}, (data.source,), version=2)
    return System(name, data, {0: stage}, "none", "none")


def systems(run: Run, data: Cooking) -> list[System]:
    """Each of the profile's trackers on CLMSM, and the two baselines."""
    trained = [system(setup(run, kind), data) for kind in run.settings.cooking.trackers]
    return [*trained, *(_baseline(name, data) for name in _BASELINES)]


def plan_npn_cooking(run: Run) -> list[Stage]:
    planned: list[Stage] = []
    for data in data_sets(run):
        for kind in run.settings.cooking.trackers:
            planned += stages(setup(run, kind), data).values()
        planned += (_baseline(name, data).stages[0] for name in _BASELINES)
    return planned
