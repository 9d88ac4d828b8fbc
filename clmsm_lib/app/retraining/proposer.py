"""`clmsm retrain entities`: the entity proposer, and how many of the labelled entities it finds."""

from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from clmsm_lib.app.retraining.shared import base_model, labelled_data, write_card
from clmsm_lib.app.stored import save_head
from clmsm_lib.app.tracking.proposal import FORMAT, Proposer, ProposerConfig, end_alike
from clmsm_lib.config import Rates, Speed
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages.tracking import propara
from clmsm_lib.procedure import Grid, Procedure, aliases
from clmsm_lib.tracking.text import keys_of
from clmsm_lib.training.encoders import count_layers
from clmsm_lib.training.loop import Task, Update, train
from clmsm_lib.training.schedule import examples_of

_LAYERS, _EPOCHS, _RATES = 5, 4, Rates(learning_rate=1.5e-3, warmup=0.05)


def make(run: Run, folder: Path) -> dict[str, Any]:
    data, base = propara(run.source("propara")), base_model(run)
    labelled = [labelled_data("procedures"), labelled_data("idiomatic")]
    config = ProposerConfig(base=base.name, layers=min(_LAYERS, count_layers(base.path)))

    def build(out: Path) -> None:
        grids = [grid for each in (data, *labelled) for grid in each.grids("train")]
        model = train_proposer(grids, config, _EPOCHS, run.settings.speed, out)
        scored = [(data, "dev"), *((each, split) for each in labelled for split in each.splits)]
        scores = {f"{own.label}, {split}": proposal_scores(model, own.grids(split)) for own, split in scored}
        save_head(model.head, FORMAT, {"settings": config.model_dump(), "scores": scores}, out)

    stage = data.stage("entity-proposer", build, base, code=("app",), config=config)
    stage.copy_product(folder)
    scores = stage.read()["scores"]
    write_card(folder, "entities", config=config, data=data.label, scores=scores)
    return scores


def train_proposer(
    grids: Sequence[Grid], config: ProposerConfig, epochs: int, speed: Speed, folder: Path
) -> Proposer:
    torch.manual_seed(0)
    proposer, examples = Proposer(config), []
    for grid in grids:
        layout, vectors = proposer.read(grid.procedure)
        names = {keys_of(name) for track in grid.tracks if track.events for name in aliases(track.name)}
        examples.append((layout, vectors, torch.tensor([keys in names for keys in layout.phrases])))

    def update(number: int, *_: int) -> Update:
        example = examples[examples_of(number, len(examples), 1, 0)[0]]
        return Update([example], len(example[1]))

    task = Task("proposer", proposer.head, update, epochs * len(examples), len(examples), seed=0)
    train(task, _RATES, speed, folder)
    return proposer


def proposal_scores(propose: Callable[[Procedure], Sequence[str]], grids: Sequence[Grid]) -> dict[str, float]:
    """Precision and recall in percent, against the entities that have an event."""

    def names(phrase: str, entity: str) -> bool:
        return any(end_alike(keys_of(phrase), keys_of(alias)) for alias in aliases(entity))

    right, recalled = [], []
    for grid in grids:
        wanted, proposed = [track.name for track in grid.tracks if track.events], propose(grid.procedure)
        right += [any(names(name, entity) for entity in wanted) for name in proposed]
        recalled += [any(names(name, entity) for name in proposed) for entity in wanted]
    return {"precision": round(100 * fmean(right), 1), "recall": round(100 * fmean(recalled), 1)}
