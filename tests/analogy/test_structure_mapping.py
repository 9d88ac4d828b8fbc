import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clmsm_lib.analogy.structure_mapping import structure_map

FUNCTIONS = ("pressure", "diameter", "temperature", "mass")
WATER_FLOW = (
    (
        "cause",
        ("greater", ("pressure", "beaker"), ("pressure", "vial")),
        ("flow", "beaker", "vial", "water", "pipe"),
    ),
    ("greater", ("diameter", "beaker"), ("diameter", "vial")),
    ("isa", "water", "Liquid"),
    ("isa", "water", "FlatTopped"),
    ("isa", "beaker", "Clear"),
)
HEAT_FLOW = (
    ("greater", ("temperature", "coffee"), ("temperature", "ice")),
    ("flow", "coffee", "ice", "heat", "bar"),
    ("isa", "coffee", "Liquid"),
    ("isa", "coffee", "FlatTopped"),
)
SOLAR_SYSTEM = (
    (
        "cause",
        ("and", ("attracts", "sun", "planet"), ("greater", ("mass", "sun"), ("mass", "planet"))),
        ("revolves", "planet", "sun"),
    ),
    ("cause", ("gravity", ("mass", "sun"), ("mass", "planet")), ("attracts", "sun", "planet")),
    ("greater", ("temperature", "sun"), ("temperature", "planet")),
    ("isa", "sun", "Yellow"),
)
ATOM = (
    ("cause", ("opposite-sign", "nucleus", "electron"), ("attracts", "nucleus", "electron")),
    ("greater", ("mass", "nucleus"), ("mass", "electron")),
    ("revolves", "electron", "nucleus"),
)
CLASSICS = [
    (
        WATER_FLOW,
        HEAT_FLOW,
        {"beaker": "coffee", "vial": "ice", "water": "heat", "pipe": "bar", "pressure": "temperature"},
        ("cause", HEAT_FLOW[0], HEAT_FLOW[1]),
    ),
    (
        SOLAR_SYSTEM,
        ATOM,
        {"sun": "nucleus", "planet": "electron", "mass": "mass"},
        ("cause", ("and", ("attracts", "nucleus", "electron"), ATOM[1]), ATOM[2]),
    ),
]


def names_in(analogy):
    return {one: other for one, other in analogy.correspondences.items() if isinstance(one, str)}


def renamed(term, names):
    return names.get(term, term) if isinstance(term, str) else tuple(renamed(each, names) for each in term)


@pytest.mark.parametrize(("base", "target", "expected", "inference"), CLASSICS)
def test_the_classic_analogies(base, target, expected, inference):
    best = structure_map(base, target, FUNCTIONS)[0]
    assert names_in(best) == expected
    assert inference in best.inferences


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(("base", "target", "expected", "inference"), CLASSICS)
def test_names_and_order_play_no_part(base, target, expected, inference, seed):
    draw = random.Random(seed)
    words = list(dict.fromkeys([*expected, *expected.values(), *FUNCTIONS]))
    old, new = (
        {word: f"{side}{n}" for word, n in zip(words, draw.sample(range(99), len(words)), strict=True)}
        for side in "bt"
    )
    base, target = (
        draw.sample(renamed(side, names), len(side)) for side, names in ((base, old), (target, new))
    )
    best = structure_map(base, target, [names[function] for names in (old, new) for function in FUNCTIONS])[0]
    assert names_in(best) == {old[one]: new[other] for one, other in expected.items()}
    assert renamed(inference, new) in best.inferences


def test_the_surface_match_is_found_but_scores_less():
    best, *others = structure_map(WATER_FLOW, HEAT_FLOW, FUNCTIONS)
    (surface,) = [each for each in others if each.correspondences.get("water") == "coffee"]
    assert surface.score < best.score


def test_a_system_beats_as_many_loose_facts():
    base = [("cause", ("p", "a"), ("q", "a")), ("r", "a"), ("s", "a"), ("t", "a")]
    target = [("r", "y"), ("s", "y"), ("t", "y"), ("cause", ("p", "x"), ("q", "x"))]
    system, loose = structure_map(base, target)[:2]
    assert (names_in(system), names_in(loose)) == ({"a": "x"}, {"a": "y"})
    assert (system.score, loose.score) == (1 + 2 * 9 + 2 * 72, 3 + 3 * 8)


def test_arguments_must_match_in_parallel_and_one_to_one():
    assert structure_map([("cause", ("p", "a"), "b")], [("cause", ("q", "x"), "y")]) == []
    assert structure_map([("likes", "a", "a")], [("likes", "x", "y")]) == []


def test_inferences_need_support_and_name_what_is_missing():
    (analogy,) = structure_map([("p", "a"), ("q", "a", "b"), ("r", "c")], [("p", "x")])
    assert analogy.inferences == (("q", "x", "skolem:b"),)


def test_different_attributes_match_only_if_akin():
    base, target = [("isa", "a", "Flowing")], [("isa", "x", "Seeping")]
    assert structure_map(base, target) == []
    assert names_in(*structure_map(base, target, akin=lambda one, other: True)) == {"a": "x"}


terms = st.recursive(
    st.sampled_from("abcd"), lambda inner: st.tuples(st.sampled_from("pq"), inner, inner), max_leaves=4
)
descriptions = st.lists(st.tuples(st.sampled_from("pq"), terms, terms), max_size=4)


@given(descriptions, descriptions)
def test_every_mapping_is_structurally_consistent(base, target):
    for analogy in structure_map(base, target):
        pairs = analogy.correspondences
        assert len(set(pairs.values())) == len(pairs)
        assert all(renamed(one, names_in(analogy)) == other for one, other in pairs.items())
