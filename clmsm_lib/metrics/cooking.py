"""NPN-Cooking's two metrics. Each gives a recipe's points won and points at stake, to be pooled."""

from collections.abc import Iterable

from clmsm_lib.metrics.locations import location_matches
from clmsm_lib.procedure import ABSENT, UNLABELLED, Grid

Question = tuple[str, int, str]
"""An entity, a step, and the gold location after it."""


def questions_of(gold: Grid) -> list[Question]:
    """One for each labelled cell of a sparse grid."""
    cells = ((track.name, step, state) for track in gold.tracks for step, state in enumerate(track.states))
    return [cell for cell in cells if cell[2] != UNLABELLED]


def location_accuracy(questions: Iterable[Question], predicted: Grid) -> tuple[int, int]:
    states = {track.name: track.states for track in predicted.tracks}
    right = [location_matches(states[entity][step], gold) for entity, step, gold in questions]
    return sum(right), len(right)


def location_change_f1(gold: Grid, predicted: Grid) -> tuple[int, int]:
    """Twice the changes in common, and the changes on both sides: pooled, their ratio is the F1."""
    wanted, found = (
        {
            (t.name, event.step, event.after)
            for t in grid.tracks
            for event in t.events
            if event.after != ABSENT
        }
        for grid in (gold, predicted)
    )
    return 2 * len(wanted & found), len(wanted) + len(found)
