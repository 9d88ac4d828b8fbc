"""`clmsm retrain best`: the grid that RoBERTa-large and three seeds of the default's network agree on."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from clmsm_lib.app.retraining.adapters import Schedule, adapted, adapters_on
from clmsm_lib.app.retraining.shared import base_model, predictions, summary_of
from clmsm_lib.app.settings import SHIPPED_BASE, best_settings
from clmsm_lib.config import Rates
from clmsm_lib.data.propara import by_participant, rows_of
from clmsm_lib.metrics.propara import Answers, precision_and_recall, summarise
from clmsm_lib.pipeline.cache import NamedModel
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages.tracking import propara
from clmsm_lib.pipeline.systems import System
from clmsm_lib.procedure import BatchTracker, Grid, Procedure, Query, Track
from clmsm_lib.progress import bar
from clmsm_lib.tracking.decoding import GridScores, Stay, drawn_paths, places_of, states_in
from clmsm_lib.tracking.stored import load_one_pass

_LARGE_BASE, _LARGE_FROZEN_LAYERS = "FacebookAI/roberta-large", 9
_LARGE_SCHEDULE = Schedule(Rates(learning_rate=3e-4, head_learning_rate=7e-4, warmup=0.06))
_SMALL_MEMBERS = 3
_DRAWS = 96  # grids from each member
_CANDIDATES = 10  # for each entity: its commonest drawn tracks, and as many with their likeliest places
Tracks = tuple[Track, ...]


def make(run: Run, _: Path) -> dict[str, Any]:
    """No two seeds' ensembles share a member. A `best.base` that is set serves the large member too."""
    data, base = propara(run.source("propara")), base_model(run)
    small = adapters_on(base)
    large = adapters_on(NamedModel(_LARGE_BASE) if base.name == SHIPPED_BASE else base, _LARGE_FROZEN_LAYERS)
    schedule, stages = Schedule(labelled_passes=best_settings(run.settings).default.labelled_passes), {}
    for seed in run.settings.seeds:
        members = [adapted(run, small, schedule, seed * _SMALL_MEMBERS + at) for at in range(_SMALL_MEMBERS)]
        stages[seed] = predictions(data, "best", _load, *members, adapted(run, large, _LARGE_SCHEDULE, seed))
    encoder = f"{Path(large.base).name} and {_SMALL_MEMBERS} × {Path(small.base).name}, adapters"
    system = System(run, "best", data, stages, encoder, f"large: {_LARGE_SCHEDULE}; the others: {schedule}")
    return summary_of([system.result(split) for split in data.splits])


def _load(*folders: Path) -> BatchTracker:
    models = [load_one_pass(folder) for folder in folders]

    def track_all(queries: Sequence[Query]) -> list[Grid]:
        scores = [model.scores(queries) for model in models]
        return [
            consensus([next(own) for own in scores], procedure, entities, _DRAWS)
            for procedure, entities in bar(queries, "Consensus")
        ]

    return track_all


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
            drawn = (track(name, stays, own + rng.gumbel(size=own.shape)) for name, (stays, own) in located)
            yield tuple(drawn), likeliest
