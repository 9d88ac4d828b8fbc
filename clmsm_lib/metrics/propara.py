"""ProPara's two official scores, for one prediction or over seeds.

The document-level score asks for inputs, outputs, conversions and moves. The sentence-level score asks
whether (Cat-1), when (Cat-2) and where (Cat-3) things change. The official scorer's oddities are kept, so
that scores compare with published ones; `docs/scoring.md` lists them.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial, reduce
from operator import add
from typing import NamedTuple

import numpy as np

from clmsm_lib.data.propara import Label, Row, Split, by_participant, states_of
from clmsm_lib.errors import InputError
from clmsm_lib.metrics.accuracy import location_matches, stem
from clmsm_lib.metrics.intervals import Measurement
from clmsm_lib.procedure import ABSENT, UNKNOWN, aliases

QUESTIONS = ("inputs", "outputs", "conversions", "moves")
_DETERMINERS = ("a", "an", "the", "your", "his", "their", "my", "another", "other", "this", "that")
_CATEGORIES = {"cat1": (1, 4, 7), "cat2": (2, 5, 8), "cat3": (3, 6, 9, 10)}
_MICRO_WEIGHTS = (750, 601, 823)
_RENAMED = {
    "alternating current": "alternate current",
    "fixed nitrogen": "nitrogen",
    "living things": "live thing",
    "red giant star": "star",
    "refrigerent liquid": "liquid",
    "remains of living things": "remains of live thing",
    "retina's rods and cones": "retina 's rod and cone",
}

Field = tuple[tuple[str, frozenset[str]], ...]
"""Strings, sorted, each with the group of terms that it stands for."""
Paragraph = Mapping[str, Sequence[Row]]
Block = list[tuple[str, Label]]
"""One worker's events, each under the name of its participant."""


class _Answer(NamedTuple):
    step: int
    fields: tuple[Field, ...]


Answers = tuple[_Answer, ...]


def document_tally(answers: Iterable[Row], predictions: Iterable[Row]) -> np.ndarray:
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


def document_score(table: np.ndarray) -> dict[str, float]:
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


def sentence_tally(split: Split, predictions: Iterable[Row]) -> np.ndarray:
    """Points won and points at stake for each question in each paragraph, by id: [paragraphs, 10, 2]."""
    rows: dict[str, list[Row]] = {}
    for row in predictions:
        rows.setdefault(row.paragraph, []).append(row)
    if extra := [paragraph for paragraph in rows if paragraph not in split.labels]:
        raise InputError(f"The answers have no paragraph {extra[0]!r}. Remove it, or check the split.")
    grids = sorted(split.grids, key=lambda grid: (len(grid.procedure.id), grid.procedure.id))
    table = np.zeros((len(grids), 10, 2))
    for counts, grid in zip(table, grids, strict=True):
        paragraph = grid.procedure.id
        official = split.names is not None
        names = split.names[paragraph] if split.names else [a for e in grid.entities for a in aliases(e)]
        blocks = [_named(block, names, official) for block in split.labels[paragraph]]
        predicted = by_participant(_renamed(rows.get(paragraph, []), names)).get(paragraph, {})
        asked = {name: predicted.get(name, []) for block in blocks for name, _ in block}
        for name, own in asked.items():
            # ProLocal's released file omits a last sentence in which no label falls, and is scored.
            needed = max(label.step for block in blocks for who, label in block if who == name)
            steps = [row.step for row in own]
            if steps != list(range(1, max(needed, min(len(own), len(grid.procedure.steps))) + 1)):
                raise InputError(
                    f"Paragraph {paragraph} needs a prediction for {name!r} in each of its "
                    f"{len(grid.procedure.steps)} sentences. Add them, or check the split."
                )
        for block in blocks:
            for question, won, at_stake in _points(block, asked):
                counts[question - 1] += won, at_stake
    return table


def sentence_score(table: np.ndarray) -> dict[str, float]:
    """The three categories and their two means, in percent."""
    shares = [won / at_stake if at_stake else 0.0 for won, at_stake in table.sum(axis=0).tolist()]
    scores = {name: sum(shares[q - 1] for q in asked) / len(asked) for name, asked in _CATEGORIES.items()}
    categories = list(scores.values())
    scores["macro"] = sum(categories) / len(categories)
    scores["micro"] = float(np.dot(categories, _MICRO_WEIGHTS)) / sum(_MICRO_WEIGHTS)
    return {name: round(100 * value, 2) for name, value in scores.items()}


@cache
def _stems(name: str) -> tuple[str, ...]:
    return tuple(map(stem, re.sub(r"(,|'s\b)", r" \1 ", name.lower()).split()))


def _named(block: Sequence[Label], names: Sequence[str], official: bool) -> Block:
    match = _official_names if official else _names_by_stem
    return [(name, label) for label in block for name in match(label.participants, names)]


def _names_by_stem(participants: Sequence[str], names: Sequence[str]) -> list[str]:
    return [name for alias in participants for name in dict.fromkeys(names) if _stems(name) == _stems(alias)]


def _official_names(participants: Sequence[str], names: Sequence[str]) -> list[str]:
    found, matched_by_distance = [], False
    for alias in map(str.lower, participants):
        if alias in names:
            found.append(alias)
        elif near := [name for name in names if _is_near(alias, name)]:
            found += near
            matched_by_distance = True
        elif not matched_by_distance and alias in _RENAMED:
            found.append(_RENAMED[alias])
    return found


@cache
def _is_near(one: str, other: str) -> bool:
    from nltk import edit_distance

    return abs(len(one) - len(other)) <= 2 and edit_distance(one, other) <= 2


def _renamed(rows: Iterable[Row], names: Sequence[str]) -> Iterator[Row]:
    """Rows under the labels' names. The sentence format uses those already."""
    by_stems: dict[tuple[str, ...], list[str]] = {}
    for name in names:
        by_stems.setdefault(_stems(name), []).append(name)
    for row in rows:
        if row.action is None and row.participant in names:
            yield row
        else:
            for alias in aliases(row.participant):
                yield from (replace(row, participant=name) for name in by_stems.get(_stems(alias), []))


def _predicted_steps(rows: Sequence[Row]) -> dict[str, list[int]]:
    created = [row.step for row in rows if row.after != ABSENT][:1]
    destroyed = [row.step for row in rows if row.before != ABSENT][-1:]
    return {
        "create": created if rows[0].before == ABSENT else [],
        "destroy": destroyed if rows[-1].after == ABSENT else [],
        "move": [r.step for r in rows if r.before != r.after and ABSENT not in (r.before, r.after)],
    }


def _points(block: Block, predicted: Mapping[str, Sequence[Row]]) -> Iterator[tuple[int, int, int]]:
    """The number of each question that a block asks, with the points won and at stake."""
    for name, rows in predicted.items():
        steps = _predicted_steps(rows)
        labels = [label for participant, label in block if participant == name]
        for question, kind in ((1, "create"), (4, "destroy"), (7, "move")):
            yield question, any(label.kind == kind for label in labels) == bool(steps[kind]), 1
        if moves := {label.step for label in labels if label.kind == "move"}:
            # Summed over all blocks, this ratio is the pooled F1.
            yield 8, 2 * len(moves.intersection(steps["move"])), len(moves) + len(steps["move"])
        for label in labels:
            row = rows[label.step - 1]
            start, end = (row.before, label.before), (row.after, label.after)
            places = {"create": {3: end}, "destroy": {6: start}, "move": {9: start, 10: end}}
            for question, (place, gold) in places.get(label.kind, {}).items():
                if gold not in (UNKNOWN, "unk"):
                    yield question, location_matches(place, gold), 1
            if label.kind in ("create", "destroy"):
                yield 2 if label.kind == "create" else 5, steps[label.kind] == [label.step], 1


def measure(split: Split, seeds: Sequence[Sequence[Row]]) -> dict[str, Measurement]:
    """Every score (`f1`, `cat1`, `macro` and so on), ready for intervals and paired tests over paragraphs.

    The sentence format has no actions, so it gets no document-level score.
    """
    tables = {}
    if all(row.action for rows in seeds for row in rows):
        tables[document_score] = [document_tally(split.answers, rows) for rows in seeds]
    tables[sentence_score] = [sentence_tally(split, rows) for rows in seeds]
    return {
        name: Measurement(own, partial(_one_score, score, name))
        for score, own in tables.items()
        for name in score(own[0])
    }


def _one_score(score: Callable[[np.ndarray], dict[str, float]], name: str, table: np.ndarray) -> float:
    return score(table)[name]
