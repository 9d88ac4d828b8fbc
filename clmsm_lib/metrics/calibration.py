"""Whether events are right as often as their confidences say."""

from collections.abc import Iterable

import numpy as np
from scipy.special import expit, logit

from clmsm_lib.metrics.accuracy import location_matches
from clmsm_lib.procedure import Event, Grid, Track

_BINS = 10
_NEWTON_STEPS = 25


def is_right(event: Event, gold: Track) -> bool:
    """In its step, its kind and the state after it."""
    return any(
        (each.step, each.kind) == (event.step, event.kind)
        and (each.after == event.after or location_matches(event.after, each.after))
        for each in gold.events
    )


def logistic_weights(table: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Logistic regression of `right` [N] on `table` [N, K], with a standard normal prior."""
    weights = np.zeros(table.shape[1])
    for _ in range(_NEWTON_STEPS):
        chances = expit(table @ weights)
        curvature = table.T * (chances * (1 - chances)) @ table + np.eye(len(weights))
        weights -= np.linalg.solve(curvature, table.T @ (chances - right) + weights)
    return weights.round(3)


def fit_calibration(golds: Iterable[Grid], predicted: Iterable[Grid]) -> tuple[float, float]:
    return platt_scaling(_outcomes(golds, predicted))


def platt_scaling(outcomes: np.ndarray) -> tuple[float, float]:
    """The slope and the intercept that correct the confidences' log-odds."""
    confidences, right = outcomes
    slope, intercept = logistic_weights(np.stack([logit(confidences), np.ones(len(right))], axis=1), right)
    return float(slope), float(intercept)


def calibration(golds: Iterable[Grid], predicted: Iterable[Grid]) -> dict[str, float]:
    return calibration_of(_outcomes(golds, predicted))


def calibration_of(outcomes: np.ndarray) -> dict[str, float]:
    """`error` is the expected calibration error, over ten equal bins. All but `events` are shares."""
    confidences, right = outcomes
    gaps = np.bincount(np.minimum(confidences * _BINS, _BINS - 1).astype(int), confidences - right)
    totals = {"accuracy": right.sum(), "confidence": confidences.sum(), "error": np.abs(gaps).sum()}
    shares = {name: round(float(total) / max(1, len(right)), 3) for name, total in totals.items()}
    return {"events": len(right), **shares}


def _outcomes(golds: Iterable[Grid], predicted: Iterable[Grid]) -> np.ndarray:
    """[2, events]: each predicted event's confidence, and whether it is right."""
    pairs = [
        (event.confidence, is_right(event, wanted))
        for gold, grid in zip(golds, predicted, strict=True)
        for wanted, track in zip(gold.tracks, grid.tracks, strict=True)
        for event in track.events
    ]
    return np.array(pairs, dtype=float).reshape(-1, 2).T
