"""Entity tracking: its data sets, all of one kind, and the stages that train and test a tracker on any."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from clmsm_lib.config import TINY, LlmSettings, Speed, TrackerKind, TrackerSettings
from clmsm_lib.data.cooking import arrivals, read_koala, read_npn, read_r2vq_questions
from clmsm_lib.data.curd import read_curd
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
from clmsm_lib.metrics.accuracy import location_accuracy, location_change_f1, questions_of
from clmsm_lib.metrics.intervals import Measurement
from clmsm_lib.metrics.propara import measure
from clmsm_lib.metrics.where import MEAN, measure_where
from clmsm_lib.pipeline.cache import Input, NamedModel, Source, Stage
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages.corpus import named_encoder
from clmsm_lib.procedure import UNKNOWN, UNLABELLED, BatchTracker, Grid, Track, Tracker, topic_folds
from clmsm_lib.progress import note
from clmsm_lib.storage import cache_folder

EXCHANGES = "exchanges.json"
WHERE_READERS = {"curd": read_curd, "xwlp": read_xwlp}
_SAMPLE_RECIPES = 30
_TOKENS_A_LABEL = {"one-pass": 25, "tslm": 200}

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
    `tokens` estimates an epoch's tokens for each kind of tracker, for `--dry-run`.
    """

    task: str
    label: str
    source: Source
    load: Callable[[], Sequence[Fold]]
    score: Scorer = score_as_propara
    metric: str = "f1"
    splits: Mapping[str, str] = field(default_factory=lambda: {"dev": "dev", "test": "test"})
    sparse: bool = False
    tokens: Mapping[str, int] = field(default_factory=dict)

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

    def stage(self, name: str, build: Callable[[Path], object], *inputs: Input, **settings: Any) -> Stage:
        """A stage that is keyed by this data too: its files, its splits, and the code that reads it."""
        used = {**settings, "splits": self.splits, "sparse": self.sparse, "metric": self.metric}
        return Stage(f"{self.task}-{name}", build, used, (*inputs, self.source), code=(self.load, self.score))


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

    data = TrackingData(
        "propara", source.label, source, load, score, tokens={"one-pass": 35_000, "tslm": 1_013_000}
    )
    label = f"{source.label}, only the first {first} of the test paragraphs"
    return replace(data, label=label, splits={"test": f"test-first-{first}"}) if first else data


def propara_by_topic(source: Source, folds: int) -> TrackingData:
    """All of ProPara's paragraphs, cross-validated. The sentence-level labels are the derived ones."""

    def whole() -> Split:
        parts = [propara_split(source, name) for name in ("train", "dev", "test")]
        grids, answers = (
            [each for part in parts for each in getattr(part, name)] for name in ("grids", "answers")
        )
        return Split(grids, answers, {name: own for part in parts for name, own in part.labels.items()})

    def load() -> list[Fold]:
        pairs = list(zip(grids := whole().grids, topic_folds(grids, folds), strict=True))
        return [
            {
                "train": [grid for grid, own in pairs if own != fold],
                "test": [grid for grid, own in pairs if own == fold],
            }
            for fold in range(folds)
        ]

    def score(split: str, gold: Sequence[Grid], seeds: Sequence[Sequence[Row]]) -> dict[str, Measurement]:
        return measure(whole().part(grid.procedure.id for grid in gold), seeds)

    splits, tokens = (
        {"test": f"{folds} folds by topic"},
        {"one-pass": 35_000 * folds, "tslm": 1_013_000 * folds},
    )
    return TrackingData("propara-by-topic", source.label, source, load, score, "macro", splits, tokens=tokens)


def _pooled(metric: str, points: Callable[[Grid, Grid], tuple[int, int]]) -> Scorer:
    def score(split: str, gold: Sequence[Grid], seeds: Sequence[Sequence[Row]]) -> dict[str, Measurement]:
        predicted = (grids_of(rows, [grid.procedure for grid in gold]) for rows in seeds)
        tables = [[points(*pair) for pair in zip(gold, own, strict=True)] for own in predicted]
        return {metric: Measurement([*map(np.array, tables)])}

    return score


def _folds(grids: Sequence[Grid], count: int) -> list[Fold]:
    return [
        {"train": [grid for at, grid in enumerate(grids) if at % count != fold], "test": grids[fold::count]}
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
    labels = {"npn": 300_000, "npn-koala": 55_000, "r2vq": 2_400}[source.name]
    return TrackingData(
        "sample-cooking" if source.is_sample else source.name,  # no stand-in is filed under NPN-Cooking
        source.label,
        source,
        load,
        _pooled(metric, points),
        metric,
        {"test": f"{folds} folds by recipe"} if source.name == "r2vq" else {"dev": "dev", "test": "test"},
        sparse,
        {kind: labels * tokens for kind, tokens in _TOKENS_A_LABEL.items()},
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
    """CURD, X-WLP or the sample's recipes, whose `parts` are scored by where-questions.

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

    unit = "protocol" if source.name == "xwlp" else "recipe"
    splits = {"test": f"{folds} folds by {unit}"} if folds else {part: part for part in parts}
    task = "sample-" * source.is_sample + source.name
    tokens = {kind: 4_000 * max(1, folds) * each for kind, each in _TOKENS_A_LABEL.items()}
    return TrackingData(task, source.label, source, load, score, MEAN, splits, sparse, tokens)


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

        memory: dict[tuple[int, ...], Any] = {}
        readings: dict[Any, Any] | None = {} if len(data.folds) > 1 else None

        def fit(fold: Fold) -> BatchTracker:
            model = new_tracker(kind, start.path, data.sparse, seed) if kind else load_tracker(start.path)
            if isinstance(model, OnePass):
                model.readings = readings
            name, dev = f"fold-{data.folds.index(fold) + 1}", fold.get("dev", ())
            history = train_tracker(
                model,
                fold["train"],
                settings,
                speed,
                seed,
                folder,
                name=name,
                dev=dev,
                metric=data.validate,
                memory=memory,
            )
            if len(data.folds) == 1:
                save_tracker(model, folder, {"seed": seed, "history": history, "data": data.label})
            return model.track_all

        data.predict(fit, folder)

    tokens = data.tokens.get(kind or "", 0) * settings.epochs * (settings.trained != "head")
    if settings.max_labels and kind:
        tokens = min(tokens, settings.max_labels * _TOKENS_A_LABEL[kind] * settings.epochs)
    return replace(data.stage(kind or "tracker", build, start, tracker=settings, seed=seed), tokens=tokens)


def fitted(data: TrackingData, fit: Callable[[Sequence[Grid]], Tracker]) -> Stage:
    """The predictions of any function from training grids to a tracker."""
    stage = data.stage(
        "fitted", lambda folder: data.predict(lambda fold: one_by_one(fit(fold["train"])), folder)
    )
    return replace(stage, code=(stage.code, fit))


def few_shot(data: TrackingData, settings: LlmSettings, shots: int) -> Stage:
    """A language model's predictions, and its replies."""
    model = None if settings.endpoint else _language_model(settings.model)

    def build(folder: Path) -> None:
        from clmsm_lib.tracking import llm

        chat: llm.Chat = llm.LocalChat(model.path) if model else partial(llm.ask_endpoint, settings)
        identity = (
            f"{model.key} by {stage.code_digest}" if model else f"{settings.model} at {settings.endpoint}"
        )
        examples = llm.choose_examples(data.grids("train"), shots)
        chat = llm.cached(chat, cache_folder() / "replies", identity)
        tracker = llm.LlmTracker(chat, examples, settings.tokens_per_entity)
        data.predict(lambda _: one_by_one(tracker), folder)
        llm.write_exchanges(folder / EXCHANGES, tracker.exchanges)

    used = settings.model_dump(include={"model", "endpoint", "tokens_per_entity"})
    stage = data.stage("llm", build, *filter(None, [model]), **used, shots=shots)
    return stage


def _language_model(name: str) -> Input:
    encoder = named_encoder(TINY)

    def build(folder: Path) -> None:
        from clmsm_lib.tracking.llm import write_tiny_llm

        write_tiny_llm(encoder.path, folder)

    return Stage("tiny-llm", build, inputs=(encoder,)) if name == TINY else NamedModel(name)
