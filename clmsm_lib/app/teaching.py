"""`clmsm finetune FILE`: teaching a tracker a user's corrected grids."""

from pathlib import Path

from clmsm_lib import shipped
from clmsm_lib.app.settings import best_settings
from clmsm_lib.app.world import training as world
from clmsm_lib.data.grids import read_grids
from clmsm_lib.data.procedures import STANDARD_INPUT
from clmsm_lib.errors import InputError
from clmsm_lib.pipeline.cache import Source
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages import tracking
from clmsm_lib.pipeline.stages.tracking import TrackingData
from clmsm_lib.pipeline.systems import Encoder, System


def own_tracker(file: Path, start: Encoder | None, run: Run) -> System:
    if file != STANDARD_INPUT and not file.exists():
        raise InputError(
            f"There is no task or file '{file}'. "
            "Choose squad, propara, npn, curd, xwlp, ara, or a file of grids."
        )
    if not (grids := [grid for grid in read_grids(file) if grid.tracks]):
        raise InputError(f"{file} labels no entity. Correct the output of `clmsm track --format json`.")
    source = Source("shipped tracker", shipped.folder("tracker"))
    data = TrackingData("own", file.name, source, lambda: [{"train": grids}], splits={})
    settings, seed = best_settings(run.settings).own_data, run.settings.seeds[0]
    weights = start.weights if start else source
    stage = tracking.trained(data, "one-pass" if start else None, weights, settings, run.settings.speed, seed)
    stage = stage if start else world.taught(stage, grids, run.settings.speed, settings)
    return System(run, "own", data, {seed: stage}, model=stage)
