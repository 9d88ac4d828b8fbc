"""The cache follows the code: an edit to a method retrains what depends on it, and no other edit does."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from clmsm_lib.pipeline.fingerprint import fingerprint

ROOT = Path(__file__).parents[2]
KEYS = """
import dataclasses, json
from clmsm_lib import Run, evaluate, finetune, pretrain
run = dataclasses.replace(Run.open("smoke"), plan=[])
encoder = pretrain(run=run)
evaluate(encoder, finetune("propara", encoder, run=run), finetune("ara", encoder, run=run))
print(json.dumps({each.name: each.key for stage in run.plan for each in stage.lineage()}))
"""
PRETRAINED = {
    "mlm-head",
    "pretrain-recipes",
    "pretrain-clmsm",
    "held-out",
    "propara-one-pass",
    "ara-pairwise",
}
WRONG_SIGN = ("pretraining/objectives.py", "(to_positive - to_negative +", "(to_negative - to_positive +")


@pytest.fixture
def copy(tmp_path):
    ignored = shutil.ignore_patterns("*.safetensors", "__pycache__")
    shutil.copytree(ROOT / "clmsm_lib", tmp_path / "clmsm_lib", ignore=ignored)
    return tmp_path


def edit(copy, name, old, new):
    file = copy / "clmsm_lib" / name
    text = file.read_text(encoding="utf-8")
    assert old in text
    file.write_text(text.replace(old, new), encoding="utf-8")


def python(folder, *arguments):
    variables = {**os.environ, "PYTHONPATH": str(folder), "CLMSM_PROFILE": "smoke"}
    return subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=variables, capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def keys():
    return json.loads(python(ROOT, "-c", KEYS).stdout)


@pytest.mark.parametrize(
    ("edits", "retrained"),
    [
        ([WRONG_SIGN], PRETRAINED),
        ([("pretraining/masking.py", "MLM_RATE = 0.15", "MLM_RATE = 0.2")], PRETRAINED),
        ([("tracking/one_pass.py", "_DROPOUT = 0.2", "_DROPOUT = 0.3")], {"propara-one-pass"}),
        ([("alignment/pairwise.py", "(first + second).backward()", "second.backward()")], {"ara-pairwise"}),
        (
            [
                ("pretraining/objectives.py", '"""Equation 3."""', '"""The third."""  # of three\n'),
                ("training/loop.py", '"""The one training loop', '"""Our one training loop'),
                ("report/figures.py", "dpi=100", "dpi=200"),
                ("report/tables.py", '"sentence mean"', '"mean"'),
            ],
            set(),
        ),
    ],
    ids=["loss", "constant", "tracker", "aligner", "docstrings and figures"],
)
def test_an_edit_to_the_library(edits, retrained, copy, keys):
    for each in edits:
        edit(copy, *each)
    assert {
        name for name, key in json.loads(python(copy, "-c", KEYS).stdout).items() if keys[name] != key
    } == retrained


def test_a_process_that_still_runs_the_old_code_stores_nothing_under_the_new_codes_key(copy):
    script = """
import pathlib, clmsm_lib
file = pathlib.Path("clmsm_lib/corpus/cleaning.py")
build_corpus = clmsm_lib.build_corpus
file.write_text(file.read_text().replace("You will need", "You need"))
build_corpus()
"""
    assert "has been edited since this process loaded it" in python(copy, "-c", script).stderr


def digest_of_cell(source):
    exec(source, names := {"__name__": "__main__"})
    return fingerprint(names["loss"])


CELL = '''
import torch
weights, power = torch.tensor([1.0, 2.0]), 2

class Scale:
    factor = 3

def helper(x, shift=4):
    return [each**power + shift for each in x]

def loss(x):
    """Mine."""
    return sum(helper(x)) * weights.sum() * Scale.factor + 5
'''


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("2.0]", "2.5]"),
        (", 2\n", ", 3\n"),
        ("= 3", "= 4"),
        ("=4", "=5"),
        ("+ shift", "- shift"),
        ("+ 5", "+ 6"),
        (".sum()", ".max()"),
    ],
)
def test_a_notebooks_function_is_keyed_by_all_that_it_names(old, new):
    assert digest_of_cell(CELL) == digest_of_cell(CELL) != digest_of_cell(CELL.replace(old, new))


def test_but_not_by_its_docstring_or_its_place():
    assert digest_of_cell(CELL) == digest_of_cell("# moved down\n" + CELL.replace("Mine.", "My loss."))


def test_a_wrong_sign_in_the_triplet_loss_fails_notebook_03(copy):
    edit(copy, *WRONG_SIGN)
    notebook = json.loads((ROOT / "notebooks" / "03_pretrain.ipynb").read_text(encoding="utf-8"))
    last = next(at for at, cell in enumerate(notebook["cells"]) if "## One update" in "".join(cell["source"]))
    (copy / "03.ipynb").write_text(json.dumps({**notebook, "cells": notebook["cells"][:last]}))
    report = python(
        copy, "-m", "pytest", "--nbval-lax", "--nbval-current-env", "-q", "--color=no", "03.ipynb"
    ).stdout
    assert "2 failed" in report and "Tensor-likes are not close" not in report and "triplet" in report
