import pytest

from clmsm_lib.analogy.memory import Correlations, Observation, correlation_score, observe
from clmsm_lib.procedure import Event


def test_the_score_by_hand():
    assert correlation_score([0.5, 0.25], weight=4) == 2 + 4 * 0.75


def test_probabilities_by_hand(core):
    counts = {
        Observation("flow/Going", "Theme", "-", "move", "-"): 3,
        Observation("flow/Going", "Theme", "-", "-", "-"): 1,
        Observation("flow/Going", "Theme", "to", "move", "toLocation"): 2,
        Observation("see/Event", "Theme", "-", "-", "-"): 4,
    }
    correlations, prior = Correlations(counts, core, smoothing=2), 3 / (8 + 2)
    flowing = (3 + 2 * prior) / (4 + 2)
    assert correlations.of_change("flow/Going", "Theme", "move") == pytest.approx(flowing)
    assert correlations.of_change("seep/Going", "Theme", "move") == pytest.approx(flowing)
    assert correlations.of_change("hum/Event", "Theme", "move") == pytest.approx(prior)
    assert correlations.of_change("see/Event", "Theme", "move") == pytest.approx(2 * prior / 6)
    arriving = (2 + 2 * (2 / 4 * flowing)) / (2 + 2)
    assert correlations.of_place("flow/Going", "Theme", "move", "to", "toLocation") == pytest.approx(arriving)


def test_mentions_without_a_change_are_counted(read):
    (semantics,) = read(["The juice flows into the cup."], ["juice", "cup"])
    assert [each[1:] for each in observe(semantics, [Event(1, "move", "?", "cup"), None])] == [
        ("Theme", "-", "move", "-"),
        ("Theme", "into", "move", "toLocation"),
        ("into", "-", "-", "-"),
        ("into", "Theme", "-", "-"),
    ]
