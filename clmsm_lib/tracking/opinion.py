"""What a model makes of a procedure, and the one decoder that turns opinions into a consistent grid."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from clmsm_lib.config.tracking import Decoding
from clmsm_lib.procedure import Grid, Procedure, Track
from clmsm_lib.tracking.decoding import (
    MOVES,
    TAGS,
    Stay,
    marginals,
    places_of,
    states_in,
    stay_table,
    stays_of,
    viterbi,
)

_CERTAIN = 1 - 1e-6


@dataclass(frozen=True)
class Opinion:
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


def decode(opinion: Opinion, procedure: Procedure, entities: Sequence[str], settings: Decoding) -> Grid:
    """The best legal tags, and then the best places for the stays between them."""
    bonus = settings.move_bonus * np.eye(len(TAGS))[MOVES]
    tags = [viterbi(own + bonus, opinion.transitions) for own in opinion.tags]
    tracks = []
    for name, scores, path, (own, rows) in zip(
        entities, opinion.tags, tags, opinion.located(tags), strict=True
    ):
        places = places_of(own, rows - settings.unknown_penalty * (np.arange(len(opinion.places)) == 0))
        states = states_in(own, [opinion.places[place] for place in places], len(path))
        chances = np.append(1, marginals(scores, opinion.transitions)[range(len(path)), path])
        chances[[stay.first for stay in own]] *= np.exp(rows[range(len(own)), places])
        calibrated = _calibrated(chances[1:].clip(1 - _CERTAIN, _CERTAIN), settings)
        tracks.append(Track(name, states, tuple(calibrated.tolist())))
    return Grid(procedure, tuple(tracks))


def _calibrated(chances: np.ndarray, settings: Decoding) -> np.ndarray:
    odds = (chances / (1 - chances)) ** settings.slope * np.exp(settings.intercept)
    return odds / (1 + odds)
