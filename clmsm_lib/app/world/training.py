"""The stages that train the world model, and that teach it a user's corrections."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from clmsm_lib import shipped
from clmsm_lib.app.labelled import MARKED_COMMANDS
from clmsm_lib.app.scoring import labelled
from clmsm_lib.app.settings import best_settings
from clmsm_lib.config import Speed, TrackerSettings
from clmsm_lib.data.curd import annotated_curd
from clmsm_lib.data.roles import Annotated, annotated_grid
from clmsm_lib.data.where import WhereLabels, part_of
from clmsm_lib.data.xwlp import annotated_xwlp
from clmsm_lib.metrics.calibration import calibration_of, platt_scaling
from clmsm_lib.metrics.where import confidences, measure_where
from clmsm_lib.pipeline.cache import Source, Stage
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages.encoders import named_encoder
from clmsm_lib.pipeline.stages.tracking import propara, where_questions
from clmsm_lib.procedure import Grid
from clmsm_lib.progress import bar, note
from clmsm_lib.storage import WORLD, digest_of

if TYPE_CHECKING:
    from clmsm_lib.app.world.tracker import WorldModel

_READERS = {"curd": annotated_curd, "xwlp": annotated_xwlp}
_TIMES = {"curd": 2, "marked": 5}  # in an epoch; they are the smallest sets, and the only ones with mixtures
_LEAST_AGREEMENT = 0.9
_UPDATES_ON_CORRECTIONS = 80


def _annotated(source: Source) -> list[Annotated]:
    """Without the test part."""
    if source.found:
        return [each for each in _READERS[source.name](source.found) if part_of(each.procedure) != "test"]
    return [annotated_grid(each.grid) for each in where_questions(source).values() if each.split != "test"]


def trained(run: Run) -> Stage:
    """Each head but the last leaves out a fold of train and dev, on which the confidences are fitted."""
    best, sources = best_settings(run.settings), [run.source(name) for name in _READERS]
    settings = best.world.model_copy(update={"base": best.world.base or best.default.adapters.base})
    described, written = propara(run.source("propara")), [labelled("procedures"), labelled("idiomatic")]

    encoder, marked = named_encoder(settings.base), Source("marked commands", MARKED_COMMANDS)

    def build(folder: Path) -> None:
        from clmsm_lib.app.world.labels import labels_of
        from clmsm_lib.app.world.marked import read_marked
        from clmsm_lib.app.world.sentences import sentences_of
        from clmsm_lib.app.world.tracker import WorldModel, save_world
        from clmsm_lib.training.encoders import count_layers

        model = WorldModel(
            settings.model_copy(update={"layers": min(settings.layers, count_layers(encoder.path))})
        )
        grids = [grid for data in written for grid in data.grids("train")]
        sets = {source.name: _annotated(source) for source in sources}
        commands = [annotated_grid(grid, True) for grid in grids if grid.procedure.topic != "science"]
        sets["labelled"] = commands * settings.model_labelled
        read = {
            each.procedure: model.vectors(sentences_of(each.procedure.steps))
            for each in bar([each for own in sets.values() for each in own], "Reading")
        }
        examples = [
            (at % settings.folds if name in _READERS else None, example)
            for name, own in sets.items()
            for at, (each, labels) in enumerate(zip(own, labels_of(own), strict=True))
            for example in list(zip(read[each.procedure], labels, strict=True)) * _TIMES.get(name, 1)
        ]
        for procedure, labels in read_marked(marked.path) if settings.model_labelled else ():
            own = zip(model.vectors(sentences_of(procedure.steps)), labels, strict=True)
            examples += [(None, example) for example in own] * _TIMES["marked"]
        answers: dict[str, list[tuple[WhereLabels, Grid]]] = {source.label: [] for source in sources}
        members = model.heads.members
        for fold, head in enumerate(members):  # the last holds nothing out
            head.standardise([vectors for _, (vectors, _) in examples[::5]])
            model.learn([own for at, own in examples if at != fold], fold, run.settings.speed, folder)
            model.heads.members = members[fold : fold + 1]
            for source in sources if fold < settings.folds else ():
                for each in sets[source.name][fold :: settings.folds]:
                    if asked := where_questions(source).get(each.procedure.id):
                        answers[source.label].append(
                            (asked, model.track(*asked.grid.query, read[each.procedure]))
                        )
            model.heads.members = members
        processes = [
            *described.grids("train"),
            *(grid for grid in grids if grid.procedure.topic == "science"),
        ]
        model.learn_style(list(read), [grid.procedure for grid in processes])
        pairs = [pair for own in answers.values() for pair in own]
        model.calibration = platt_scaling(_confidences(pairs))
        save_world(model, folder, {"cross_validation": {name: _scores(own) for name, own in answers.items()}})

    inputs = encoder, marked, *sources, *(data.source for data in written)
    return described.stage("world-model", build, *inputs, code=("app",), world=settings)


def _confidences(pairs: Sequence[tuple[WhereLabels, Grid]]) -> np.ndarray:
    return (
        np.array([row for asked, grid in pairs for row in confidences(asked.questions, grid)])
        .reshape(-1, 2)
        .T
    )


def _scores(pairs: Sequence[tuple[WhereLabels, Grid]]) -> dict[str, float]:
    measured = measure_where([asked.questions for asked, _ in pairs], [[grid for _, grid in pairs]])
    return {name: round(own.value, 1) for name, own in measured.items()}


def calibration(model: "WorldModel", source: Source, split: str) -> Mapping[str, float]:
    """Of the events that where-questions ask about."""
    asked = [each for each in where_questions(source).values() if each.split == split]
    return calibration_of(_confidences([(each, model.track(*each.grid.query)) for each in asked]))


def taught(tracker: Stage, grids: Sequence[Grid], speed: Speed, settings: TrackerSettings) -> Stage:
    """A user's grid tracker, with the shipped world model once that has learnt their commands.

    If it cannot give the states that they wrote, it is left out, and the grid tracker answers alone.
    """
    start = Source("shipped world model", shipped.folder("tracker") / WORLD)

    def build(folder: Path) -> None:
        from clmsm_lib.app.world.labels import labels_of
        from clmsm_lib.app.world.sentences import sentences_of
        from clmsm_lib.app.world.tracker import load_world, save_world

        tracker.copy_product(folder)
        model = load_world(start.path)
        if not (own := [grid for grid in grids if model.suits(grid.procedure)]):
            shutil.copytree(start.path, folder / WORLD, copy_function=shutil.copyfile)
            return
        read = [model.vectors(sentences_of(grid.procedure.steps)) for grid in own]
        labels = labels_of([annotated_grid(grid) for grid in own], partial=True)
        examples = [pair for each in zip(read, labels, strict=True) for pair in zip(*each, strict=True)]
        optimiser = model.settings.optimiser.model_copy(
            update={
                "learning_rate": settings.optimiser.head_learning_rate or settings.optimiser.learning_rate
            }
        )
        model.settings = model.settings.model_copy(update={"epochs": settings.epochs, "optimiser": optimiser})
        for member in range(len(model.heads.members)):
            model.learn(examples, member, speed, folder, _UPDATES_ON_CORRECTIONS)
        right = [
            wanted.lower() == found.lower()
            for grid, vectors in zip(own, read, strict=True)
            for gold, track in zip(grid.tracks, model.track(*grid.query, vectors).tracks, strict=True)
            for wanted, found in zip(gold.states, track.states, strict=True)
        ]
        share = f"The world model gives {sum(right)} of the {len(right)} states in your commands"
        if np.mean(right) < _LEAST_AGREEMENT:
            note(
                f"{share}, so it is left out. The grid tracker will answer alone, without chains of holders."
            )
        else:
            note(f"{share}.")
            save_world(model, folder / WORLD, {})

    return Stage(
        "own-tracker",
        build,
        {"grids": digest_of(repr(grids)), "tracker": settings},
        (tracker, start),
        ("app",),
    )
