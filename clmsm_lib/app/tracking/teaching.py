"""`clmsm finetune FILE`: teaching a tracker a user's corrected grids."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from clmsm_lib import shipped
from clmsm_lib.app.labelled import labelled_grids
from clmsm_lib.app.settings import best_settings
from clmsm_lib.app.tracking.corrections import save_corrections
from clmsm_lib.app.tracking.trackers import CORRECTIONS, track_with
from clmsm_lib.app.views import printable
from clmsm_lib.app.world.fine_tuning import differences, fine_tune
from clmsm_lib.app.world.tracker import load_world, save_world
from clmsm_lib.app.world.training import Trainer
from clmsm_lib.config import Rates, Speed, TrackerSettings
from clmsm_lib.data.grids import read_grids
from clmsm_lib.data.procedures import STANDARD_INPUT
from clmsm_lib.errors import InputError
from clmsm_lib.pipeline.cache import Source
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages.tracking import TrackingData, trained
from clmsm_lib.pipeline.systems import Encoder, System
from clmsm_lib.procedure import Grid
from clmsm_lib.progress import note
from clmsm_lib.storage import MANIFEST, WORLD

_MOST_CHANGED = 0.04  # of the grid tracker's states on other text; 5% cost a point of F1 on ProPara's dev
_SHOWN = 20  # entities whose corrections were not learnt


def own_tracker(file: Path, start: Encoder | None, run: Run) -> System:
    """The shipped tracker once it has been taught, or from `start` a new grid tracker."""
    if file != STANDARD_INPUT and not file.exists():
        raise InputError(
            f"There is no task or file '{file}'. "
            "Choose squad, propara, npn, curd, xwlp, openpi, ara, or a file of grids."
        )
    if not (grids := [grid for grid in read_grids(file) if grid.tracks]):
        raise InputError(f"{file} labels no entity. Correct the output of `clmsm track --format json`.")
    source = Source("shipped tracker", shipped.folder("tracker"))
    data = TrackingData("own", file.name, source, lambda: [{"train": grids}], splits={})
    own, speed, seed = best_settings(run.settings).own_data, run.settings.speed, run.settings.seeds[0]
    settings = TrackerSettings(epochs=own.epochs, optimiser=Rates(**dict(own.optimiser), warmup=0.1))

    def build(folder: Path) -> None:
        _teach(source.path, grids, settings, speed, seed, folder)

    if start:
        stage = trained(data, "one-pass", start.weights, settings, speed, seed)
    else:
        stage = data.stage("tracker", build, source, code=(), tracker=settings, seed=seed)
        _report(stage.read(f"{CORRECTIONS}/{MANIFEST}")["unlearnt"])
    return System(run, "own", data, {seed: stage}, describe_model=lambda: stage)


def _teach(
    start: Path, grids: Sequence[Grid], settings: TrackerSettings, speed: Speed, seed: int, folder: Path
) -> None:
    """Each of the two networks learns from the texts that go to it, and only if one of them is corrected."""
    world = load_world(start / WORLD)
    commands = [grid for grid in grids if world.is_commands(grid.procedure)]
    descriptions = [grid for grid in grids if grid not in commands]
    fine_tune(world, commands, settings, Trainer(speed, folder), seed)
    save_world(world, folder / WORLD, {})
    if any(differences(grid, track_with(start, *grid.query)) for grid in descriptions):
        _fine_tune_grid_tracker(start, descriptions, settings, speed, seed, folder)
    else:
        for file in (start / MANIFEST, *start.glob("*.safetensors")):
            shutil.copyfile(file, folder / file.name)

    unlearnt = []
    for number, grid in enumerate(grids, start=1):
        where = grid.procedure.id or grid.procedure.title or f"procedure {number}"
        wrong = differences(grid, track_with(folder, *grid.query))
        for entity in dict.fromkeys(name for name, _ in wrong):
            steps = ", ".join(str(step) for name, step in wrong if name == entity)
            unlearnt.append(f"{where}: {entity} after step {steps}")
    save_corrections(grids, folder / CORRECTIONS, unlearnt)


def _fine_tune_grid_tracker(
    start: Path, grids: Sequence[Grid], settings: TrackerSettings, speed: Speed, seed: int, folder: Path
) -> None:
    """Its weights are then drawn back towards the old ones, until it answers other text nearly as before."""
    from clmsm_lib.tracking.finetune import train_tracker
    from clmsm_lib.tracking.stored import load_tracker, save_tracker

    model = load_tracker(start)
    others = [own.query for own in labelled_grids("train", "procedures") if own.procedure.topic == "science"]
    before = model.track_all(others)
    states = sum(len(track.states) for grid in before for track in grid.tracks)
    old = [(weight.data, weight.data.clone()) for weight in model.parameters() if weight.requires_grad]
    train_tracker(model, grids, settings, speed, seed, folder)

    def share_changed() -> float:
        return sum(len(each) for each in map(differences, before, model.track_all(others))) / states

    while (changed := share_changed()) > _MOST_CHANGED:
        for weight, was in old:
            weight.lerp_(was, 1 - 0.8 * _MOST_CHANGED / changed)  # a little further than in proportion
    save_tracker(model, folder, {"seed": seed})


def _report(unlearnt: Sequence[str]) -> None:
    if not unlearnt:
        return
    lines = ["Your states hold for these texts. The network could not learn the following for other texts:"]
    lines += unlearnt[:_SHOWN]
    if unlearnt[_SHOWN:]:
        lines.append(f"and {len(unlearnt) - _SHOWN} more, which the model's {CORRECTIONS}/{MANIFEST} lists")
    note(printable("\n  ".join(lines)))
