"""The best system's decoder, which takes the grid that several networks agree on."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import starmap

import numpy as np

from clmsm_lib.data.propara import by_participant, rows_of
from clmsm_lib.metrics.propara import Answers, precision_and_recall, summarise
from clmsm_lib.procedure import Grid, Procedure, Track
from clmsm_lib.tracking.decoding import GridScores, Stay, drawn_paths, places_of, states_in

_CANDIDATES = 10  # for each entity: its commonest drawn tracks, and as many with their likeliest places
Tracks = tuple[Track, ...]


def consensus(
    members: Sequence[GridScores], procedure: Procedure, entities: Sequence[str], draws: int
) -> Grid:
    """The grid that agrees best with what several networks think possible (minimum Bayes risk decoding).

    The likeliest grid lacks the highest expected score, since a nearly right answer earns part of the
    credit. So `draws` grids from each member stand in for the unknown gold one, and one entity's track is
    changed at a time, while that gains.
    """
    rng = np.random.default_rng(0)
    pairs = [pair for scored in members for pair in _draw(scored, entities, draws, rng)]
    drawn, likeliest = zip(*pairs, strict=True)
    candidates = [_commonest(likeliest, who) + _commonest(drawn, who) for who in range(len(entities))]

    def answers(tracks: Tracks) -> tuple[Answers, ...]:
        return summarise(by_participant(rows_of([Grid(procedure, tracks)]))[procedure.id])

    references = [Counter(own) for own in zip(*map(answers, drawn), strict=True)]

    @cache
    def credit(question: int, given: Answers) -> float:
        return sum(
            count * sum(precision_and_recall(each, given)) for each, count in references[question].items()
        )

    @cache
    def agreement(tracks: Tracks) -> float:
        return sum(credit(question, given) for question, given in enumerate(answers(tracks)))

    best, previous = tuple(own[0] for own in candidates), None
    while best != previous:
        previous = best
        for who, own in enumerate(candidates):
            best = max([best, *((*best[:who], track, *best[who + 1 :]) for track in own)], key=agreement)
    return Grid(procedure, best)


def _commonest(grids: Sequence[Tracks], who: int) -> list[Track]:
    return [track for track, _ in Counter(tracks[who] for tracks in grids).most_common(_CANDIDATES)]


def _draw(
    scored: GridScores, entities: Sequence[str], draws: int, rng: np.random.Generator
) -> Iterator[tuple[Tracks, Tracks]]:
    """Each drawn grid, and the same events with their likeliest places."""

    def track(name: str, stays: list[Stay], scores: np.ndarray) -> Track:
        places = [scored.places[place] for place in places_of(stays, scores)]
        return Track(name, states_in(stays, places, scored.tags.shape[1]))

    paths = np.stack([drawn_paths(own, scored.transitions, draws, rng) for own in scored.tags], axis=1)
    for tags, count in zip(*np.unique(paths, axis=0, return_counts=True), strict=True):
        located = list(zip(entities, scored.located(tags.tolist()), strict=True))
        likeliest = tuple(track(name, stays, scores) for name, (stays, scores) in located)
        for _ in range(count):
            noisy = (
                (name, stays, scores + rng.gumbel(size=scores.shape)) for name, (stays, scores) in located
            )
            yield tuple(starmap(track, noisy)), likeliest
