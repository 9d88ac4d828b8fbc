from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, log_softmax, softmax

from clmsm_lib import Grid, Procedure, Track
from clmsm_lib.app.retraining.ensemble import consensus
from clmsm_lib.app.tracking.trackers import by_sentence
from clmsm_lib.metrics.calibration import fit_calibration
from clmsm_lib.tracking import decoding as d
from clmsm_lib.tracking.decoding import Decoding, GridScores, decode

STEP = Procedure(("Water runs into the pots.",))
LEGAL = np.where(d.MAY_FOLLOW, 0, -1e4)


def scored(moves, in_pot):
    """One entity that starts in an unknown place, and moves with this chance."""
    tags = np.full((1, 1, 6), -1e4)
    tags[..., [d.STAYS, d.MOVES]] = np.log([1 - moves, moves])
    rows = np.log([[0.98, 0.01, 0.01], [1e-9, in_pot, 1 - in_pot]])
    return GridScores(tags, LEGAL, ["?", "pots", "water"], lambda stays: rows[stays[:, 1]])


def decoded(one, **settings):
    return decode(one, STEP, ["water"], Decoding(**settings)).tracks[0]


def test_a_confidence_is_the_chance_of_the_event_and_of_its_place():
    (event,) = decoded(scored(0.8, 0.75)).events
    assert (event.after, event.confidence) == ("pots", pytest.approx(0.6))
    (event,) = decoded(scored(0.8, 0.75), slope=2, intercept=-1).events
    assert event.confidence == pytest.approx(expit(2 * np.log(1.5) - 1))


def test_a_bonus_changes_the_choice_and_not_the_confidence():
    assert decoded(scored(0.4, 0.75)).states == ("?", "?")
    assert decoded(scored(0.4, 0.75), move_bonus=0.5).events[0].confidence == pytest.approx(0.3)


def test_paths_are_drawn_as_often_as_their_weights_say():
    rng = np.random.default_rng(0)
    scores, transitions = rng.normal(size=(3, 6)), LEGAL + rng.normal(size=(6, 6))
    paths = np.array(list(product(d.TAGS, repeat=3)))
    weights = softmax(scores[range(3), paths].sum(1) + transitions[paths[:, :-1], paths[:, 1:]].sum(1))
    drawn = d.drawn_paths(scores, transitions, 50_000, rng)
    shares = np.bincount(drawn @ [36, 6, 1], minlength=len(paths)) / len(drawn)
    assert shares == pytest.approx(weights, abs=0.006) and not shares[weights == 0].any()


def test_the_consensus_takes_a_likely_move_whose_every_place_is_less_likely_than_no_move():
    assert consensus([scored(0.62, 0.58)], STEP, ["water"], 800).tracks[0].states == ("?", "pots")
    assert consensus([scored(0.3, 0.99)], STEP, ["water"], 800).tracks[0].states == ("?", "?")


def test_a_sure_member_outweighs_two_doubtful_ones():
    doubtful, sure = scored(0.9, 0.45), scored(0.9, 0.99)
    assert consensus([doubtful], STEP, ["water"], 800).tracks[0].states == ("?", "water")
    assert consensus([doubtful, sure, doubtful], STEP, ["water"], 800).tracks[0].states == ("?", "pots")


def test_a_penalty_turns_an_unknown_place_into_a_guess():
    assert decoded(scored(0.1, 0.6), unknown_penalty=5).states == ("pots", "pots")


@given(st.integers(0, 9999), st.integers(1, 8))
def test_any_scores_give_the_events_of_their_best_legal_tags(seed, steps):
    rng = np.random.default_rng(seed)
    tags = 3 * rng.normal(size=(2, steps, 6))
    tags[:, 0, d.GONE] = -1e4
    one = GridScores(
        tags, LEGAL, [*"?ab"], lambda stays: log_softmax(rng.normal(size=(len(stays), 3)), axis=1)
    )
    grid = decode(one, Procedure(("step",) * steps), "xy", Decoding())
    for track, scores in zip(grid.tracks, tags, strict=True):
        assert d.tags_of(track.states) == d.viterbi(scores, LEGAL)
        assert all(0 < event.confidence < 1 for event in track.events)


def test_calibration_recovers_a_known_distortion():
    rng = np.random.default_rng(0)
    odds = rng.normal(0, 3, 4000)
    right = rng.random(4000) < expit(0.5 * odds - 1)
    golds = [Grid(STEP, (Track("water", ("?", "pot" if each else "?")),)) for each in right]
    found = [Grid(STEP, (Track("water", ("?", "pot"), (expit(each),)),)) for each in odds]
    assert fit_calibration(golds, found) == pytest.approx((0.5, -1), abs=0.1)


def test_a_step_of_several_sentences_is_tracked_through_each():
    def tracker(procedure, entities):
        assert procedure.steps == ("Fill the pot.", "Pour it in a pan.", "Wait.", "Serve on a plate.")
        return Grid(procedure, (Track("soup", ("?", "pot", "pan", "pan", "plate"), (0.6, 0.9, 0.1, 0.8)),))

    steps = Procedure(("Fill the pot. Pour it in a pan. Wait.", "Serve on a plate."))
    grid = by_sentence(tracker, steps, ["soup"])
    assert grid == Grid(steps, (Track("soup", ("?", "pan", "plate")),))
    assert [event.confidence for event in grid.tracks[0].events] == [0.6, 0.8]
