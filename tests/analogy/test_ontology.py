from pathlib import Path

import pytest

from clmsm_lib.analogy.ontology import EVENTS, full_ontology, ontology_of, read_ontology, write_ontology


def test_osw_by_hand():
    # Degrees: a 2, b 3, c 2, d 2, e 1. From a to d there are two paths, through b and through c.
    graph = ontology_of("test", [("a", "b"), ("a", "c"), ("b", "d"), ("c", "d"), ("e", "b")], {})
    assert graph.osw("a", "d") == pytest.approx(1 / (2 * 3 * 2) + 1 / (2 * 2 * 2))
    assert graph.osw("a", "e") == graph.osw("e", "a") == pytest.approx(1 / (2 * 3) + 1 / (2 * 2 * 2 * 3))
    assert (graph.osw("a", "stranger"), graph.osw("stranger", "stranger")) == (0, 1)


def test_paths_are_bounded():
    chain = ontology_of("test", zip("abcde", "bcdef", strict=True), {})
    assert chain.osw("a", "e") > 0 == chain.osw("a", "f")


def test_an_unlisted_phrasal_verb_borrows_from_its_verb(core):
    assert core.classes("flow_out") == ["Going"]
    assert core.parents("flow_out/Going") == ("verb:flow", "particle:out", "Going")


def test_an_ontology_survives_its_file(tmp_path):
    ontology = ontology_of("test", [("eat/dine", "dine")], {"dine": ["Agent", "Patient", ""]})
    write_ontology(tmp_path / "ontology.json", ontology)
    assert read_ontology(tmp_path / "ontology.json") == ontology
    assert read_ontology(Path(__file__).parents[1] / "fixtures" / "analogy_ontology_v1.json") == ontology


def test_the_lexicons_place_verbs_that_the_core_lacks(public, core):
    full = full_ontology(public("nltk_data"))
    assert {"absorb-39.8", "fn:Soaking_up", "wn:absorb.v.04"} <= set(full.parents("absorb/absorb-39.8"))
    assert full.frames["absorb-39.8"][:2] == ("Goal", "Theme")
    assert all(
        concept in full.general or concept in full.neighbours
        for concept in core.general
        if "/" not in concept
    )
    for verb, kind in (("trudge", "move"), ("demolish", "destroy"), ("fabricate", "create")):
        weights = {
            name: sum(full.osw(event, f"{verb}/{each}") for each in full.classes(verb))
            for name, event in EVENTS.items()
        }
        assert core.classes(verb) == ("Event",)
        assert max(weights, key=weights.get) == kind
