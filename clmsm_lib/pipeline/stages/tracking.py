"""Entity tracking: its data sets, all of one kind, and the stages that train and test a tracker on any."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import cycle
from pathlib import Path
from typing import Any, get_args

import numpy as np

from clmsm_lib.config import Speed, TrackerKind, TrackerSettings
from clmsm_lib.data import catalog
from clmsm_lib.data.cooking import arrivals, read_koala, read_npn, read_r2vq_questions
from clmsm_lib.data.curd import read_curd
from clmsm_lib.data.openpi import read_openpi
from clmsm_lib.data.propara import (
    Row,
    Split,
    grids_of,
    read_rows,
    read_split,
    rows_of,
    split_of,
    write_actions,
)
from clmsm_lib.data.sample import sample_cooking_grids, sample_processes, sample_questions
from clmsm_lib.data.where import WhereLabels
from clmsm_lib.data.xwlp import read_xwlp
from clmsm_lib.errors import InputError
from clmsm_lib.metrics.accuracy import location_accuracy, location_change_f1, questions_of
from clmsm_lib.metrics.intervals import Estimate, Measurement
from clmsm_lib.metrics.propara import measure
from clmsm_lib.metrics.where import MEAN, measure_where
from clmsm_lib.pipeline.cache import Input, Source, Stage
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages import squad
from clmsm_lib.pipeline.systems import Encoder, Method, System, counted, fitted_system, name_of
from clmsm_lib.procedure import UNKNOWN, UNLABELLED, BatchTracker, Grid, Track, Tracker, topic_folds
from clmsm_lib.progress import note
from clmsm_lib.report.results import Result
from clmsm_lib.storage import digest_of

WHERE_READERS = {"curd": read_curd, "xwlp": read_xwlp, "openpi": read_openpi}
TASKS = ("propara", "npn", "r2vq", *WHERE_READERS)
_SAMPLE_RECIPES = 30

Fold = Mapping[str, Sequence[Grid]]
"""The grids of `train`, of `test`, and of `dev` if there is one."""
Scorer = Callable[[str, Sequence[Grid], Sequence[Sequence[Row]]], dict[str, Measurement]]
"""From a split's name, its gold grids and each seed's predictions, to scores by name."""


def score_as_propara(
    split: str, gold: Sequence[Grid], seeds: Sequence[Sequence[Row]]
) -> dict[str, Measurement]:
    return measure(split_of(list(gold)), seeds)


@dataclass(frozen=True, eq=False)
class TrackingData:
    """A `Benchmark` of grids: folds, which `load` reads from `source`, and a scorer.

    `metric` is the score that validates an epoch. `sparse` grids give only some locations, and no events.
    """

    task: str
    label: str
    source: Source
    load: Callable[[], Sequence[Fold]]
    score: Scorer = score_as_propara
    metric: str = "f1"
    splits: Mapping[str, str] = field(default_factory=lambda: {"dev": "dev", "test": "test"})
    sparse: bool = False

    @cached_property
    def folds(self) -> Sequence[Fold]:
        """Without the procedures that label no entity."""
        return [{name: [g for g in own if g.tracks] for name, own in fold.items()} for fold in self.load()]

    def grids(self, split: str) -> list[Grid]:
        return [grid for fold in self.folds for grid in fold.get(split, ())]

    def file(self, split: str) -> str:
        return f"{split}.tsv"

    def read(self, split: str, file: Path) -> list[Grid]:
        return grids_of(read_rows(file), [gold.procedure for gold in self.grids(split)])

    def measure(self, split: str, files: Sequence[Path]) -> dict[str, Measurement]:
        return self.score(split, self.grids(split), list(map(read_rows, files)))

    def validate(self, track_all: BatchTracker, gold: Sequence[Grid] = ()) -> float:
        """`metric` on some dev grids, by default on all."""
        gold = gold or self.grids("dev")
        return self.score("dev", gold, [rows_of(track_all([grid.query for grid in gold]))])[self.metric].value

    def predict(self, fit: Callable[[Fold], BatchTracker], folder: Path) -> None:
        """Write each split's file, from a tracker that is fitted anew on each fold."""
        predicted: dict[str, list[Grid]] = {split: [] for split in self.splits}
        for fold in self.folds:
            track_all = fit(fold)
            for split, own in predicted.items():
                own += track_all([gold.query for gold in fold[split]])
        for split, own in predicted.items():
            write_actions(folder / self.file(split), own)

    @cached_property
    def digest(self) -> str:
        """Of all that a stage can read of it."""
        return digest_of(
            [repr(self.folds), self.source.digest, self.label, [*self.splits], self.sparse, self.metric]
        )

    def stage(
        self,
        name: str,
        build: Callable[[Path], object],
        *inputs: Input,
        code: tuple[str, ...],
        functions: object = None,
        **settings: Any,
    ) -> Stage:
        """A stage that is keyed by this data too: its grids, its splits and its scorer."""
        own_scorer = None if getattr(self.score, "__module__", "") == __name__ else self.score
        used, code = {**settings, "data": self.digest}, (*code, "metrics", "pipeline.stages.tracking")
        return Stage(f"{self.task}-{name}", build, used, inputs, code, [functions, own_scorer])


def one_by_one(tracker: Tracker) -> BatchTracker:
    return lambda queries: [tracker(*query) for query in queries]


@cache
def propara_split(source: Source, name: str) -> Split:
    return read_split(source.found, name) if source.found else split_of(sample_processes(name))


def propara(source: Source, first: int = 0) -> TrackingData:
    """ProPara, or the sample's processes in its place. With `first`, only so many test paragraphs count."""

    def load() -> list[Fold]:
        fold = {name: propara_split(source, name).grids for name in ("train", "dev", "test")}
        return [{**fold, "test": fold["test"][: first or None]}]

    def score(split: str, gold: Sequence[Grid], seeds: Sequence[Sequence[Row]]) -> dict[str, Measurement]:
        return measure(propara_split(source, split).part(grid.procedure.id for grid in gold), seeds)

    data = TrackingData("propara", source.label, source, load, score)
    label = f"{source.label}, only the first {first} of the test paragraphs"
    return replace(data, label=label, splits={"test": f"test-first-{first}"}) if first else data


def propara_by_topic(source: Source, folds: int) -> TrackingData:
    """All of ProPara's paragraphs, cross-validated. The sentence-level labels are the derived ones."""

    def whole() -> Split:
        parts = [propara_split(source, name) for name in ("train", "dev", "test")]
        grids = [grid for part in parts for grid in part.grids]
        answers = [row for part in parts for row in part.answers]
        return Split(grids, answers, {name: own for part in parts for name, own in part.labels.items()})

    def load() -> list[Fold]:
        grids = whole().grids
        return _folds(grids, folds, topic_folds(grids, folds))

    def score(split: str, gold: Sequence[Grid], seeds: Sequence[Sequence[Row]]) -> dict[str, Measurement]:
        return measure(whole().part(grid.procedure.id for grid in gold), seeds)

    splits = {"test": f"{folds} folds by topic"}
    return TrackingData("propara-by-topic", source.label, source, load, score, "macro", splits)


def _pooled(metric: str, points: Callable[[Grid, Grid], tuple[int, int]]) -> Scorer:
    def score(split: str, gold: Sequence[Grid], seeds: Sequence[Sequence[Row]]) -> dict[str, Measurement]:
        predicted = (grids_of(rows, [grid.procedure for grid in gold]) for rows in seeds)
        tables = [[points(*pair) for pair in zip(gold, own, strict=True)] for own in predicted]
        return {metric: Measurement([*map(np.array, tables)])}

    return score


def _folds(grids: Sequence[Grid], count: int, numbers: Sequence[int] = ()) -> list[Fold]:
    """`numbers` has the fold that tests each grid. By default the grids are dealt out in turn."""
    pairs = list(zip(grids, numbers or cycle(range(count)), strict=False))
    return [
        {
            "train": [grid for grid, own in pairs if own != fold],
            "test": [grid for grid, own in pairs if own == fold],
        }
        for fold in range(count)
    ]


def cooking(source: Source, folds: int) -> TrackingData:
    """NPN-Cooking, its KOALA split, or by cross-validation R2VQ or the sample's recipes."""
    asked: dict[str, list[tuple[str, int, str]]] = {}  # R2VQ may place an ingredient twice in one step

    def load() -> list[Fold]:
        if source.name == "npn":
            if (npn := read_npn(source.path)).skipped:
                note(f"Some of NPN-Cooking's records cannot be read: {npn.skipped}")
            return [npn.splits]
        if source.name == "npn-koala":
            return [{name: read_koala(source.path, name) for name in ("train", "dev", "test")}]
        recipes = read_r2vq_questions(source.found) if source.found else []
        asked.update((grid.procedure.id, questions) for grid, questions in recipes)
        grids = [grid for grid, _ in recipes] or [*map(arrivals, sample_cooking_grids(_SAMPLE_RECIPES))]
        return _folds(grids, folds)

    def right(gold: Grid, predicted: Grid) -> tuple[int, int]:
        return location_accuracy(asked.get(gold.procedure.id) or questions_of(gold), predicted)

    sparse = source.name != "npn-koala"
    metric, points = ("location_accuracy", right) if sparse else ("change_f1", location_change_f1)
    return TrackingData(
        "sample-cooking" if source.is_sample else source.name,  # no stand-in is filed under NPN-Cooking
        source.label,
        source,
        load,
        _pooled(metric, points),
        metric,
        {"test": f"{folds} folds by recipe"} if source.name == "r2vq" else {"dev": "dev", "test": "test"},
        sparse,
    )


def cooking_data(run: Run) -> list[TrackingData]:
    """The NPN-Cooking files that are at hand, or else the stand-in."""
    found = [source for name in ("npn", "npn-koala") if (source := run.optional_source(name))]
    return [cooking(source, run.settings.cooking.folds) for source in found or [run.source("r2vq")]]


@cache
def where_questions(source: Source) -> dict[str, WhereLabels]:
    """By the procedure's id."""
    found = WHERE_READERS[source.name](source.found) if source.found else sample_questions(_SAMPLE_RECIPES)
    return {each.grid.procedure.id: each for each in found}


def where(
    source: Source, folds: int = 0, sparse: bool = True, parts: Sequence[str] = ("dev", "test")
) -> TrackingData:
    """CURD, X-WLP, OpenPI or the sample's recipes, whose `parts` are scored by where-questions.

    With `folds`, train and dev are cross-validated by procedure, and test is not used. The annotations often
    leave a vessel out, so `sparse` grids leave those cells unlabelled; the others call them unknown.
    """

    def labels(track: Track) -> Track:
        return Track(
            track.name, tuple(UNLABELLED if sparse and own == UNKNOWN else own for own in track.states)
        )

    def load() -> list[Fold]:
        grids: dict[str, list[Grid]] = {"train": [], "dev": [], "test": []}
        for each in where_questions(source).values():
            grids[each.split].append(Grid(each.grid.procedure, tuple(map(labels, each.grid.tracks))))
        return _folds(grids["train"] + grids["dev"], folds) if folds else [grids]

    def score(split: str, gold: Sequence[Grid], seeds: Sequence[Sequence[Row]]) -> dict[str, Measurement]:
        procedures = [grid.procedure for grid in gold]
        questions = [where_questions(source)[procedure.id].questions for procedure in procedures]
        return measure_where(questions, [grids_of(rows, procedures) for rows in seeds])

    unit = {"xwlp": "protocol", "openpi": "article"}.get(source.name, "recipe")
    splits = {"test": f"{folds} folds by {unit}"} if folds else {part: part for part in parts}
    task = f"sample-{source.name}" if source.is_sample else source.name
    return TrackingData(task, source.label, source, load, score, MEAN, splits, sparse)


def named_data(run: Run, task: str) -> TrackingData:
    """The data of one of `TASKS`."""
    if task == "propara":
        return propara(run.source("propara"))
    if task in WHERE_READERS:
        return where(run.source(task))
    if task == "r2vq":
        return cooking(run.source("r2vq"), run.settings.cooking.folds)
    name = "npn-koala" if catalog.find("npn-koala") and not catalog.find("npn") else "npn"
    return cooking(Source(name, catalog.fetch(name)), run.settings.cooking.folds)  # it has no stand-in


def tracker(
    run: Run,
    data: TrackingData,
    encoder: Encoder,
    method: Method | None = None,
    seeds: Sequence[int] = (),
    after_squad: bool = False,
) -> System:
    """A kind of tracker, by default the profile's first, trained for each seed; or a caller's function."""
    if callable(method):
        return fitted(run, data, method)
    is_cooking = data.source.name in ("npn", "npn-koala", "r2vq", *WHERE_READERS)
    task = run.settings.cooking if is_cooking else run.settings.propara
    kind: Any = name_of(method or task.trackers[0], get_args(TrackerKind))
    settings, label, changes = task.of(kind), encoder.name, encoder.changes
    if settings.trained == "head":
        label += ", frozen"
    elif after_squad:
        encoder = squad.after_squad(run, encoder)
    else:
        changes += ("after_squad=False",)
    stages = {
        seed: trained(data, kind, encoder.weights, settings, run.settings.speed, seed)
        for seed in seeds or run.settings.seeds
    }
    name = kind if encoder.variant == "clmsm" else f"{kind}-{encoder.variant}"
    if encoder.base != run.settings.encoder:
        name += f"-{encoder.name}"
    budget = f"{encoder.budget}, tracker {counted(settings.epochs, 'epoch')}"
    system = System(run, name, data, stages, label, budget, changes)
    return replace(system, describe_model=lambda: system.first) if len(data.folds) == 1 else system


def trained(
    data: TrackingData,
    kind: TrackerKind | None,
    start: Input,
    settings: TrackerSettings,
    speed: Speed,
    seed: int,
) -> Stage:
    """A neural tracker's predictions, and the tracker itself if there is only one fold.

    `start` is an encoder, or with no `kind` a tracker to go on from.
    """

    def build(folder: Path) -> None:
        from clmsm_lib.tracking.finetune import new_tracker, train_tracker
        from clmsm_lib.tracking.one_pass import OnePass
        from clmsm_lib.tracking.stored import load_tracker, save_tracker
        from clmsm_lib.training.devices import mixed_precision

        memory: dict[tuple[int, ...], Any] = {}
        readings: dict[Any, Any] | None = {} if len(data.folds) > 1 else None

        def fit(fold: Fold) -> BatchTracker:
            model = new_tracker(kind, start.path, data.sparse, seed) if kind else load_tracker(start.path)
            if isinstance(model, OnePass):
                model.readings = readings
            history = train_tracker(
                model,
                fold["train"],
                settings,
                speed,
                seed,
                folder,
                name=f"fold-{data.folds.index(fold) + 1}",
                dev=fold.get("dev", ()) if settings.epochs > 1 else (),  # one epoch makes no curve
                metric=data.validate,
                memory=memory,
            )
            if len(data.folds) == 1:
                save_tracker(model, folder, {"seed": seed, "history": history, "data": data.label})
            return mixed_precision(speed, model)(model.track_all)

        data.predict(fit, folder)

    code = ("tracking.finetune",)
    return data.stage(kind or "tracker", build, start, code=code, tracker=settings, seed=seed)


def fitted(run: Run, data: TrackingData, fit: Callable[[Sequence[Grid]], Tracker]) -> System:
    """The system of any function from training grids to a tracker."""

    def build(folder: Path) -> None:
        data.predict(lambda fold: one_by_one(fit(fold["train"])), folder)

    return fitted_system(run, data, fit, data.stage("fitted", build, code=(), functions=fit))


def scored_file(file: Path, split: str, intervals: bool) -> Result:
    """The scores of a file of ProPara predictions."""
    rows, data = read_rows(file), propara(Source("propara", catalog.fetch("propara")))
    try:
        measured = data.score(split, data.grids(split), [rows])
    except InputError as error:
        raise InputError(f"{file} does not fit the {split} split. {error}") from None
    if split != "test":
        note("Outside the test split, the sentence-level scores are unofficial.")
    return unrecorded(data, file.name, split, measured, intervals)


def unrecorded(
    data: TrackingData, name: str, split: str, measured: Mapping[str, Measurement], intervals: bool
) -> Result:
    """A result that is shown, and kept nowhere."""
    scores = {
        score: own.estimate() if intervals else Estimate(own.value, np.nan, np.nan)
        for score, own in measured.items()
    }
    return Result(data.task, name, split, data.label, "", "", (0,), scores)
