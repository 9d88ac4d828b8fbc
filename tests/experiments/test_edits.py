"""The cache follows the code: an edit to a method retrains what depends on it, and nothing before it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from clmsm_lib.pipeline.keys import object_digest

ROOT = Path(__file__).parents[2]
EXPERIMENTS = """
from clmsm_lib import evaluate, finetune, pretrain
for task in ("propara", "ara"):
    try:
        evaluate(finetune(task, pretrain()))
    except InterruptedError as stopped:
        print(stopped)
"""
NAMING_WHAT_IS_MISSING = """
from clmsm_lib.pipeline.cache import Stage
def stop(stage):
    raise InterruptedError(stage.name)
Stage._build = stop
"""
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
def finished():
    assert python(ROOT, "-c", EXPERIMENTS).returncode == 0


@pytest.mark.parametrize(
    ("edits", "retrained"),
    [
        ([WRONG_SIGN], {"mlm-head"}),
        ([("pretraining/vocabulary.py", "_RARE_BIAS = -10.0", "_RARE_BIAS = -9.0")], {"mlm-head"}),
        ([("corpus/names.py", '"Serve the "', '"Cook the "')], {"name-roots"}),
        ([("tracking/one_pass.py", "_DROPOUT = 0.2", "_DROPOUT = 0.3")], {"propara-one-pass"}),
        ([("alignment/pairwise.py", "\nimport torch\n", "\nimport torch\nRATE = 1\n")], {"ara-pairwise"}),
        ([("report/tables.py", '"sentence mean"', '"mean"'), ("app/__init__.py", "None", "No part")], set()),
    ],
    ids=["loss", "an imported module", "noun roots", "tracker", "aligner", "tables and the application"],
)
def test_an_edit_to_the_library(edits, retrained, copy, finished):
    for each in edits:
        edit(copy, *each)
    done = python(copy, "-c", NAMING_WHAT_IS_MISSING + EXPERIMENTS)
    assert (done.returncode, set(done.stdout.split())) == (0, retrained), done.stderr


def test_the_papers_tasks_need_nothing_of_the_application(copy, finished):
    shutil.rmtree(copy / "clmsm_lib" / "app")
    done = python(copy, "-c", NAMING_WHAT_IS_MISSING + EXPERIMENTS)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr


def test_a_process_that_still_runs_the_old_code_stores_nothing_under_the_new_codes_key(copy):
    script = """
import pathlib, clmsm_lib
file = pathlib.Path("clmsm_lib/corpus/cleaning.py")
build_corpus = clmsm_lib.build_corpus
file.write_text(file.read_text().replace("You will need", "You need"))
build_corpus()
"""
    assert "has been edited since this process loaded" in python(copy, "-c", script).stderr


def digest_of_cell(source):
    exec(source, names := {"__name__": "__main__"})
    return object_digest(names["loss"])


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


def test_but_not_by_its_place():
    assert digest_of_cell(CELL) == digest_of_cell("# moved down\n" + CELL)


MODULE = """
import functools, torch

@functools.cache
def power():
    return 2

class Mine(torch.nn.Module):
    def __init__(self, scale):
        super().__init__()
        self.head = torch.nn.Linear(2, 1, bias=False)
        torch.nn.init.constant_(self.head.weight, scale)
        self.margin = torch.nn.MarginRankingLoss(margin=0.02)

    @property
    def shift(self):
        return 7

    def forward(self, x):
        return self.head(x) ** power() + self.shift

loss = Mine(1.0)
"""


@pytest.mark.parametrize(
    ("old", "new"),
    [("1.0", "1.5"), ("0.02", "40"), ("return 7", "return 8"), ("return 2", "return 3"), ("**", "*")],
)
def test_a_module_is_keyed_by_its_weights_its_parts_and_its_code(old, new):
    assert digest_of_cell(MODULE) == digest_of_cell(MODULE) != digest_of_cell(MODULE.replace(old, new))


@pytest.mark.parametrize(
    "code",
    [
        "import mine\nloss = lambda x: mine.scale(x, file)",
        "def loss(x):\n    from mine import scale\n    return scale(x, file)",
    ],
    ids=["above", "inside"],
)
def test_a_function_is_keyed_by_the_callers_modules_that_it_imports_and_its_files(code, tmp_path):
    script = (
        "import pathlib\nfrom clmsm_lib.pipeline.keys import object_digest\n"
        f"file = pathlib.Path('scale.txt')\n{code}\nprint(object_digest(loss))"
    )
    (tmp_path / "clmsm_lib").symlink_to(ROOT / "clmsm_lib")
    (tmp_path / "mine.py").write_text("import deeper\ndef scale(x, file):\n    return x * deeper.FACTOR\n")
    digests = []
    for factor, text in (("2", "1"), ("2", "1"), ("30", "1"), ("30", "4")):
        (tmp_path / "deeper.py").write_text(f"FACTOR = {factor}")
        (tmp_path / "scale.txt").write_text(text)
        digests.append(python(tmp_path, "-c", script).stdout)
    assert digests[0] == digests[1] and len(set(digests)) == 3


def test_what_cannot_be_keyed_is_never_taken_for_anything_else(capsys):
    cell = "numbers = (each for each in range(9))\nloss = lambda x: x * next(numbers)"
    assert digest_of_cell(cell) != digest_of_cell(cell)
    assert "cannot be keyed" in capsys.readouterr().err


def test_a_wrong_sign_in_the_triplet_loss_fails_notebook_03(copy):
    edit(copy, *WRONG_SIGN)
    notebook = json.loads((ROOT / "notebooks" / "03_pretrain.ipynb").read_text(encoding="utf-8"))
    last = next(at for at, cell in enumerate(notebook["cells"]) if "## One update" in "".join(cell["source"]))
    (copy / "03.ipynb").write_text(json.dumps({**notebook, "cells": notebook["cells"][:last]}))
    report = python(
        copy, "-m", "pytest", "--nbval-lax", "--nbval-current-env", "-q", "--color=no", "03.ipynb"
    ).stdout
    assert "2 failed" in report and "Tensor-likes are not close" not in report and "triplet" in report
