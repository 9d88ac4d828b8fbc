"""Both ProPara scores, for one prediction or over seeds."""

from collections.abc import Sequence
from functools import partial
from types import ModuleType

import numpy as np

from clmsm_lib.data.actions import Row
from clmsm_lib.data.propara import Split
from clmsm_lib.metrics import document, sentence
from clmsm_lib.metrics.intervals import Measurement


def evaluate(split: Split, predictions: Sequence[Row]) -> dict[str, dict[str, float]]:
    """Score predictions. The sentence format has no actions, so it gets no document-level score."""
    scores = {}
    if all(row.action for row in predictions):
        scores["document"] = document.score(document.tally(split.answers, predictions))
    return {**scores, "sentence": sentence.score(sentence.tally(split, predictions))}


def measure(split: Split, seeds: Sequence[Sequence[Row]]) -> dict[str, Measurement]:
    """Every score (`f1`, `cat1`, `macro` and so on), ready for intervals and paired tests over paragraphs."""
    tables = {
        document: [document.tally(split.answers, rows) for rows in seeds],
        sentence: [sentence.tally(split, rows) for rows in seeds],
    }
    return {
        name: Measurement(own, partial(_one_score, level, name))
        for level, own in tables.items()
        for name in level.score(own[0])
    }


def _one_score(level: ModuleType, name: str, table: np.ndarray) -> float:
    return level.score(table)[name]
