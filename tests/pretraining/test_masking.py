import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from clmsm_lib.pretraining.masking import Vocabulary, fit, mask, no_mask, span_mask, step_mask, token_mask
from clmsm_lib.pretraining.packing import pack

VOCABULARY = Vocabulary(first=1, last=2, mask=3, size=1000)
lengths, seeds = st.lists(st.integers(1, 12), min_size=2, max_size=8), st.integers(0, 999)


def recipe(sizes):
    return np.split(np.arange(10, 10 + sum(sizes)), np.cumsum(sizes)[:-1])


@given(lengths, seeds)
def test_one_or_two_whole_steps_are_hidden_and_one_is_left(sizes, seed):
    steps = np.split(step_mask(recipe(sizes), np.random.default_rng(seed)), np.cumsum(sizes)[:-1])
    assert all(step.all() or not step.any() for step in steps)
    assert 1 <= sum(step.all() for step in steps) <= min(2, len(sizes) - 1)


@given(lengths, seeds)
def test_spans_hide_as_many_tokens_as_steps_would(sizes, seed):
    steps, spans = (choose(recipe(sizes), np.random.default_rng(seed)) for choose in (step_mask, span_mask))
    assert steps.sum() == spans.sum()


def test_spans_ignore_step_boundaries():
    assert {int(span_mask(recipe([4, 4]), np.random.default_rng(seed)).argmax()) for seed in range(99)} == {
        0,
        1,
        2,
        3,
        4,
    }


def test_mlm_hides_fifteen_percent_and_masks_four_fifths_of_those():
    masked = mask([np.full(20_000, 7)], token_mask, VOCABULARY, np.random.default_rng(0))
    shown = masked.ids[masked.positions]
    assert len(shown) == 3000
    assert (round((shown == 3).mean(), 1), round((shown == 7).mean(), 1)) == (0.8, 0.1)


def test_a_long_recipe_is_cut_between_steps():
    assert [len(step) for step in fit(recipe([4, 4, 4]), 13)] == [4, 4]
    assert [len(step) for step in fit(recipe([4, 4, 4]), 14)] == [4, 4, 4]
    assert [len(step) for step in fit(recipe([40, 4]), 12)] == [10]


@given(
    st.lists(lengths, min_size=1, max_size=4),
    st.sampled_from([no_mask, step_mask, span_mask, token_mask]),
    seeds,
)
def test_packing_loses_nothing(recipes, masking, seed):
    packed = pack(
        [mask(recipe(sizes), masking, VOCABULARY, np.random.default_rng(seed)) for sizes in recipes]
    )
    restored, hidden = packed.ids.clone(), packed.needed[packed.masked]
    restored[hidden] = packed.targets
    assert restored.tolist() == [token for sizes in recipes for token in (1, *range(10, 10 + sum(sizes)), 2)]
    assert packed.needed[packed.firsts].tolist() == (packed.positions == 0).nonzero()[:, 0].tolist()
    assert packed.owners.tolist() == ((packed.positions == 0).cumsum(0) - 1)[hidden].tolist()
