"""What must hold of a score on any input. ProPara's own properties are beside its other tests."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from clmsm_lib import Grid, Procedure, Track
from clmsm_lib.data.ara import RecipePair
from clmsm_lib.metrics.accuracy import (
    alignment_tally,
    exact_match_and_f1,
    location_accuracy,
    location_change_f1,
    questions_of,
)
from clmsm_lib.metrics.intervals import Measurement

phrases = st.lists(st.sampled_from(["the", "red", "pot", "pan", "é", "!"]), max_size=4).map(" ".join)


def grids(*states):
    tracks = st.tuples(*[st.sampled_from(states)] * 4).map(lambda own: (Track("egg", own),))
    return st.builds(Grid, st.just(Procedure(("Stir.",) * 3)), tracks)


@given(phrases, phrases)
def test_answer_f1_is_symmetric_and_no_less_than_exact_match(given, gold):
    exact, f1 = exact_match_and_f1(given, [gold])
    assert 0 <= exact <= f1 <= 1
    assert (
        (exact, f1) == exact_match_and_f1(gold, [given]) == exact_match_and_f1(f"A {given.upper()}.", [gold])
    )
    assert exact_match_and_f1(gold, [gold]) == (1, 1)


@given(grids("", "bowl", "oven"), grids("-", "?", "bowl", "oven"))
def test_location_accuracy_counts_the_labelled_cells_that_agree(gold, predicted):
    cells = [(a, b) for a, b in zip(gold.tracks[0].states, predicted.tracks[0].states, strict=True) if a]
    assert location_accuracy(questions_of(gold), predicted) == (sum(a == b for a, b in cells), len(cells))


@given(*[grids("-", "?", "bowl", "oven")] * 2)
def test_change_f1_is_symmetric_and_full_for_the_gold_grid(gold, predicted):
    won, at_stake = location_change_f1(gold, predicted)
    assert won <= at_stake and (won, at_stake) == location_change_f1(predicted, gold)
    assert len(set(location_change_f1(gold, gold))) == 1


@given(st.dictionaries(st.integers(1, 9), st.integers(0, 3)), st.sets(st.integers(1, 9)))
def test_each_wrong_link_costs_one_and_an_unlabelled_one_nothing(links, wrong):
    ours = {action: links.get(action, 0) + (action in wrong) for action in range(1, 10)}
    gold, predicted = ([RecipePair("", None, None, each)] for each in (links, ours))
    assert alignment_tally(gold, predicted).tolist() == [[len(links.keys() - wrong), len(links)]]


@given(st.lists(st.booleans(), min_size=1, max_size=20))
@settings(max_examples=10)
def test_an_interval_holds_its_score_and_a_system_does_not_differ_from_itself(right):
    measured = Measurement([np.array([[each, 1] for each in right])])
    estimate, gap = measured.estimate(), measured.minus(measured)
    assert 0 <= estimate.low <= estimate.value <= estimate.high <= 100
    assert (gap.low, gap.value, gap.high, gap.p) == (0, 0, 0, 1)
