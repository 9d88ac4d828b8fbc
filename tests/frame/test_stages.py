import shutil
import threading
import time
from functools import partial
from pathlib import Path

import pytest

from clmsm_lib import InputError, finetune, pretrain
from clmsm_lib.pipeline.cache import Source, Stage
from clmsm_lib.pipeline.run import Run
from clmsm_lib.storage import MANIFEST, RESUMABLE, output_folder, read_versioned, write_versioned


def test_a_stage_is_built_once_even_by_two_runs_and_again_when_its_input_changes(tmp_path):
    def build(folder):
        with (tmp_path / ".built").open("a") as log:
            log.write("x")
        time.sleep(0.1)

    def stage():
        return Stage("once", build, {"a": 1}, (Source("x", tmp_path),))

    (tmp_path / "input").write_text("1")
    runs = [threading.Thread(target=lambda: stage().path) for _ in range(2)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, runs))
    assert (tmp_path / ".built").read_text() == "x"
    assert stage().read("provenance.json").keys() >= {
        "settings",
        "inputs",
        "commit",
        "libraries",
        "hardware",
        "seconds",
    }
    (tmp_path / "input").write_text("2")
    assert not stage().is_finished


def test_a_copied_cache_serves_another_machine_whose_data_lies_elsewhere(tmp_path, monkeypatch):
    def stage(machine):
        monkeypatch.setenv("CLMSM_CACHE", str(machine / "cache"))
        return Stage(
            "example", lambda folder: (folder / "made").touch(), inputs=(Source("mine", machine / "data"),)
        )

    (tmp_path / "one" / "data").mkdir(parents=True)
    (tmp_path / "one" / "data" / "steps.txt").write_text("Stir.")
    assert not stage(tmp_path / "one").is_finished and stage(tmp_path / "one").path
    shutil.copytree(tmp_path / "one", tmp_path / "two", copy_function=shutil.copyfile)
    shutil.rmtree(tmp_path / "one")
    assert stage(tmp_path / "two").is_finished


def test_a_failed_stage_leaves_only_what_can_be_resumed():
    found = []

    def build(folder):
        found.append([path.name for path in folder.iterdir()])
        if len(found) == 1:
            (folder / RESUMABLE).mkdir()
            (folder / "half").touch()
            raise OSError("disk full")

    stage = Stage("broken", build)
    with pytest.raises(OSError, match="disk full"):
        _ = stage.path
    assert not stage.is_finished
    assert [path.name for path in stage.path.iterdir()] == ["provenance.json"]
    assert found == [[], [RESUMABLE]]


@pytest.mark.parametrize("name", ["a.txt", "provenance.json"])
@pytest.mark.parametrize("damage", [Path.unlink, lambda file: file.write_text("{")], ids=["missing", "cut"])
def test_a_damaged_stage_is_built_again(name, damage):
    stage = Stage("damaged", lambda folder: (folder / "a.txt").write_text("whole"))
    damage(stage.path / name)
    assert not stage.is_finished
    assert (stage.path / "a.txt").read_text() == "whole"


def test_a_command_replaces_only_its_own_kind_of_folder(tmp_path):
    for size in (1, 2):
        with output_folder(tmp_path / "out", "corpus") as folder:
            write_versioned(folder / MANIFEST, "corpus", 1, {"size": size})
    for target, kind in ((tmp_path, "corpus"), (tmp_path / "out", "tracker")):
        with pytest.raises(InputError, match="another --out"), output_folder(target, kind):
            pass
    assert read_versioned(tmp_path / "out" / MANIFEST, "corpus", 1)["size"] == 2
    with pytest.raises(InputError, match="Upgrade"):
        read_versioned(tmp_path / "out" / MANIFEST, "corpus", 0)


A_FEW_UPDATES = """
    data=sample encoder=tiny propara.extra_encoders=['tiny'] alignment.encoder=tiny llm.model=tiny
    triplets.name_encoder=tiny triplets.held_out_share=0.25 corpus.sample_recipes=120 speed.compile=false
    pretraining.head_updates=1 pretraining.mlm_updates=1 pretraining.updates=2
    pretraining.held_out_triplets=4 squad.questions=8 squad.dev_questions=2 squad.epochs=1
    propara.tslm.epochs=1 propara.tslm.max_labels=20 cooking.tslm.epochs=1 cooking.tslm.max_labels=4
    cooking.folds=2 alignment.paper_epochs=1 llm.paragraphs=1 llm.tokens_per_entity=2 analogy.folds=2
""".split()


def test_the_papers_settings_train_a_tiny_encoder():
    run = Run.open("paper", A_FEW_UPDATES)
    encoder = pretrain(run=run)
    assert (encoder.path / "untied_head.safetensors").exists()
    assert encoder.summary["recipes_read"] == 2 * 32 * 3
    for task in ("propara", "r2vq"):
        tracker = finetune(task, encoder, after_squad=True, run=run)
        assert tracker.first.read("provenance.json")["settings"]["tracker"]["optimiser"]["kind"] == "sgd"
    assert finetune("ara", encoder, run=run).name == "extended-clmsm"


def test_an_out_that_cannot_be_written_is_refused_before_any_training(smoke, tmp_path, first_built):
    (tmp_path / "file").touch()
    for call in (partial(finetune, "propara"), partial(finetune, "squad"), pretrain):
        with pytest.raises(InputError, match="Cannot write"):
            first_built(partial(call, out=tmp_path / "file" / "out", run=smoke.set("pretraining.seed=77")))
