"""Trackers that understand nothing, to show what a score is worth. Each is fitted to training grids."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from clmsm_lib.procedure import ABSENT, UNKNOWN, UNLABELLED, Grid, Procedure, Track, Tracker
from clmsm_lib.tracking.text import keys_of


def _places(grids: Iterable[Grid]) -> list[str]:
    """The training locations' last words ("bowl" for "large bowl"), commonest first."""
    states = (state for grid in grids for track in grid.tracks for state in track.states)
    heads = Counter(
        state.split()[-1] for state in states if state.strip() not in (ABSENT, UNKNOWN, UNLABELLED)
    )
    return [place for place, _ in heads.most_common()] or [UNKNOWN]


def no_change(train: Iterable[Grid]) -> Tracker:
    """No prediction, as the scorers need it written: an unknown place throughout, and so no event."""
    return _always_in(UNKNOWN)


def most_common_location(train: Iterable[Grid]) -> Tracker:
    return _always_in(_places(train)[0])


def last_mentioned_location(train: Iterable[Grid]) -> Tracker:
    """Everything is in the training location that the text named last, and before that in the commonest."""
    return _last_of(_places(train))


def last_named_vessel(train: Iterable[Grid]) -> Tracker:
    """The same, where labels are noisy: a vessel's word must end a location in two training procedures."""
    procedures = Counter(
        word
        for grid in train
        for word in dict.fromkeys(
            last
            for track in grid.tracks
            for state in track.states
            for last in re.findall(r"\b[a-z]{3,}\b", state.lower())[-1:]
        )
    )
    return _last_of([word for word, count in procedures.most_common() if count > 1] or [UNKNOWN])


def _last_of(places: Sequence[str]) -> Tracker:
    known = {keys_of(place)[-1]: place for place in reversed(places)}

    def track(procedure: Procedure, entities: Sequence[str]) -> Grid:
        states = [places[0]]
        for step in procedure.steps:
            states.append(next((known[key] for key in reversed(keys_of(step)) if key in known), states[-1]))
        return _everything_in(procedure, entities, states)

    return track


def _always_in(place: str) -> Tracker:
    return lambda procedure, names: _everything_in(procedure, names, [place] * (len(procedure.steps) + 1))


def _everything_in(procedure: Procedure, entities: Sequence[str], states: Sequence[str]) -> Grid:
    return Grid(procedure, tuple(Track(name, tuple(states)) for name in entities))
