"""The stage that adds a linker to a trained reader, and scores the two on a source that they left out."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from clmsm_lib.app.lowest_layers import Memory
from clmsm_lib.app.retraining.reader import (
    CURD_TIMES,
    reader_config,
    sources_without,
    trained_reader,
    training_part,
    written,
)
from clmsm_lib.app.settings import best_settings
from clmsm_lib.app.stored import HEAD
from clmsm_lib.app.world.linking import fit_style, train_linker
from clmsm_lib.app.world.tracker import FORMAT, WorldModel, save_world
from clmsm_lib.app.world.training import Trainer
from clmsm_lib.data.where import WhereLabels
from clmsm_lib.metrics.where import confidences, measure_where
from clmsm_lib.pipeline.cache import NamedModel, Stage
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages.tracking import propara, where_questions
from clmsm_lib.procedure import Grid
from clmsm_lib.progress import bar
from clmsm_lib.storage import write_text
from clmsm_lib.training.encoders import load_weights

OUTCOMES = "outcomes.json"


def trained_world(run: Run, base: NamedModel, left_out: str, memory: Memory) -> Stage:
    """With a source `left_out`, it has the scores on that source's train and dev parts, and `OUTCOMES`."""
    reader, epochs = trained_reader(run, base, left_out, memory), best_settings(run.settings).world.epochs
    sources = [*sources_without(run, left_out), run.source("reciperef")]
    unseen = [run.source(left_out)] if left_out else []
    science = propara(run.source("propara"))

    def build(folder: Path) -> None:
        torch.manual_seed(0)
        model = WorldModel(reader_config(run, base, left_out))
        load_weights(model.reader, reader.path / HEAD, FORMAT)
        data = []
        for source in sources:
            own = [
                (each, model.read(each.procedure, memory)) for each in bar(training_part(source), "Reading")
            ]
            data += own * (CURD_TIMES if source.name == "curd" else 1)
        train_linker(model, data, epochs, Trainer(run.settings.speed, folder))
        if not left_out:
            grids = science.grids("train") + [each for each in written() if each.procedure.topic == "science"]
            descriptions = [model.read(each.procedure) for each in grids]
            fit_style(model, [reading for _, reading in data], descriptions)
        summary = {}
        for source in unseen:
            asked = [each for each in where_questions(source).values() if each.split != "test"]
            grids = [model.track(*each.grid.query, model.read(each.grid.procedure, memory)) for each in asked]
            measured = measure_where([each.questions for each in asked], [grids])
            scores = {name: f"{own.estimate()}" for name, own in measured.items()}
            summary["left_out"] = {"data": source.label, "scores": scores}
            write_text(folder / OUTCOMES, json.dumps(outcomes_of([*zip(asked, grids, strict=True)]).tolist()))
        save_world(model, folder, summary)

    return science.stage("linker", build, reader, *sources, *unseen, code=(), epochs=epochs)


def outcomes_of(answered: Sequence[tuple[WhereLabels, Grid]]) -> np.ndarray:
    """[2, events]: the confidence of each event that a question asks about, and whether it is right."""
    rows = [row for asked, grid in answered for row in confidences(asked.questions, grid)]
    return np.array(rows).reshape(-1, 2).T
