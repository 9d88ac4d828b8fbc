"""The aligners run where their encoder does. torch's `meta` device stands in for a GPU.

It has shapes and no values, so these tests show where tensors are, and nothing about scores.
"""

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from clmsm_lib import finetune
from clmsm_lib.alignment import paper
from clmsm_lib.alignment.features import FrozenEncoder
from clmsm_lib.app.aligning.matcher import load_matcher
from clmsm_lib.app.retraining.aligner import recipes_of, train_matcher
from clmsm_lib.data.sample import sample_pairs

PAIRS = list({pair.dish: pair for pair in sample_pairs()}.values())[:3]
META = torch.device("meta")


class LikeAGpu(TorchFunctionMode):
    """Refuses to mix devices. Values that are read back are zeros, and a mask keeps everything."""

    def __torch_function__(self, function, types, arguments=(), options=None):
        tensors = [each for each in tree_leaves((arguments, options)) if isinstance(each, torch.Tensor)]
        if function is torch.lstm:  # whose second argument, a packed sequence's sizes, stays on the CPU
            del tensors[1]
        if function is not torch._has_compatible_shallow_copy_type:  # which `Module.to` asks
            assert len({each.device for each in tensors if each.dim()}) <= 1, function
        if function in (torch.Tensor.cpu, torch.Tensor.tolist) and tensors[0].is_meta:
            arguments = (torch.zeros_like(tensors[0], device="cpu"),)
        if function is torch.Tensor.__getitem__ and getattr(arguments[1], "dtype", None) is torch.bool:
            arguments = arguments[0], torch.ones_like(arguments[1], device="cpu")
        return function(*arguments, **options or {})


@pytest.fixture
def encoder(tiny_encoder):
    """It has read the recipes on the CPU, where their vectors are kept on any machine."""
    encoder = FrozenEncoder(tiny_encoder)
    for graph in recipes_of(PAIRS):
        encoder(graph)
    encoder.device = META
    return encoder


@pytest.fixture
def updated(monkeypatch):
    """The devices of all gradients. The fused optimisers have no kernel for `meta`, so no step is taken."""
    devices = set()

    def step(optimiser):
        (group,) = optimiser.param_groups
        devices.update(weight.grad.device for weight in group["params"] if weight.grad is not None)

    for kind in (torch.optim.Adam, torch.optim.AdamW):
        monkeypatch.setattr(kind, "step", step)
    return devices


def test_the_papers_aligner_trains_and_aligns_on_the_encoders_device(encoder, updated):
    pair = PAIRS[0]
    with LikeAGpu():
        align = paper.train_paper(encoder, PAIRS, extended=True, epochs=1, seed=0, curve=[])
        assert len(align(pair.source, pair.target)) == len(pair.source.actions)
    assert updated == {META}


def test_the_finder_and_our_aligner_train_and_score_on_the_encoders_device(encoder, updated):
    source, target = encoder(PAIRS[0].source), encoder(PAIRS[0].target)
    with LikeAGpu():
        matcher = train_matcher(encoder, PAIRS, [], epochs=1, seed=0)
        assert matcher.finder.find(source).graph.words == source.graph.words
        assert matcher.chances(source, target).is_cpu
    assert updated == {META}


def test_a_stored_aligner_is_loaded_onto_the_best_device(smoke, tmp_path, monkeypatch):
    finetune("ara", out=(folder := tmp_path / "aligner"), run=smoke)
    monkeypatch.setattr("clmsm_lib.alignment.features.best_device", lambda: META)
    matcher = load_matcher(folder)
    assert all(
        each.is_meta for head in (matcher.finder, matcher.aligner) for each in head.state_dict().values()
    )
