"""Training into a folder that a user names. The work is done in the stage cache, so it can be resumed."""

import shutil
from pathlib import Path
from typing import Any, get_args

from clmsm_lib.config import Variant
from clmsm_lib.data.grids import read_grids
from clmsm_lib.data.procedures import STANDARD_INPUT
from clmsm_lib.errors import InputError
from clmsm_lib.pipeline.cache import Stage
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages import alignment, corpus, labelled, pretraining, squad, tracking
from clmsm_lib.pipeline.stages.encoders import named_encoder
from clmsm_lib.pipeline.stages.propara import System, benchmark
from clmsm_lib.storage import check_replaceable, output_folder


def pretrain(run: Run, recipes: Path, variant: str, out: Path) -> dict[str, Any]:
    if variant not in (choices := ("recipes", *get_args(Variant))):
        raise InputError(f"There is no variant {variant!r}. Choose from {', '.join(choices)}.")
    summary = _export(
        pretraining.training(run, variant, recipes=corpus.stored_corpus(recipes)), "pre-trained encoder", out
    )
    return {name: summary[name] for name in ("variant", "updates", "tokens", "recipes_read", "recipes_cut")}


def finetune(run: Run, task: str, out: Path, start: str | None = None) -> dict[str, Any]:
    """Train an encoder as it is: no pre-training comes first, and no SQuAD stage before a tracker.

    `task` is a benchmark or a file of grids. Without `start`, a benchmark takes the run's encoder, and a file
    the shipped tracker.
    """
    run = run.changed(encoder=start) if start else run
    encoder = named_encoder(run.settings.encoder)
    if task == "squad":
        summary = _export(squad.trained(run, encoder), "question answerer", out)
        return {"data": squad.label(run), "questions": summary["questions"]}
    if task == "propara":
        chosen, seed, data = tracking.setup(run), run.settings.seeds[0], benchmark(run)
        stage = tracking.tracker(chosen, seed, encoder)
        _export(stage, "tracker", out)
        scores = System(chosen.name, data, {seed: stage}, "", "").measure("dev")
        return {"data": data.label, "dev": {name: each.value for name, each in scores.items()}}
    if task == "npn":
        summary = _export(labelled.npn_tracker(run, encoder), "tracker", out)
        return {"data": summary["data"], "dev": summary["dev"]}
    if task == "ara":
        _export(alignment.trained_aligner(run, encoder), "aligner", out)
        return {"data": run.source("ara").label("ARA")}
    if Path(task) != STANDARD_INPUT and not Path(task).exists():
        raise InputError(
            f"There is no task or file {task!r}. Choose squad, propara, npn, ara, or a file of grids."
        )
    grids = [grid for grid in read_grids(Path(task)) if grid.tracks]
    if not grids:
        raise InputError(f"{task} labels no entity. Correct the output of `clmsm track --format json`.")
    _export(labelled.own_tracker(run, grids, encoder if start else None), "tracker", out)
    tracks = [track for grid in grids for track in grid.tracks]
    return {"procedures": len(grids), "entities": len(tracks), "events": sum(len(t.events) for t in tracks)}


def _export(stage: Stage, kind: str, out: Path) -> dict[str, Any]:
    check_replaceable(out, kind)  # before hours of training, and again after them
    finished = stage.path
    with output_folder(out, kind) as folder:
        shutil.copytree(finished, folder, dirs_exist_ok=True)
    return stage.read()
