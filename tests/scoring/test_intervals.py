from collections import Counter

import numpy as np
import pytest

from clmsm_lib.metrics.intervals import Difference, Measurement, summed_by, survive_holm
from clmsm_lib.report.study import verdict


def right(*outcomes):
    return np.c_[outcomes, np.ones(len(outcomes))]


def test_the_interval_of_a_fair_coin_is_the_textbook_one():
    estimate = Measurement([right(*[0, 1] * 200)]).estimate()
    assert (estimate.value, estimate.low, estimate.high) == pytest.approx((50, 45.1, 54.9), abs=0.6)


def test_seeds_are_averaged_and_widen_the_interval():
    estimate = Measurement([right(*[0] * 50), right(*[1] * 50)]).estimate()
    assert (estimate.value, estimate.low, estimate.high) == (50, 0, 100)


def test_a_system_does_not_differ_from_itself_and_needs_the_same_units():
    system = Measurement([right(0, 1, 1, 0, 1)])
    assert system.minus(system) == Difference(0, 0, 0, p=1)
    with pytest.raises(ValueError, match="same units"):
        system.minus(Measurement([right(0, 1)]))


def test_a_lucky_seed_that_helps_both_systems_does_not_widen_their_difference():
    weaker, stronger = (
        Measurement([right(*[luck + lead] * 20) for luck in (0.1, 0.5, 0.8)]) for lead in (0, 0.02)
    )
    lead = stronger.minus(weaker)
    assert (lead.low, lead.value, lead.high) == pytest.approx((2, 2, 2))


def test_three_seeds_that_disagree_get_the_textbook_t_interval():
    ours, theirs = (
        Measurement([right(*[own] * 20) for own in (0.51, 0.52, 0.53)]),
        Measurement([right(*[0.5] * 20)] * 3),
    )
    lead = ours.minus(theirs)
    assert (lead.low, lead.high) == pytest.approx((2 - 4.303 / 3**0.5, 2 + 4.303 / 3**0.5), abs=0.01)


@pytest.mark.parametrize(
    ("low", "high", "paper", "same_data", "expected"),
    [
        (0.1, 1, 2, True, "confirmed"),
        (-1, -0.1, -0.5, False, "confirmed"),
        (-1, -0.1, 2, True, "reversed"),
        (0.1, 1, -0.5, False, "reversed"),
        (-1, 1, 2, True, "smaller"),
        (-1, 1, 2, False, "open"),
        (-1, 3, 2, True, "open"),
    ],
)
def test_verdicts(low, high, paper, same_data, expected):
    assert verdict(Difference((low + high) / 2, low, high, 0), paper, same_data) == expected


def simulated_verdicts(effect, seed_noise, studies=120):
    """60 topics and three seeds. Topics and seeds help both systems, and each system has noise of its own."""
    rng, found = np.random.default_rng(0), Counter()
    for _ in range(studies):
        shared = rng.normal(50, 10, 60) + rng.normal(0, 3, (3, 1))
        own = (
            rng.normal(0, 1.5, (2, 1, 60))
            + rng.normal(0, seed_noise, (2, 3, 1))
            + rng.normal(0, 3, (2, 3, 60))
        )
        ours, theirs = (
            Measurement(list(each), np.mean) for each in (shared + own[0] + effect, shared + own[1])
        )
        found[verdict(ours.minus(theirs), paper=2)] += 1 / studies
    return found


@pytest.fixture
def few_resamples(monkeypatch):
    monkeypatch.setattr("clmsm_lib.metrics.intervals.RESAMPLES", 100)


@pytest.mark.parametrize("seed_noise", [0, 0.3, 1])
def test_with_no_effect_few_cells_are_confirmed_or_reversed(few_resamples, seed_noise):
    found = simulated_verdicts(0, seed_noise)
    assert found["confirmed"] + found["reversed"] < 0.11
    assert found["smaller"] > (0.7 if seed_noise < 1 else 0.15)


def test_a_known_effect_is_found_on_its_own_side(few_resamples):
    assert simulated_verdicts(2, 0.3)["confirmed"] > 0.8
    assert simulated_verdicts(-2, 0.3)["reversed"] > 0.8


@pytest.mark.parametrize(("seeds", "seed_noise"), [(1, 0), (3, 0), (3, 0.03)])
def test_intervals_over_ten_dishes_cover_the_truth(few_resamples, seeds, seed_noise):
    """A dish's ten pairs share its difficulty, and how well it suits a system. The truth is 55 against 50."""
    rng, dishes, studies = np.random.default_rng(0), np.repeat(np.arange(10), 10), 200
    covered = Counter()
    for _ in range(studies):
        asked, difficulty = rng.integers(10, 25, 100), rng.normal(0, 0.06, 10)
        by_pair, by_dish = [], []
        for truth in (0.55, 0.5):
            chances = truth + difficulty + rng.normal(0, 0.05, 10) + rng.normal(0, seed_noise, (seeds, 1))
            tables = [np.c_[rng.binomial(asked, own[dishes]), asked] for own in chances]
            by_pair.append(Measurement(tables))
            by_dish.append(Measurement([summed_by(dishes, table) for table in tables]))
        for name, interval, truth in (
            ("score", by_dish[0].estimate(), 55),
            ("lead", by_dish[0].minus(by_dish[1]), 5),
            ("lead by pair", by_pair[0].minus(by_pair[1]), 5),
        ):
            covered[name] += (interval.low <= truth <= interval.high) / studies
    assert 0.92 <= covered["score"] <= 0.99 and 0.92 <= covered["lead"] <= 0.99
    assert covered["lead by pair"] < covered["lead"]


def test_a_lead_that_varies_only_by_rounding_has_no_width():
    points = np.array([2, 9, 4, 7, 1, 8, 3, 6])
    weaker, stronger = (
        Measurement([np.c_[points + lead + luck, np.full(8, 10)] for luck in (-1, 0, 1)]) for lead in (0, 0.2)
    )
    lead = stronger.minus(weaker)
    assert (lead.low, lead.high) == pytest.approx((2, 2))


def test_holm_stops_at_the_first_test_that_fails():
    assert survive_holm([0.04, 0.001, 0.03, 0.016]) == [False, True, False, True]
    assert survive_holm([0.04, 0.02]) == [True, True]
