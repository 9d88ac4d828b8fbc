import numpy as np
import pyarrow as pa
import pytest
import torch
from transformers import AutoModelForMaskedLM

from clmsm_lib import pretrain
from clmsm_lib.corpus.store import Tokens, store_tokens
from clmsm_lib.pretraining.masking import Vocabulary, mask, step_mask
from clmsm_lib.pretraining.model import Pretrainer
from clmsm_lib.pretraining.packing import pack
from clmsm_lib.pretraining.probes import HeldOut, probe_counts
from clmsm_lib.pretraining.vocabulary import columns_of
from clmsm_lib.training.encoders import load_model, load_tokenizer


def test_the_commonest_and_the_special_tokens_get_columns():
    assert columns_of(np.array([0, 5, 9, 1, 7]), 3, special=[0]).tolist() == [0, -1, 1, -1, 2]


def test_a_rare_token_is_hidden_but_not_predicted():
    vocabulary = Vocabulary(0, 1, 2, 6, columns=np.array([0, 1, 2, -1, 4, 3]))
    masked = mask([np.array([5, 3, 4])], step_mask, vocabulary, np.random.default_rng(0))
    assert [each.tolist() for each in (masked.ids, masked.positions, masked.targets)] == [
        [0, 2, 2, 2, 1],
        [1, 3],
        [3, 4],
    ]


def test_narrowing_keeps_the_logits_and_saving_keeps_what_was_learnt(smoke, tmp_path):
    start = pretrain(variant="untouched", run=smoke).held_out.first.inputs[0].path
    model, size = Pretrainer.load(start)[0], load_model(start).config.vocab_size
    recipe = pack([mask([np.arange(5, 40)], step_mask, Vocabulary(2, 3, 4, size), np.random.default_rng(0))])
    columns, wide = columns_of(np.arange(size), 50, special=[4]), model.read(recipe)[1]
    common = np.argsort(columns)[-50:]
    model.predict_only(columns)
    torch.testing.assert_close(model.read(recipe)[1], wide[:, common])

    model.read(recipe)[1].square().mean().backward()
    torch.optim.SGD(model.parameters(), 0.1).step()
    learnt = model.read(recipe)[1]
    model.save(load_tokenizer(start), tmp_path)
    assert not torch.allclose(learnt, wide[:, common])
    torch.testing.assert_close(
        Pretrainer(load_model(tmp_path, AutoModelForMaskedLM)).read(recipe)[1][:, common], learnt
    )
    torch.testing.assert_close(model.read(recipe)[1], learnt)


def test_the_baselines_on_dishes_with_words_of_their_own(tmp_path):
    """Each of a dish's two recipes has three steps, of its own word and then a full stop."""
    dishes = np.repeat(np.arange(12), 2)
    store_tokens(
        [pa.array([[[10 + dish, 5]] * 3 for dish in dishes.tolist()], pa.list_(pa.list_(pa.int32())))],
        "",
        tmp_path,
    )
    triplets = np.array([[row, row ^ 1, (row + 2) % 24] for row in range(24)])
    held = HeldOut(Tokens(tmp_path), triplets, dishes, np.arange(24), 512, Vocabulary(0, 1, 2, 30))
    found = {name: np.divide(*np.sum(own, axis=0)) for name, own in probe_counts(held).items()}
    assert (found["triplet"], found["dish"], found["step"]) == (1, 1, 1)
    assert found["masked"] == pytest.approx(np.log(12) / 2, abs=0.08)  # one word of twelve, and a sure stop
    assert np.exp(held.counts).sum(axis=1)[[0, -1]] == pytest.approx(1)


def test_an_untouched_encoder_has_an_empty_summary(smoke):
    assert pretrain(variant="untouched", run=smoke).summary == {}
