"""Has a change outdated the committed `cpu` run? Each of its trainings must still begin as recorded.

The trained weights are not committed, so each training starts here from the untouched encoder, and
pre-training reads CURD's recipes, because the archive takes minutes. All else is the profile's.
After a change that is meant, publish the run again, and then record its first updates:

    pytest --record-outputs tests/frame/test_first_updates.py
"""

import json
from functools import partial
from pathlib import Path

import pytest

from clmsm_lib import InputError, Run, build_corpus, finetune
from clmsm_lib.pipeline.stages.corpus import tokens_of
from clmsm_lib.pipeline.stages.encoders import encoder_of
from clmsm_lib.pipeline.stages.tracking import where
from clmsm_lib.pretraining.train import Job, pretrain
from clmsm_lib.training.hub import locate_model
from clmsm_lib.training.loop import Stepper

RECORD = Path(__file__).with_name("first_updates.json")
UPDATES = 3


class EnoughError(Exception):
    pass


def pretraining(variant, run, folder):
    weights, recipes = encoder_of(None, run).weights, where(run.source("curd")).grids("train")
    tokens = tokens_of(build_corpus([grid.procedure for grid in recipes], run=run), weights)
    files = {"encoder": weights.path, "tokens": tokens.path, "triplets": None, "out": folder}
    pretrain(Job(variant=variant, settings=run.settings.pretraining, speed=run.settings.speed, **files))


def finetuning(task, method, run, folder):
    finetune(task, encoder_of(None, run), method=method, run=run)


TRAININGS = {
    "head": partial(pretraining, "untouched"),
    "recipes": partial(pretraining, "recipes"),
    "clmsm": partial(pretraining, "clmsm"),
    "squad": partial(finetuning, "squad", None),
    "propara": partial(finetuning, "propara", "tslm"),
    "curd": partial(finetuning, "curd", "tslm"),
}


@pytest.fixture
def run(public):
    public("squad"), public("propara"), public("curd")
    run = Run.open("cpu", ["speed.precision=fp32"])
    try:
        locate_model(run.settings.encoder)
    except InputError:
        pytest.skip("needs the cpu profile's encoder in the Hugging Face cache")
    return run


@pytest.mark.parametrize("name", TRAININGS)
def test_a_training_begins_as_recorded(name, run, tmp_path, monkeypatch, pytestconfig):
    found, step = {"losses": [], "rates": []}, Stepper.step

    def watched_step(stepper, passes, rate):
        losses = step(stepper, passes, rate)
        found["losses"].append(losses["loss"].item())
        found["rates"].append(stepper.optimiser.param_groups[0]["lr"])
        if len(found["losses"]) == UPDATES:
            raise EnoughError
        return losses

    monkeypatch.setattr(Stepper, "step", watched_step)
    with pytest.raises(EnoughError):
        TRAININGS[name](run, tmp_path)

    recorded = json.loads(RECORD.read_text(encoding="utf-8"))
    if pytestconfig.option.record_outputs:
        recorded[name] = found
        RECORD.write_text(json.dumps(recorded, indent=1) + "\n", encoding="utf-8")
    assert found["rates"] == pytest.approx(recorded[name]["rates"])
    assert found["losses"] == pytest.approx(recorded[name]["losses"], abs=1e-3)
