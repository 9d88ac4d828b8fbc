"""The packed pass against three plain padded ones, through transformers' own forward."""

from functools import partial

import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoModelForMaskedLM

from benchmarks.workload import plain_loss
from clmsm_lib.pretraining.batches import update_of
from clmsm_lib.pretraining.masking import Vocabulary, mask, step_mask
from clmsm_lib.pretraining.model import Pretrainer
from clmsm_lib.pretraining.objectives import clmsm_loss, masked_loss, triplet_loss
from clmsm_lib.pretraining.packing import Layout, one_by_one, padded
from clmsm_lib.training.dropout import dropout, set_dropout

SIZES = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2}


def language_model(kind):
    torch.manual_seed(0)
    config = AutoConfig.for_model(kind, vocab_size=50, initializer_range=0.3, **SIZES)
    return AutoModelForMaskedLM.from_config(config, attn_implementation="eager").eval()


def recipes(count):
    rng = np.random.default_rng(0)
    steps = ([rng.integers(5, 50, size) for size in rng.integers(2, 9, 4)] for _ in range(count))
    return [mask(own, step_mask, Vocabulary(2, 3, 4, 50), rng) for own in steps]


def gradients(model):
    found = {
        name: weight.grad.clone() for name, weight in model.named_parameters() if weight.grad is not None
    }
    model.zero_grad()
    return found


@pytest.mark.parametrize("kind", ["bert", "roberta"])
@pytest.mark.parametrize(("tokens_a_pass", "processes"), [(9999, 1), (1, 1), (150, 3), (9999, 7)])
@pytest.mark.parametrize("packing", [True, False])
def test_loss_and_gradients_equal_the_plain_ones(packing, kind, tokens_a_pass, processes):
    model, batch = language_model(kind), recipes(15)
    expected = plain_loss(model.base_model, model.cls if kind == "bert" else model.lm_head, batch)
    expected.backward()
    expected_gradients = gradients(model)

    fast = Pretrainer(model, packing=packing).eval()
    shares = (update_of(batch, clmsm_loss, tokens_a_pass, process, processes) for process in range(processes))
    loss = sum(fast(each)["loss"] for share in shares for each in share.passes)
    loss.backward()
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(gradients(model), expected_gradients, atol=1e-5, rtol=1e-4)


def test_compiled_layers_are_traced_once_for_any_number_of_tokens(monkeypatch):
    graphs, model = [], Pretrainer(language_model("roberta")).eval()
    batches = [update_of(recipes(count), clmsm_loss, 9999).passes[0] for count in (6, 9, 15)]
    expected = [model(batch)["loss"] for batch in batches]
    counting = partial(torch.compile, backend=lambda graph, _: graphs.append(graph) or graph, fullgraph=True)
    monkeypatch.setattr(torch, "compile", counting)
    model.packed.compile()
    model(batches[0])
    traced = len(graphs)
    torch.testing.assert_close([model(batch)["loss"] for batch in batches], expected)
    assert 0 < traced == len(graphs)


def test_the_losses_on_a_case_worked_by_hand():
    vectors = torch.tensor([[0, 0], [3, 4], [0, 2], [0, 0], [1, 0], [0, 9]])
    assert triplet_loss(*vectors.float().unflatten(0, (2, 3)).unbind(1), margin=1) == ((5 - 2 + 1) + 0) / 2
    chances = torch.tensor([1.0, 3.0, 5.0, 7.0]).neg().exp()
    logits, weights = torch.stack([chances, 1 - chances], 1).log(), torch.tensor([0.5, 1, 1, 0.5])
    assert masked_loss(logits, torch.zeros(4).long(), weights).item() == pytest.approx((1 + 7) / 2 + 3 + 5)


@pytest.mark.parametrize("rate", [0.0, 1e-9])
def test_the_portable_attentions_agree(rate):
    torch.manual_seed(0)
    asking, asked = (Layout(lengths, torch.device("cpu")) for lengths in ((2, 1, 3), (5, 2, 7)))
    arguments = torch.randn(6, 2, 4), torch.randn(14, 2, 4), torch.randn(14, 2, 4), asking, asked
    torch.testing.assert_close(one_by_one(*arguments, rate), padded(*arguments, 0.0))


def test_padded_attention_meets_only_a_few_widths():
    layouts = [Layout((1, longest), torch.device("cpu")) for longest in range(1, 513)]
    assert {layout.padding[0].shape[1] for layout in layouts} == set(range(64, 513, 64))


def test_dropout_keeps_the_mean_and_follows_torchs_seed():
    torch.manual_seed(1)
    first, second = (dropout(torch.ones(999, 301), 0.1) for _ in range(2))
    assert (first == 0).float().mean() == pytest.approx(0.1, abs=0.003)
    assert first.mean() == pytest.approx(1, abs=0.003)
    torch.manual_seed(1)
    assert dropout(torch.ones(999, 301), 0.1).equal(first)
    assert not second.equal(first)


@pytest.mark.parametrize(("in_attention", "rate"), [(True, 0.1), (False, 0.0)])
def test_attention_dropout_is_a_setting(in_attention, rate):
    model = language_model("roberta")
    set_dropout(model, in_attention)
    layer = model.base_model.encoder.layer[0]
    assert (layer.attention.self.dropout.p, layer.output.dropout.p) == (rate, 0.1)
