"""`clmsm retrain world`: training the world model, and scoring it beside a rule."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from clmsm_lib import shipped
from clmsm_lib.app.labelled import MARKED_COMMANDS, labelled_grids
from clmsm_lib.app.retraining import shared
from clmsm_lib.app.settings import best_settings
from clmsm_lib.app.world.annotations import annotated_curd, annotated_xwlp
from clmsm_lib.app.world.labels import Labels, labels_of
from clmsm_lib.app.world.marked import read_marked
from clmsm_lib.app.world.network import ActionHead
from clmsm_lib.app.world.roles import Annotated, annotated_grid
from clmsm_lib.app.world.sentences import sentences_of
from clmsm_lib.app.world.tracker import WorldConfig, WorldModel, load_world, save_world
from clmsm_lib.config import Optimiser, Speed
from clmsm_lib.data.where import WhereLabels, part_of
from clmsm_lib.metrics.calibration import calibration_of, logistic_weights, platt_scaling
from clmsm_lib.metrics.where import confidences, measure_where
from clmsm_lib.pipeline.cache import Source, Stage
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages import tracking
from clmsm_lib.pipeline.stages.tracking import propara, where_questions
from clmsm_lib.pipeline.systems import System
from clmsm_lib.procedure import Grid, Procedure, Track, Tracker
from clmsm_lib.progress import bar
from clmsm_lib.report.results import Result
from clmsm_lib.tracking.baselines import last_named_vessel
from clmsm_lib.tracking.stored import load_one_pass
from clmsm_lib.training.encoders import count_layers
from clmsm_lib.training.loop import Task, Update, train
from clmsm_lib.training.schedule import examples_of, of_like_length

_READERS = {"curd": annotated_curd, "xwlp": annotated_xwlp}
_TIMES = {"curd": 2, "marked": 5}  # in an epoch; they are the smallest sets, and the only ones with mixtures
_LAYERS, _SENTENCES_PER_UPDATE = 5, 24
_OPTIMISER = Optimiser(learning_rate=3e-3, warmup=0.05, weight_decay=0.05)

Example = tuple[Tensor, Labels]
"""A sentence's word vectors, and its labels."""
Answered = list[tuple[WhereLabels, Grid]]
"""Procedures' questions, each with the grid that was predicted."""


def make(run: Run, folder: Path, beside: Path | None = None) -> dict[str, Any]:
    """It is scored on ProPara too, `beside` a grid tracker, which by default is the shipped one."""
    settings, stage = best_settings(run.settings).world, trained(run)
    stage.copy_product(folder)
    model = load_world(folder)
    encoder = f"{Path(model.config.base).name}, {model.config.layers} layers, frozen"
    budget = f"{settings.epochs} epochs over CURD and X-WLP without their test parts"
    if settings.model_labelled:
        budget += ", and over model-labelled procedures"

    def scored(data: tracking.TrackingData, track: Tracker) -> Result:
        predicted = shared.predictions(data, "world", lambda _: tracking.one_by_one(track), stage)
        return System(run, "world", data, {0: predicted}, encoder, budget).result("test")

    def last_words(procedure: Procedure, entities: Sequence[str]) -> Grid:
        """R2VQ's scorer counts `large pot` as wrong where the label is `pot`."""
        tracks = model.track(procedure, entities).tracks
        return Grid(procedure, tuple(Track(t.name, tuple(s.split()[-1] for s in t.states)) for t in tracks))

    results, calibrations = [], {}
    for source in map(run.source, tracking.WHERE_READERS):
        data = tracking.where(source, parts=["test"])
        results += [scored(data, model.track), tracking.fitted(run, data, last_named_vessel).result("test")]
        asked = [each for each in where_questions(source).values() if each.split == "test"]
        answered = [(each, model.track(*each.grid.query)) for each in asked]
        calibrations[f"{source.label}, test"] = calibration_of(_outcomes(answered))
    unseen = scored(tracking.cooking(run.source("r2vq"), run.settings.cooking.folds), last_words)

    science = propara(run.source("propara"))
    golds = science.grids("test")
    alone = load_one_pass(beside or shipped.folder("tracker")).track_all([gold.query for gold in golds])
    both = [model.track(*grid.query) if model.is_commands(grid.procedure) else grid for grid in alone]
    shared.write_card(
        folder,
        "world",
        encoder=encoder,
        budget=budget,
        results=results,
        manifest=stage.read(),
        unseen=unseen,
        calibrations=calibrations,
        science=science.label,
        is_commands=[model.is_commands(gold.procedure) for gold in golds],
        f1_alone=shared.f1_on_test(science, golds, lambda _: alone),
        f1_of_both=shared.f1_on_test(science, golds, lambda _: both),
    )
    return {**shared.summary_of([*results[::2], unseen]), "calibration": calibrations}


def trained(run: Run) -> Stage:
    """Each head but the last leaves out a fold of train and dev, on which the confidences are fitted."""
    settings, base, speed = best_settings(run.settings).world, shared.base_model(run), run.settings.speed
    sources, science = [run.source(name) for name in _READERS], propara(run.source("propara"))
    config = WorldConfig(base=base.name, layers=min(_LAYERS, count_layers(base.path)), folds=settings.folds)

    def build(folder: Path) -> None:
        torch.manual_seed(0)
        model = WorldModel(config)
        written = labelled_grids("train", "procedures") + labelled_grids("train", "idiomatic")
        sets = {source.name: _annotated(source) for source in sources}
        if settings.model_labelled:
            sets["labelled"] = [annotated_grid(g, True) for g in written if g.procedure.topic != "science"]
        procedures = [each.procedure for own in sets.values() for each in own]
        vectors = {procedure: model.read(procedure) for procedure in bar(procedures, "Reading")}

        examples: list[tuple[int | None, Example]] = []  # each with the fold that leaves it out
        for name, annotated in sets.items():
            for at, labels in enumerate(labels_of(annotated)):
                fold = at % settings.folds if name in _READERS else None
                sentences = zip(vectors[annotated[at].procedure], labels, strict=True)
                examples += [(fold, each) for each in sentences] * _TIMES.get(name, 1)
        if settings.model_labelled:
            for procedure, labels in read_marked(MARKED_COMMANDS):
                sentences = zip(model.read(procedure), labels, strict=True)
                examples += [(None, each) for each in sentences] * _TIMES["marked"]

        heads, answered = model.heads.members, {source.label: Answered() for source in sources}
        for fold, head in enumerate(heads):
            head.standardise([sentence for _, (sentence, _) in examples[::5]])
            kept = [each for left_out_by, each in examples if left_out_by != fold]
            train_head(head, kept, settings.epochs, fold, speed, folder)
        for fold in range(settings.folds):
            model.heads.members = heads[fold : fold + 1]
            for source in sources:
                for each in sets[source.name][fold :: settings.folds]:
                    if asked := where_questions(source).get(each.procedure.id):
                        grid = model.track(*asked.grid.query, vectors[each.procedure])
                        answered[source.label].append((asked, grid))
        model.heads.members = heads
        pairs = [pair for own in answered.values() for pair in own]
        model.calibration = list(platt_scaling(_outcomes(pairs)))
        processes = science.grids("train") + [grid for grid in written if grid.procedure.topic == "science"]
        fit_style(model, list(vectors), [grid.procedure for grid in processes])
        save_world(model, folder, {"cross_validation": {key: _scores(own) for key, own in answered.items()}})

    return science.stage("world-model", build, base, *sources, code=("app",), config=config, world=settings)


def _annotated(source: Source) -> list[Annotated]:
    """Without the test part."""
    if source.found:
        return [each for each in _READERS[source.name](source.found) if part_of(each.procedure) != "test"]
    return [annotated_grid(each.grid) for each in where_questions(source).values() if each.split != "test"]


def train_head(
    head: ActionHead, examples: Sequence[Example], epochs: int, seed: int, speed: Speed, folder: Path
) -> None:
    groups = of_like_length([len(vectors) for vectors, _ in examples], _SENTENCES_PER_UPDATE, seed)

    def update(number: int, *_: int) -> Update:
        batch = [examples[at] for at in groups[examples_of(number, len(groups), 1, seed)[0]]]
        return Update([batch], sum(len(vectors) for vectors, _ in batch))

    task = Task(f"head-{seed + 1}", head, update, epochs * len(groups), len(groups), seed)
    train(task, _OPTIMISER, speed, folder)


def fit_style(model: WorldModel, commands: Sequence[Procedure], processes: Sequence[Procedure]) -> None:
    """Fit `is_commands`. Users also give a step or two, so each text counts whole and by its opening."""
    texts = [sentences_of(each.steps) for each in (*commands, *processes)]
    table = torch.stack([model.vectors.style(own) for text in texts for own in (text, text[:2])])
    is_command = np.arange(len(table)) < 2 * len(commands)
    model.heads.commands.copy_(torch.from_numpy(logistic_weights(table.cpu().numpy(), is_command)))


def _outcomes(answered: Answered) -> np.ndarray:
    """[2, events]: the confidence of each event that a question asks about, and whether it is right."""
    rows = [row for asked, grid in answered for row in confidences(asked.questions, grid)]
    return np.array(rows).reshape(-1, 2).T


def _scores(answered: Answered) -> dict[str, float]:
    measured = measure_where([asked.questions for asked, _ in answered], [[grid for _, grid in answered]])
    return {name: round(own.value, 1) for name, own in measured.items()}
