"""`clmsm retrain aqa`: the shipped cases, and the weights of their confidences."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from clmsm_lib.analogy.decision import Decision
from clmsm_lib.analogy.memory import learn, pooled
from clmsm_lib.analogy.ontology import core_ontology
from clmsm_lib.analogy.tracker import validate
from clmsm_lib.app.retraining.shared import write_card
from clmsm_lib.app.tracking.case_base import Features, features, save_case_base, with_confidences
from clmsm_lib.data.propara import rows_of
from clmsm_lib.metrics.calibration import calibration, is_right, logistic_weights
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages.tracking import propara
from clmsm_lib.procedure import Grid


def fit_weights(golds: Iterable[Grid], decisions: Iterable[Decision]) -> Features:
    """Logistic regression of being right on an event's features. No decision may use its own grid's cases."""
    rows, right = [], []
    for gold, decision in zip(golds, decisions, strict=True):
        for who, (wanted, track) in enumerate(zip(gold.tracks, decision.grid.tracks, strict=True)):
            rows += [features(decision, who, event) for event in track.events]
            right += [is_right(event, wanted) for event in track.events]
    table = np.array(rows, dtype=float).reshape(-1, len(Features._fields))
    return Features(*logistic_weights(table, np.array(right)).tolist())


def make(run: Run, folder: Path) -> dict[str, Any]:
    """Fill a folder as `clmsm_lib/shipped/aqa/` is filled, and return the figures of its model card."""
    data, settings = propara(run.source("propara")), run.settings.analogy
    ontology, train, dev = core_ontology(), data.grids("train"), data.grids("dev")
    held_out, on_dev = validate(train, dev, ontology, settings)
    weights = fit_weights(train, held_out)
    memory = pooled([learn(grid, ontology, settings.matching) for grid in train], ontology)

    def scores(split: str, decisions: Sequence[Decision]) -> dict[str, float]:
        measured = data.score(split, data.grids(split), [rows_of(each.grid for each in decisions)])
        return {name: round(measured[name].value, 1) for name in ("f1", "macro")}

    summary = {
        "data": data.label,
        "cases": len(memory.cases),
        "cross_validation": scores("train", held_out),
        "dev": scores("dev", on_dev),
        "calibration": calibration(dev, [with_confidences(each, weights) for each in on_dev]),
    }
    save_case_base(memory, settings, weights, folder, summary)
    write_card(folder, "aqa", **summary)
    return summary
