"""`clmsm retrain world`: training the world model, and scoring it beside a rule."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from clmsm_lib import shipped
from clmsm_lib.app.lowest_layers import Memory
from clmsm_lib.app.retraining import shared
from clmsm_lib.app.retraining.linker import OUTCOMES, outcomes_of, trained_world
from clmsm_lib.app.settings import best_settings
from clmsm_lib.app.world.tracker import load_world, save_world, scaled
from clmsm_lib.metrics.calibration import calibration_of, platt_scaling
from clmsm_lib.pipeline.cache import Stage
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages import tracking
from clmsm_lib.pipeline.stages.tracking import propara, where_questions
from clmsm_lib.pipeline.systems import System, counted
from clmsm_lib.procedure import Grid, Procedure, Track, Tracker
from clmsm_lib.report.results import Result
from clmsm_lib.tracking.baselines import last_named_vessel
from clmsm_lib.tracking.stored import load_one_pass


def make(run: Run, folder: Path, beside: Path | None = None) -> dict[str, Any]:
    """It is scored on ProPara too, `beside` a grid tracker, which by default is the shipped one."""
    settings, stage = best_settings(run.settings).world, calibrated(run)
    stage.copy_product(folder)
    model = load_world(folder)
    config = model.reader.config
    encoder = f"{Path(config.base).name}, {config.layers} layers, {config.adapted} with adapters"
    budget = f"{counted(settings.epochs, 'epoch')}, and {settings.adapter_epochs} for the adapters"

    def scored(data: tracking.TrackingData, track: Tracker) -> Result:
        predicted = shared.predictions(data, "world", lambda _: tracking.one_by_one(track), stage)
        return System(run, "world", data, {0: predicted}, encoder, budget).result("test")

    def last_words(procedure: Procedure, entities: Sequence[str]) -> Grid:
        """R2VQ's scorer counts `large pot` as wrong where the label is `pot`."""
        tracks = model.track(procedure, entities).tracks
        return Grid(procedure, tuple(Track(t.name, tuple(s.split()[-1] for s in t.states)) for t in tracks))

    results = []
    calibrations = {f"{each['data']}, left out": each["calibration"] for each in stage.read()["left_out"]}
    for source in map(run.source, tracking.WHERE_READERS):
        data = tracking.where(source, parts=["test"])
        results += [scored(data, model.track), tracking.fitted(run, data, last_named_vessel).result("test")]
        asked = [each for each in where_questions(source).values() if each.split == "test"]
        answered = [(each, model.track(*each.grid.query)) for each in asked]
        calibrations[f"{source.label}, test"] = calibration_of(outcomes_of(answered))
    unseen = scored(tracking.cooking(run.source("r2vq"), run.settings.cooking.folds), last_words)

    science = propara(run.source("propara"))
    golds = science.grids("test")
    alone = load_one_pass(beside or shipped.folder("tracker")).track_all([gold.query for gold in golds])
    is_commands = {gold.procedure: model.is_commands(gold.procedure) for gold in golds}
    both = [model.track(*grid.query) if is_commands[grid.procedure] else grid for grid in alone]
    shared.write_card(
        folder,
        "world",
        encoder=encoder,
        budget=budget,
        model_labelled=settings.model_labelled,
        results=results,
        manifest=stage.read(),
        unseen=unseen,
        calibrations=calibrations,
        science=science.label,
        is_commands=[is_commands[gold.procedure] for gold in golds],
        f1_alone=shared.f1_on_test(science, golds, lambda _: alone),
        f1_of_both=shared.f1_on_test(science, golds, lambda _: both),
    )
    return {**shared.summary_of([*results[::2], unseen]), "calibration": calibrations}


def calibrated(run: Run) -> Stage:
    """The model of all sources. Its confidences are fitted on the answers of those that left one out."""
    base, memory = shared.base_model(run), Memory()
    whole = trained_world(run, base, "", memory)
    others = {name: trained_world(run, base, name, memory) for name in tracking.WHERE_READERS}

    def build(folder: Path) -> None:
        outcomes = {name: np.array(each.read(OUTCOMES)) for name, each in others.items()}
        unseen = []
        for name, own in outcomes.items():
            rest = np.hstack([each for other, each in outcomes.items() if other != name])
            calibration = calibration_of(np.stack([scaled(own[0], *platt_scaling(rest)), own[1]]))
            unseen.append({**others[name].read()["left_out"], "calibration": calibration})
        model = load_world(whole.path)
        model.calibration = platt_scaling(np.hstack(list(outcomes.values())))
        save_world(model, folder, {"left_out": unseen})

    return Stage("world-model", build, inputs=(whole, *others.values()))
