"""Scores that count right answers: locations, ARA, SQuAD, and a tracker cell by cell.

Most give a unit's points won and points at stake, which a `Measurement` pools.
"""

import re
import string
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Literal

import numpy as np

from clmsm_lib.data.ara import NONE, ActionGraph, RecipePair
from clmsm_lib.procedure import ABSENT, UNKNOWN, UNLABELLED, Grid

DISTANCES = ("0", "1", "2", "3 or more", "not yet mentioned")
FAR = "2 or more"
_ARTICLES = ("a", "an", "the")
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)

Question = tuple[str, int, str]
"""An entity, a step, and the gold location after it."""
Points = dict[str, tuple[int, int]]
"""One paragraph's points won and points at stake, under each name."""
RowKind = Literal["no counterpart", "same verb, once", "same verb, repeated", "another verb"]


@cache
def stem(word: str) -> str:
    """The Porter2 stem of a word, lower-cased."""
    from nltk.stem.snowball import EnglishStemmer  # which takes seconds to load

    return EnglishStemmer().stem(word)


def location_matches(predicted: str, gold: str) -> bool:
    """Whether the prediction's stems are a contiguous run of the gold's."""
    if predicted in (ABSENT, UNKNOWN, ""):
        return False
    run, words = ([stem(word) for word in text.replace('"', "").split()] for text in (predicted, gold))
    inside = any(words[start : start + len(run)] == run for start in range(len(words)))
    return predicted == gold or (bool(run) and inside)


def questions_of(gold: Grid) -> list[Question]:
    """One for each labelled cell of a sparse grid."""
    cells = ((track.name, step, state) for track in gold.tracks for step, state in enumerate(track.states))
    return [cell for cell in cells if cell[2] != UNLABELLED]


def location_accuracy(questions: Iterable[Question], predicted: Grid) -> tuple[int, int]:
    """NPN-Cooking's accuracy, for one recipe."""
    states = {track.name: track.states for track in predicted.tracks}
    right = [location_matches(states[entity][step], gold) for entity, step, gold in questions]
    return sum(right), len(right)


def location_change_f1(gold: Grid, predicted: Grid) -> tuple[int, int]:
    """Twice the changes in common, and the changes on both sides: pooled, their ratio is NPN-Cooking's F1."""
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


def _cells(gold: Grid, predicted: Grid) -> Iterator[tuple[int, str, str]]:
    for wanted, found in zip(gold.tracks, predicted.tracks, strict=True):
        yield from zip(range(len(wanted.states)), wanted.states, found.states, strict=True)


def _status(state: str) -> str:
    return {ABSENT: "absent", UNKNOWN: "unknown"}.get(state, "known")


@cache
def _stems(text: str) -> tuple[str, ...]:
    return tuple(stem(word) for word in re.findall(r"\w+", text.lower()) if word not in _ARTICLES)


def _totals(outcomes: dict[str, list[bool]]) -> Points:
    return {name: (sum(right), len(right)) for name, right in outcomes.items()}


def status_and_span(gold: Grid, predicted: Grid) -> Points:
    """How often each gold status is predicted, and how often a known location shares a word, or all words.

    This is the breakdown of the paper's section 4.5.4.
    """
    outcomes: dict[str, list[bool]] = {
        name: [] for name in ("absent", "unknown", "known", "partial", "exact")
    }
    for _, wanted, found in _cells(gold, predicted):
        outcomes[_status(wanted)].append(_status(found) == _status(wanted))
        if _status(wanted) == "known":
            outcomes["partial"].append(not set(_stems(found)).isdisjoint(_stems(wanted)))
            outcomes["exact"].append(_stems(found) == _stems(wanted))
    return _totals(outcomes)


def steps_since_mention(location: str, steps: Sequence[str]) -> int | None:
    """0 if the last of `steps` names the location, 1 if the one before does, and so on."""
    name = " ".join(_stems(location))
    named = (f" {name} " in f" {' '.join(_stems(step))} " for step in reversed(steps))
    return next((distance for distance, found in enumerate(named) if found), None)


def by_distance(gold: Grid, predicted: Grid) -> Points:
    """Accuracy on the known locations after each step, by the steps since the text last named them."""
    outcomes: dict[str, list[bool]] = {name: [] for name in (*DISTANCES, FAR)}
    for state, wanted, found in _cells(gold, predicted):
        if state and _status(wanted) == "known":
            distance = steps_since_mention(wanted, gold.procedure.steps[:state])
            right = location_matches(found, wanted)
            outcomes[DISTANCES[-1 if distance is None else min(distance, 3)]].append(right)
            if distance and distance >= 2:
                outcomes[FAR].append(right)
    return _totals(outcomes)


def alignment_tally(gold: Sequence[RecipePair], predicted: Sequence[RecipePair]) -> np.ndarray:
    """[pairs, 2]: how many of a pair's labelled source actions get exactly their counterpart, of how many."""
    return np.array(
        [
            (sum(ours.links[action] == answer for action, answer in pair.links.items()), len(pair.links))
            for pair, ours in zip(gold, predicted, strict=True)
        ]
    )


def row_kinds(pair: RecipePair) -> dict[int, RowKind]:
    """For each labelled action, whether its verb alone names its counterpart."""
    ours, theirs = _verbs(pair.source), _verbs(pair.target)

    def kind(verb: str, answer: int) -> RowKind:
        if answer == NONE:
            return "no counterpart"
        if theirs[answer] != verb:
            return "another verb"
        return "same verb, once" if list(theirs.values()).count(verb) == 1 else "same verb, repeated"

    return {action: kind(ours[action], answer) for action, answer in pair.links.items()}


def _verbs(graph: ActionGraph) -> dict[int, str]:
    return {action.id: stem(graph.words[action.start]) for action in graph.actions}


def _words(answer: str) -> list[str]:
    return [word for word in answer.lower().translate(_NO_PUNCTUATION).split() if word not in _ARTICLES]


def exact_match_and_f1(predicted: str, answers: Sequence[str]) -> tuple[float, float]:
    """SQuAD 2.0's scores, each against the answer that suits it best. An empty answer says there is none."""
    words = _words(predicted)
    golds = [gold for gold in map(_words, answers) if gold] or [[]]
    return float(words in golds), max(_f1(words, gold) for gold in golds)


def _f1(words: list[str], gold: list[str]) -> float:
    if not (words and gold):
        return float(words == gold)
    return 2 * (Counter(words) & Counter(gold)).total() / (len(words) + len(gold))
