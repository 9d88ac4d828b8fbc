"""Trackers for `clmsm finetune`: from a user's labelled grids, or from all of NPN-Cooking's training set."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

from clmsm_lib import shipped
from clmsm_lib.data import catalog
from clmsm_lib.pipeline.cache import Input, Source, Stage
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages.cooking import Cooking
from clmsm_lib.procedure import Grid
from clmsm_lib.storage import digest_of


def own_tracker(run: Run, grids: Sequence[Grid], encoder: Input | None) -> Stage:
    """It goes on from the shipped tracker, unless there is an `encoder` to start from."""
    settings, seed = run.settings.best.own_data, run.settings.seeds[0]
    start = encoder or Source("shipped tracker", shipped.folder("tracker"))

    def build(folder: Path) -> None:
        from clmsm_lib.tracking.finetune import finetune, new_tracker
        from clmsm_lib.tracking.stored import load_tracker, save_tracker

        model = new_tracker("one-pass", start.path, False, seed) if encoder else load_tracker(start.path)
        history = finetune(model, grids, settings, run.settings.speed, seed, folder)
        save_tracker(model, folder, {"seed": seed, "history": history})

    used = {"tracker": settings, "seed": seed, "grids": digest_of([asdict(grid) for grid in grids])}
    return Stage("own-tracker", build, used, (start,))


def npn_tracker(run: Run, encoder: Input) -> Stage:
    """On the original files, or else on the KOALA split. Nothing stands in for them."""
    name = next(filter(catalog.find, ("npn", "npn-koala")), "npn")
    data = Cooking(Source(name, catalog.fetch(name)), run.settings.cooking.folds)
    kind, seed = run.settings.cooking.trackers[0], run.settings.seeds[0]
    settings = run.settings.cooking.of(kind)

    def build(folder: Path) -> None:
        from clmsm_lib.tracking.finetune import finetune, new_tracker
        from clmsm_lib.tracking.stored import save_tracker

        (fold,), model = data.folds, new_tracker(kind, encoder.path, data.is_sparse, seed)
        dev = [grid for grid in fold.dev if grid.tracks]
        score, speed = partial(data.score, dev), run.settings.speed
        history = finetune(model, fold.train, settings, speed, seed, folder, validate=score if dev else None)
        scores = {data.metric: score(model.eval().track_all)} if dev else {}
        save_tracker(model, folder, {"seed": seed, "history": history, "data": data.label, "dev": scores})

    return Stage(f"{name}-{kind}-kept", build, {"tracker": settings, "seed": seed}, (encoder, data.source))
