from itertools import pairwise, product

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from clmsm_lib.tracking import decoding as d
from clmsm_lib.tracking.one_pass import Crf

seeds = st.integers(0, 9999)


def is_legal(tags):
    return d.MAY_START[tags[0]] and all(d.MAY_FOLLOW[pair] for pair in pairwise(tags))


def test_tags_and_stays_by_hand():
    tags = d.tags_of(["-", "-", "?", "pot", "pot", "-", "-", "pan"])
    assert tags == [d.NOT_YET, d.CREATED, d.MOVES, d.STAYS, d.DESTROYED, d.GONE, d.CREATED]
    assert d.stays_of(tags) == [(2, 2), (3, 4), (7, 7)]
    assert d.stay_table([tags])[1:].tolist() == [[0, 3, 5, d.MOVES, d.DESTROYED], [0, 7, 8, d.CREATED, 6]]


def test_the_legal_tags_are_exactly_those_of_some_grid():
    possible = {tuple(d.tags_of(states)) for states in product("-ab", repeat=5)}
    assert possible == {tags for tags in product(d.TAGS, repeat=4) if is_legal(tags)}


@given(seeds)
@settings(max_examples=15)
def test_the_crf_equals_brute_force(seed):
    torch.manual_seed(seed)
    crf, scores = Crf().requires_grad_(False), 3 * torch.randn(1, 3, 6)
    crf.transitions.normal_()
    paths = [tags for tags in product(d.TAGS, repeat=3) if is_legal(tags)]
    totals = torch.stack(
        [scores[0, range(3), tags].sum() + crf.transitions[(6, *tags[:-1]), tags].sum() for tags in paths]
    )
    (rows,), transitions = crf.tables(scores)
    assert d.viterbi(rows, transitions) == list(paths[totals.argmax()])
    shares = torch.einsum("p,pnk->nk", totals.softmax(0), torch.eye(6)[torch.tensor(paths)])
    np.testing.assert_allclose(d.marginals(rows, transitions), shares, atol=1e-4)
    torch.testing.assert_close(
        crf.loss(scores, torch.tensor(paths)[:, None])[:, 0],
        -totals.log_softmax(0),
        atol=1e-4,
        rtol=1e-4,
    )


@given(seeds, st.integers(1, 6))
def test_a_lifetime_is_the_best_single_interval(seed, states):
    absent, present = np.random.default_rng(seed).normal(size=(2, states))
    intervals = [
        [first <= at < end for at in range(states)]
        for first in range(states)
        for end in range(first, states + 1)
    ]
    assert d.lifetime(absent, present) == max(
        intervals, key=lambda alive: np.where(alive, present, absent).sum()
    )


@given(seeds)
def test_places_are_the_best_in_which_every_move_moves(seed):
    stays = [d.Stay(0, 1), d.Stay(2, 2), d.Stay(3, 3), d.Stay(5, 6)]
    scores = np.random.default_rng(seed).normal(size=(4, 6)) + np.arange(6)
    allowed = (places for places in product(range(6), repeat=4) if places[0] != places[1] != places[2])
    best = max(scores[range(4), places].sum() for places in allowed)
    assert scores[range(4), d.places_of(stays, scores)].sum() == pytest.approx(best)
