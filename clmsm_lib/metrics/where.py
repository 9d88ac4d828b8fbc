"""The score of where-questions: accuracy by kind of question, and the mean of the kinds."""

import re
from collections.abc import Sequence
from typing import get_args

import numpy as np

from clmsm_lib.data.files import straightened
from clmsm_lib.data.where import Kind, Question
from clmsm_lib.metrics.intervals import Measurement
from clmsm_lib.procedure import Grid

KINDS = get_args(Kind)
MEAN = "mean_of_kinds"


def _last_word(place: str) -> set[str]:
    """With the singulars that it may be the plural of. Marks and numbers are no words."""
    words = re.findall("[a-z]+", place.lower())[-1:]
    endings = (("$", ""), ("(?<!s)s$", ""), ("(?<=[sxzho])es$", ""), ("ies$", "y"), ("ves$", "f"))
    return {re.sub(plural, singular, word) for word in words for plural, singular in endings}


def is_right(answer: str, places: Sequence[str]) -> bool:
    """Whether it ends in the same word as one of `places`, whatever its case and its plural ending."""
    return any(_last_word(answer) & _last_word(place) for place in places)


def outcomes(questions: Sequence[Question], predicted: Grid) -> list[bool]:
    """A name's quotes may be straight or curly, since reading a file of predictions straightens them."""
    states = {straightened(track.name): track.states for track in predicted.tracks}
    return [is_right(states[straightened(each.entity)][each.step], each.places) for each in questions]


def confidences(questions: Sequence[Question], predicted: Grid) -> list[tuple[float, bool]]:
    """Each predicted event that a question asks about: its confidence, and whether its place is right."""
    sure = {
        (track.name, event.step): event.confidence for track in predicted.tracks for event in track.events
    }
    found = zip((sure.get(each[:2]) for each in questions), outcomes(questions, predicted), strict=True)
    return [(own, right) for own, right in found if own is not None]


def tally(questions: Sequence[Question], predicted: Grid) -> np.ndarray:
    """[kinds, 2]: one procedure's right answers, and its questions."""
    table = np.zeros((len(KINDS), 2), dtype=int)
    for question, right in zip(questions, outcomes(questions, predicted), strict=True):
        table[KINDS.index(question.kind)] += right, 1
    return table


def mean_of_kinds(table: np.ndarray) -> float:
    """Of [procedures, kinds, 2]. A kind with no question is left out."""
    right, asked = table.sum(axis=0).T
    return 100 * float(np.mean(right[asked > 0] / asked[asked > 0])) if asked.any() else 0.0


def measure_where(
    questions: Sequence[Sequence[Question]], seeds: Sequence[Sequence[Grid]]
) -> dict[str, Measurement]:
    """From each procedure's questions, and each seed's grids in that order. Intervals resample procedures."""
    tables = [np.array([tally(*pair) for pair in zip(questions, own, strict=True)]) for own in seeds]
    by_kind = {
        kind: Measurement([table[:, at] for table in tables])
        for at, kind in enumerate(KINDS)
        if tables[0][:, at, 1].any()
    }
    return {MEAN: Measurement(tables, mean_of_kinds), **by_kind}
