from collections import Counter

import pytest

from clmsm_lib.data.ara import NONE
from clmsm_lib.data.sample import sample_cooking_grids, sample_pairs, sample_processes, sample_recipes
from clmsm_lib.errors import InputError
from clmsm_lib.procedure import ABSENT, UNKNOWN, aliases

SPLITS = {split: sample_processes(split) for split in ("train", "dev", "test")}
PROCESSES = [grid for grids in SPLITS.values() for grid in grids]


def test_splits_share_no_topic_and_no_id():
    assert [len(grids) for grids in SPLITS.values()] == [28, 6, 6]
    assert len({grid.procedure.id for grid in PROCESSES}) == 40
    topics = [{grid.procedure.topic for grid in grids} for grids in SPLITS.values()]
    assert sum(map(len, topics)) == len(set.union(*topics))
    assert {"trees", "photosynthesis"} <= topics[2]
    with pytest.raises(InputError, match="train, dev or test"):
        sample_processes("validation")


@pytest.mark.parametrize("grid", PROCESSES, ids=lambda grid: grid.procedure.id)
def test_a_process_is_consistent_and_grounded_in_its_text(grid):
    text = " ".join(grid.procedure.steps).lower()
    assert 5 <= len(grid.procedure.steps) <= 9
    assert 2 <= len(grid.tracks) <= 5
    for track in grid.tracks:
        assert any(name in text for name in aliases(track.name))
        assert all(state in (ABSENT, UNKNOWN) or state in text for state in track.states)
        kinds = [event.kind for event in track.events]
        assert "create" not in kinds[1:]
        assert "destroy" not in kinds[:-1]


def test_recipes_depend_only_on_the_seed_and_their_number():
    assert sample_recipes(50) == sample_recipes(80)[:50]
    assert [r.steps for r in sample_recipes(50, seed=1)] != [r.steps for r in sample_recipes(50)]


@pytest.mark.parametrize("count", [300, 2000])
def test_recipes_can_make_triplets(count):
    recipes = sample_recipes(count)
    dishes = Counter(recipe.title for recipe in recipes)
    assert min(dishes.values()) >= 4
    assert min(Counter(title.split()[-1] for title in dishes).values()) >= 5
    assert len({recipe.steps for recipe in recipes}) >= 0.99 * count
    assert all(len(recipe.steps) >= 4 and recipe.ingredients for recipe in recipes)


def test_an_ingredient_moves_only_to_a_place_that_the_step_names():
    grids = sample_cooking_grids(300)
    assert [grid.procedure for grid in grids] == sample_recipes(300)
    for grid in grids:
        for track in grid.tracks:
            assert track.events
            assert all(event.after in grid.procedure.steps[event.step - 1] for event in track.events)


def test_a_generated_recipe_worked_by_hand():
    (grid,) = sample_cooking_grids(1)
    assert grid.procedure.steps[2] == "Pour the milk into the food processor."
    assert grid.tracks[1].states == ("?", "?", "?", "food processor", "food processor", "tumbler")


def test_generated_alignments_keep_their_order_and_include_none():
    pairs = sample_pairs()
    assert len({pair.dish for pair in pairs}) == 10
    assert any(NONE in pair.links.values() for pair in pairs)
    for pair in pairs:
        counterparts = [label for label in pair.labels if label]
        assert counterparts == sorted(set(counterparts))
        assert len(counterparts) >= 4
