"""No public call changes the state of the caller's process."""

import os
import random
import subprocess
import sys

import numpy as np
import pytest
import torch
from accelerate.state import PartialState
from huggingface_hub.utils import are_progress_bars_disabled
from transformers import logging

import clmsm_lib as clmsm


def state():
    return {
        "python": random.getstate(),
        "numpy": np.random.get_state()[1].tolist(),
        "torch": torch.get_rng_state().tolist(),
        "logging": (logging.get_verbosity(), logging.is_progress_bar_enabled(), are_progress_bars_disabled()),
        "accelerate": dict(PartialState._shared_state),
        "attention": torch.backends.cuda.cudnn_sdp_enabled(),
        "variables": {name: value for name, value in os.environ.items() if name.startswith(("TOK", "ACC"))},
    }


@pytest.fixture
def talkative():
    level = logging.get_verbosity()
    logging.set_verbosity_info()
    yield
    logging.set_verbosity(level)


def test_training_scoring_and_tracking_from_an_empty_cache(smoke, tmp_path, monkeypatch, talkative):
    monkeypatch.setenv("CLMSM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("ctypes.CDLL.mallopt", property(pytest.fail), raising=False)
    before = state()
    encoder = clmsm.pretrain(run=smoke)
    assert state() == before
    encoder.held_out.measure()  # which builds a stage outside any public function
    tracker = clmsm.finetune("propara", encoder, run=smoke)
    clmsm.evaluate(tracker)
    clmsm.finetune("ara", encoder, out=tmp_path / "aligner", run=smoke)
    assert state() == before
    clmsm.track("Rain falls.", ["rain"], model=tracker)
    clmsm.align("Mix the eggs.", "Beat the eggs.", model=tmp_path / "aligner")
    assert state() == before


def test_a_caller_who_imports_torch_afterwards_does_not_inherit_a_seed():
    script = """
from clmsm_lib.guest import keeping_random_states
with keeping_random_states():
    import torch
    torch.manual_seed(0)
print(torch.initial_seed())
"""
    assert int(subprocess.check_output([sys.executable, "-c", script])) != 0
