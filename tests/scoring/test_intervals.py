import numpy as np
import pytest

from clmsm_lib.metrics.intervals import Difference, Measurement
from clmsm_lib.report.results import CONTRADICTED, SUPPORTED, UNRESOLVED, verdict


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


WIN, WEAK_WIN = Difference(3, 1, 5, 0.002), Difference(3, 0.1, 6, 0.04)
LOSS, TIE = Difference(-3, -5, -1, 0.002), Difference(0, -2, 2, 0.9)


@pytest.mark.parametrize(
    ("evidence", "expected"),
    [
        ({"ax": WIN, "ay": TIE, "bx": TIE, "by": WIN}, SUPPORTED),
        ({"ax": WIN, "bx": TIE}, UNRESOLVED),
        ({"ax": WIN, "ay": LOSS}, UNRESOLVED),
        ({"ax": WIN, "bx": LOSS}, CONTRADICTED),
        ({"ax": WEAK_WIN}, SUPPORTED),
        ({"ax": WEAK_WIN, "ay": TIE}, UNRESOLVED),
    ],
)
def test_verdicts(evidence, expected):
    assert verdict({tuple(rival_and_measure): gap for rival_and_measure, gap in evidence.items()}) == expected
