"""ProPara's document-level score: inputs, outputs, conversions and moves.

The official scorer's oddities are kept, so that scores compare with published ones; `docs/scoring.md`
lists them.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, reduce
from operator import add
from typing import NamedTuple

import numpy as np

from clmsm_lib.data.actions import Row, by_participant, states_of
from clmsm_lib.errors import InputError
from clmsm_lib.procedure import ABSENT, UNKNOWN, aliases

QUESTIONS = ("inputs", "outputs", "conversions", "moves")
_DETERMINERS = ("a", "an", "the", "your", "his", "their", "my", "another", "other", "this", "that")

Field = tuple[tuple[str, frozenset[str]], ...]
"""Strings, sorted, each with the group of terms that it stands for."""
Paragraph = Mapping[str, Sequence[Row]]


class _Answer(NamedTuple):
    step: int
    fields: tuple[Field, ...]


Answers = tuple[_Answer, ...]


def tally(answers: Iterable[Row], predictions: Iterable[Row]) -> np.ndarray:
    """Precision and recall of each question in each paragraph, by id: [paragraphs, 4, 2]."""
    gold, predicted = by_participant(answers), by_participant(predictions)
    _check_same("paragraph", gold, predicted)
    table = []
    for paragraph in sorted(gold, key=lambda name: (len(name), name)):
        _check_same(f"paragraph {paragraph}, participant", gold[paragraph], predicted[paragraph])
        for name, rows in gold[paragraph].items():
            steps = ([row.step for row in own] for own in (rows, predicted[paragraph][name]))
            _check_same(f"paragraph {paragraph}, participant {name!r}, sentence", *steps)
        lists = zip(summarise(gold[paragraph]), summarise(predicted[paragraph]), strict=True)
        table.append([precision_and_recall(*pair) for pair in lists])
    return np.array(table)


def score(table: np.ndarray) -> dict[str, float]:
    """Precision, recall and F1 in percent, rounded as the leaderboard rounds them."""
    # `sum` compensates for rounding from Python 3.12 on, which can change the last digit.
    precision, recall = (
        reduce(add, (round(reduce(add, values) / len(table), 3) for values in questions)) / len(QUESTIONS)
        for questions in table.transpose(2, 1, 0).tolist()
    )
    f1 = 2 * precision * recall / (precision + recall) if precision + recall else 0.0
    scores = {"precision": precision, "recall": recall, "f1": f1}
    return {name: round(100 * round(value, 3), 1) for name, value in scores.items()}


def _check_same(what: str, expected: Iterable[object], found: Iterable[object]) -> None:
    wanted, given = dict.fromkeys(expected), dict.fromkeys(found)
    if missing := [item for item in wanted if item not in given]:
        raise InputError(f"No prediction for {what} {missing[0]!r}. Add it, or check the split.")
    if extra := [item for item in given if item not in wanted]:
        raise InputError(f"The answers have no {what} {extra[0]!r}. Remove it, or check the split.")


@cache
def _normalise(location: str) -> str:
    from nltk.stem import PorterStemmer

    text = {ABSENT: "null", UNKNOWN: "unk"}.get(location, location).strip().lower()
    first, space, rest = text.partition(" ")
    return PorterStemmer().stem(rest if space and first in _DETERMINERS else text)


def _participants(*names: str) -> Field:
    return tuple((name, frozenset(aliases(name))) for name in sorted(names))


def _locations(*places: str) -> Field:
    return tuple((place, frozenset([_normalise(place)])) for place in sorted(set(places)))


def summarise(paragraph: Paragraph) -> tuple[Answers, ...]:
    """What a paragraph's rows answer to each of the four questions."""
    inputs, outputs, moves = [], [], []
    for name, rows in paragraph.items():
        actions, who = [row.action for row in rows], _participants(name)
        if _has(actions, "DESTROY", not_after={"CREATE"}, not_before={"CREATE", "MOVE"}):
            inputs.append(_Answer(0, (who,)))
        if _has(actions, "CREATE", not_after={"DESTROY", "MOVE"}, not_before={"DESTROY"}):
            outputs.append(_Answer(0, (who,)))
        states = states_of(rows)
        for step, action in enumerate(actions, start=1):
            before, after = states[step - 1 : step + 1]
            if action == "MOVE" or (before != after and ABSENT not in (before, after)):
                moves.append(_Answer(step, (who, _locations(before), _locations(after))))
    return tuple(map(tuple, (inputs, outputs, _conversions(paragraph), moves)))


def _has(actions: list[str | None], wanted: str, not_after: set[str], not_before: set[str]) -> bool:
    return any(
        action == wanted and not_after.isdisjoint(actions[:at]) and not_before.isdisjoint(actions[at + 1 :])
        for at, action in enumerate(actions)
    )


def _conversions(paragraph: Paragraph) -> list[_Answer]:
    grid = {name: states_of(rows) for name, rows in paragraph.items()}
    last = max(map(len, paragraph.values()))

    def changes(step: int) -> tuple[dict[str, str], dict[str, str]]:
        """What disappears and what appears, each with its place."""
        pairs = {name: states[step - 1 : step + 1] for name, states in grid.items()}
        return (
            {name: before for name, (before, after) in pairs.items() if before != ABSENT == after},
            {name: after for name, (before, after) in pairs.items() if before == ABSENT != after},
        )

    conversions = []
    for step in range(1, last + 1):
        destroyed, created = changes(step)
        places = [*destroyed.values(), *created.values()]
        if bool(destroyed) != bool(created) and step < last - 1:
            next_destroyed, next_created = changes(step + 1)
            if destroyed and not next_destroyed:
                places += next_created.values()
                created = {name: place for name, place in next_created.items() if name not in destroyed}
            elif created and not next_created:
                places += next_destroyed.values()
                destroyed = {name: place for name, place in next_destroyed.items() if name not in created}
        if destroyed and created:
            fields = (_participants(*destroyed), _participants(*created), _locations(*places))
            conversions.append(_Answer(step, fields))
    return conversions


def _overlap(one: Field, other: Field) -> float:
    shared = sum(not a.isdisjoint(b) for _, a in one for _, b in other)
    union = len(one) + len(other) - shared
    return 1.0 if one == other or union == 0 else shared / union


def _similarity(one: _Answer, other: _Answer) -> float:
    if one.step != other.step:
        return 0.0
    return reduce(add, map(_overlap, one.fields, other.fields)) / len(one.fields)


def precision_and_recall(answers: Answers, predictions: Answers) -> tuple[float, float]:
    if not (answers and predictions):
        return float(not predictions), float(not answers)
    scores = [[_similarity(answer, prediction) for answer in answers] for prediction in predictions]
    precision = reduce(add, map(max, scores)) / len(predictions)
    if len(answers) == len(predictions):
        return precision, precision
    return precision, reduce(add, map(max, zip(*scores, strict=True))) / len(answers)
