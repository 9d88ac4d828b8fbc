"""`track` and `align` in a caller's process, from a cold start."""

import json
import shutil
import subprocess
import sys

import pytest
import torch

from clmsm_lib import InputError, align, shipped, track
from clmsm_lib.training.hub import locate_model

PROGRAM = """
import json, random, threading
from concurrent.futures import ThreadPoolExecutor
import numpy
import clmsm_lib

def states():
    return random.getstate(), numpy.random.get_state()[1].tolist()

def last_state(*given, **options):
    return clmsm_lib.track(*given, **options).tracks[0].states[-1]

CALLS = [
    lambda: last_state("Put the eggs in a bowl."),
    lambda: last_state("Pour the milk into a jug.", ["milk"]),
    lambda: last_state("Roots absorb water from the soil. The water flows to the leaf.", ["water"]),
    lambda: last_state("The wind carries the sand to the beach.", ["sand"]),
    lambda: last_state("Rain falls into the barrel.", ["rain"], model="aqa", explain=True),
    lambda: clmsm_lib.align("Whisk the eggs.", "Heat a pan. Beat the eggs.").matches[0].target.text,
    lambda: clmsm_lib.align("Chop the onion.", "Dice the onion. Serve.").matches[0].target.text,
]
before, together = states(), threading.Barrier(len(CALLS))

def answer(call):
    together.wait()
    return call()

with ThreadPoolExecutor(len(CALLS)) as pool:
    print(json.dumps([list(pool.map(answer, CALLS)), states() == before]))
"""


@pytest.fixture(autouse=True)
def base_models(shipped_base):
    try:
        locate_model("sentence-transformers/all-MiniLM-L6-v2")
    except InputError:
        pytest.skip("needs the shipped aligner's base model in the Hugging Face cache")


def test_threads_all_get_their_answers_and_the_random_states_stay():
    answers, states_stayed = json.loads(subprocess.check_output([sys.executable, "-c", PROGRAM]))
    assert answers == ["bowl", "jug", "leaf", "beach", "barrel", "Beat", "Dice"]
    assert states_stayed


def test_loading_leaves_torchs_generator_as_it_was(tmp_path):
    tracker, aligner = (
        shutil.copytree(shipped.folder(name), tmp_path / name) for name in ("tracker", "aligner")
    )
    before = torch.get_rng_state()
    track("Put the eggs in a bowl.", model=tracker)
    track("The wind carries the sand to the beach.", model=tracker)
    align("Whisk the eggs.", "Beat the eggs.", model=aligner)
    assert torch.get_rng_state().equal(before)
