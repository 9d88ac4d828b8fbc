"""From scores to states that are consistent: nothing moves before it exists."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from clmsm_lib.config import Section
from clmsm_lib.procedure import ABSENT, Grid, Procedure, Track, kind_of_change

NOT_YET, GONE, STAYS, MOVES, CREATED, DESTROYED = TAGS = range(6)
"""What happens to an entity in a step."""
_PRESENT_BEFORE, _PRESENT_AFTER = (STAYS, MOVES, DESTROYED), (STAYS, MOVES, CREATED)
_NEXT = {NOT_YET: (NOT_YET, CREATED), GONE: (GONE, CREATED), DESTROYED: (GONE, CREATED)}
MAY_FOLLOW = np.array([[after in _NEXT.get(before, _PRESENT_BEFORE) for after in TAGS] for before in TAGS])
MAY_START = np.array([tag != GONE for tag in TAGS])
_CERTAIN = 1 - 1e-6


class Stay(NamedTuple):
    """The states, `first` to `last`, in which an entity is in one place."""

    first: int
    last: int


def tags_of(states: Sequence[str]) -> list[int]:
    tags, existed = [], False
    for before, after in pairwise(states):
        existed |= before != ABSENT
        unchanged = STAYS if after != ABSENT else GONE if existed else NOT_YET
        changes = {"create": CREATED, "move": MOVES, "destroy": DESTROYED, None: unchanged}
        tags.append(changes[kind_of_change(before, after)])
    return tags


def stays_of(tags: Sequence[int]) -> list[Stay]:
    stays = [Stay(0, 0)] if tags[0] in _PRESENT_BEFORE else []
    for step, tag in enumerate(tags, start=1):
        if tag == STAYS:
            stays[-1] = Stay(stays[-1].first, step)
        elif tag in _PRESENT_AFTER:
            stays.append(Stay(step, step))
    return stays


def states_in(stays: Sequence[Stay], places: Sequence[str], steps: int) -> tuple[str, ...]:
    states = [ABSENT] * (steps + 1)
    for (first, last), place in zip(stays, places, strict=True):
        states[first : last + 1] = [place] * (last + 1 - first)
    return tuple(states)


def stay_table(tags: Sequence[Sequence[int]]) -> np.ndarray:
    """[Q, 5]: each stay's entity, the steps of its arrival and departure, and their tags (6 for none)."""
    rows = []
    for entity, own in enumerate(tags):
        edged = [len(TAGS), *own, len(TAGS)]
        rows += [(entity, first, last + 1, edged[first], edged[last + 1]) for first, last in stays_of(own)]
    return np.array(rows, dtype=np.int64).reshape(-1, 5)


def _futures(scores: np.ndarray, transitions: np.ndarray) -> np.ndarray:
    """[N, K]: the log of the total weight of all that can follow each tag in each step."""
    futures = np.zeros(scores.shape)
    for step in reversed(range(1, len(scores))):
        futures[step - 1] = np.logaddexp.reduce(transitions + scores[step] + futures[step], axis=1)
    return futures


def marginals(scores: np.ndarray, transitions: np.ndarray) -> np.ndarray:
    """Each tag's probability in each step [N, K], over all paths, by the forward-backward algorithm."""
    pasts = _futures(scores[::-1], transitions.T)[::-1]
    totals = pasts + scores + _futures(scores, transitions)
    return np.exp(totals - np.logaddexp.reduce(totals[0]))


def drawn_paths(
    scores: np.ndarray, transitions: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """[count, N]: paths through `scores` [N, K], each as often as its weight says."""
    paths: list[np.ndarray] = []
    for row in scores + _futures(scores, transitions):
        odds = row + transitions[paths[-1]] if paths else row
        paths.append((odds + rng.gumbel(size=(count, len(row)))).argmax(axis=1))
    return np.stack(paths, axis=1)


def viterbi(scores: np.ndarray, transitions: np.ndarray) -> list[int]:
    """The best path through `scores` [N, K]. `transitions` is [K, K] or [N − 1, K, K]; −inf forbids."""
    transitions = np.broadcast_to(transitions, (len(scores) - 1, scores.shape[1], scores.shape[1]))
    best, pointers = scores[0], []
    for row, step in zip(scores[1:], transitions, strict=True):
        reached = best[:, None] + step
        pointers.append(reached.argmax(axis=0))
        best = reached.max(axis=0) + row
    path = [int(best.argmax())]
    for pointer in reversed(pointers):
        path.append(int(pointer[path[-1]]))
    return path[::-1]


def lifetime(absent: np.ndarray, present: np.ndarray) -> list[bool]:
    """Where an entity exists, from each state's two scores: one creation and one destruction at most."""
    never = -np.inf
    transitions = np.array([[0, 0, never], [never, 0, 0], [never, never, 0]])
    return [phase == 1 for phase in viterbi(np.stack([absent, present, absent], axis=1), transitions)]


def places_of(stays: Sequence[Stay], scores: np.ndarray) -> list[int]:
    """The best place for each stay, from `scores` [stays, places], such that every move changes the place."""
    if not stays:
        return []
    likely = np.unique(np.argsort(-scores, axis=1, kind="stable")[:, :3])  # enough to avoid both neighbours
    differ = np.where(np.eye(len(likely), dtype=bool), -np.inf, 0.0)
    rules = [
        differ if one.last + 1 == other.first else np.zeros_like(differ) for one, other in pairwise(stays)
    ]
    return likely[viterbi(scores[:, likely], np.reshape(rules, (-1, *differ.shape)))].tolist()


@dataclass(frozen=True)
class GridScores:
    """Log-scores for E entities in N steps. `where` turns a `stay_table` into log-probabilities [Q, P]."""

    tags: np.ndarray  # [E, N, 6]
    transitions: np.ndarray  # [6, 6]
    places: list[str]  # [P]; place 0 is "unknown"
    where: Callable[[np.ndarray], np.ndarray]

    def located(self, tags: Sequence[Sequence[int]]) -> list[tuple[list[Stay], np.ndarray]]:
        """For each entity's tags: its stays, and their places' log-probabilities."""
        stays = [stays_of(own) for own in tags]
        scores = np.split(self.where(stay_table(tags)), np.cumsum([len(own) for own in stays])[:-1])
        return list(zip(stays, scores, strict=True))


class Decoding(Section):
    """How a one-pass tracker's scores become a grid. The first two are added to log-scores."""

    move_bonus: float = 0
    unknown_penalty: float = 0
    slope: float = 1
    """With `intercept`, turns the log-odds of an event into those of its confidence."""
    intercept: float = 0


def decode(scored: GridScores, procedure: Procedure, entities: Sequence[str], settings: Decoding) -> Grid:
    """The best legal tags, and then the best places for the stays between them."""
    bonus = settings.move_bonus * np.eye(len(TAGS))[MOVES]
    tags = [viterbi(own + bonus, scored.transitions) for own in scored.tags]
    located, tracks = scored.located(tags), []
    for name, scores, path, (own, rows) in zip(entities, scored.tags, tags, located, strict=True):
        penalised = rows.astype(float)
        penalised[:, 0] -= settings.unknown_penalty
        places = places_of(own, penalised)
        states = states_in(own, [scored.places[place] for place in places], len(path))
        chances = np.append(1, marginals(scores, scored.transitions)[range(len(path)), path])
        chances[[stay.first for stay in own]] *= np.exp(rows[range(len(own)), places])
        calibrated = _calibrated(chances[1:].clip(1 - _CERTAIN, _CERTAIN), settings)
        tracks.append(Track(name, states, tuple(calibrated.tolist())))
    return Grid(procedure, tuple(tracks))


def _calibrated(chances: np.ndarray, settings: Decoding) -> np.ndarray:
    odds = (chances / (1 - chances)) ** settings.slope * np.exp(settings.intercept)
    return odds / (1 + odds)
