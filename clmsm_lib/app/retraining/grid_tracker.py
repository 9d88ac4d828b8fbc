"""`clmsm retrain default`: the grid tracker, and then the world model that goes in its folder."""

from pathlib import Path
from typing import Any

from clmsm_lib.app.retraining import world_model
from clmsm_lib.app.retraining.adapters import Schedule, adapted, adapters_on
from clmsm_lib.app.retraining.shared import (
    base_model,
    f1_on_test,
    labelled_data,
    predictions,
    summary_of,
    write_card,
)
from clmsm_lib.app.settings import best_settings
from clmsm_lib.config import Rates
from clmsm_lib.metrics.calibration import calibration, fit_calibration
from clmsm_lib.pipeline.cache import Stage
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages.tracking import cooking, propara
from clmsm_lib.pipeline.systems import System, counted
from clmsm_lib.procedure import BatchTracker, Grid
from clmsm_lib.storage import WORLD, digest_of
from clmsm_lib.tracking.decoding import Decoding
from clmsm_lib.tracking.stored import load_one_pass, save_tracker

_IDIOMATIC_RATES = Rates(learning_rate=2.5e-4, head_learning_rate=7e-4, warmup=0.05)
_DECODING = Decoding(move_bonus=0.5, unknown_penalty=1)


def make(run: Run, folder: Path) -> dict[str, Any]:
    """It is scored on ProPara, on the model-labelled procedures, and on R2VQ, which it never trains on."""
    settings, adapters = best_settings(run.settings), adapters_on(base_model(run))
    science = propara(run.source("propara"))
    plain, idiomatic = labelled_data("procedures"), labelled_data("idiomatic")
    first = Schedule(labelled_passes=settings.default.labelled_passes)
    second = Schedule(_IDIOMATIC_RATES, 1, 1, settings.idiomatic.labelled_passes)
    models = {seed: adapted(run, adapters, first, seed) for seed in run.settings.seeds}
    budget, learnt = str(first), [science, plain] if first.labelled_passes else [science]
    if second.labelled_passes:
        models = {seed: adapted(run, model, second, seed) for seed, model in models.items()}
        budget, learnt = f"{budget}; then {second} (the idiomatic set)", [*learnt, idiomatic]
    dev = [gold for data in learnt for gold in data.grids("dev")]
    models = {seed: _calibrated(model, dev, seed) for seed, model in models.items()}

    results, encoder = [], f"{Path(adapters.base).name}, adapters"
    for data in (science, plain, idiomatic, cooking(run.source("r2vq"), run.settings.cooking.folds)):
        stages = {seed: predictions(data, "default", _load, model) for seed, model in models.items()}
        system = System(run, "default", data, stages, encoder, budget)
        results += [system.result(split) for split in data.splits]

    models[run.settings.seeds[0]].copy_product(folder)
    track_all, calibrations, f1 = _load(folder), {}, {}
    for data in (science, plain, idiomatic):
        for split in data.splits:
            found = track_all([gold.query for gold in data.grids(split)])
            calibrations[f"{data.label}, {split}"] = calibration(data.grids(split), found)
    f1[science.label] = f1_on_test(science, science.grids("test"), track_all)
    for topic in sorted({gold.procedure.topic for gold in plain.grids("test")}):
        golds = [gold for gold in plain.grids("test") if gold.procedure.topic == topic]
        f1[f"model-labelled {topic}"] = f1_on_test(plain, golds, track_all)
    about = {"adapters": adapters, "budget": budget, "seeds": counted(len(models), "seed")}
    write_card(folder, "tracker", **about, results=results, f1=f1, calibrations=calibrations)
    world_model.make(run, folder / WORLD, beside=folder)
    return {**summary_of(results), "calibration": calibrations}


def _load(folder: Path) -> BatchTracker:
    return load_one_pass(folder).track_all


def _calibrated(start: Stage, golds: list[Grid], seed: int) -> Stage:
    """The trained tracker with its decoding settings, and with confidences that are fitted to `golds`."""

    def build(folder: Path) -> None:
        model = load_one_pass(start.path)
        model.decoding = _DECODING
        slope, intercept = fit_calibration(golds, model.track_all([gold.query for gold in golds]))
        model.decoding = _DECODING.changed(slope=slope, intercept=intercept)
        save_tracker(model, folder, {"seed": seed})

    return Stage("default-tracker", build, {"dev": digest_of(repr(golds)), "seed": seed}, (start,))
