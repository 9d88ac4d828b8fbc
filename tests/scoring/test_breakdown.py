from clmsm_lib import Grid, Procedure, Track
from clmsm_lib.metrics.accuracy import by_distance, status_and_span, steps_since_mention

STORY = Procedure(("A seed falls on wet soil.", "It swells.", "It splits.", "A shoot rises."))
GOLD = Grid(STORY, (Track("seed", ("?", "wet soil", "wet soil", "wet soil", "-")),))
PREDICTED = Grid(STORY, (Track("seed", ("-", "the wet soils", "soil", "?", "-")),))


def test_status_and_span():
    expected = {"absent": (1, 1), "unknown": (0, 1), "known": (2, 3), "partial": (2, 3), "exact": (1, 3)}
    assert status_and_span(GOLD, PREDICTED) == expected


def test_distance_counts_back_to_the_last_mention():
    assert [steps_since_mention("shoots", STORY.steps[:end]) for end in (3, 4)] == [None, 0]
    assert steps_since_mention("oil", STORY.steps) is None
    points = by_distance(GOLD, PREDICTED)
    assert (points["1"], points["2"], points["2 or more"], points["3 or more"]) == (
        (1, 1),
        (0, 1),
        (0, 1),
        (0, 0),
    )
