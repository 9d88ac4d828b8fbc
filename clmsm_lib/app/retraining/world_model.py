"""`clmsm retrain world`: the world model's scores, beside the rule that all is in the vessel named last."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from clmsm_lib import shipped
from clmsm_lib.app.retraining.shared import f1_on_test, predictions, summary_of, write_card
from clmsm_lib.app.retraining.world_training import outcomes, trained
from clmsm_lib.app.settings import best_settings
from clmsm_lib.app.world.tracker import load_world
from clmsm_lib.metrics.calibration import calibration_of
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages import tracking
from clmsm_lib.pipeline.systems import System
from clmsm_lib.procedure import Grid, Procedure, Track, Tracker
from clmsm_lib.report.results import Result
from clmsm_lib.tracking.baselines import last_named_vessel
from clmsm_lib.tracking.stored import load_one_pass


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
        predicted = predictions(data, "world", lambda _: tracking.one_by_one(track), stage)
        return System(run, "world", data, {0: predicted}, encoder, budget).result("test")

    def last_words(procedure: Procedure, entities: Sequence[str]) -> Grid:
        """R2VQ's scorer counts `large pot` as wrong where the label is `pot`."""
        tracks = model.track(procedure, entities).tracks
        return Grid(procedure, tuple(Track(t.name, tuple(s.split()[-1] for s in t.states)) for t in tracks))

    results, calibrations = [], {}
    for source in map(run.source, tracking.WHERE_READERS):
        data = tracking.where(source, parts=["test"])
        results += [scored(data, model.track), tracking.fitted(run, data, last_named_vessel).result("test")]
        asked = [each for each in tracking.where_questions(source).values() if each.split == "test"]
        answered = [(each, model.track(*each.grid.query)) for each in asked]
        calibrations[f"{source.label}, test"] = calibration_of(outcomes(answered))
    unseen = scored(tracking.cooking(run.source("r2vq"), run.settings.cooking.folds), last_words)

    science = tracking.propara(run.source("propara"))
    golds = science.grids("test")
    alone = load_one_pass(beside or shipped.folder("tracker")).track_all([gold.query for gold in golds])
    both = [model.track(*grid.query) if model.is_commands(grid.procedure) else grid for grid in alone]
    write_card(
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
        f1_alone=f1_on_test(science, golds, lambda _: alone),
        f1_of_both=f1_on_test(science, golds, lambda _: both),
    )
    return {**summary_of([*results[::2], unseen]), "calibration": calibrations}
