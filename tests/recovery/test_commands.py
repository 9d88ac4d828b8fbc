"""The commands under SIGKILL, on a disk that fills up, and two at once."""

import json
import shutil

import pytest

import clmsm_lib
from clmsm_lib.corpus.store import Corpus
from clmsm_lib.data.sample import sample_recipes
from clmsm_lib.storage import digest_of_path
from tests.recovery.children import KILLED, clmsm, start, status_of

STEP, SAVE = "clmsm_lib.training.loop.Stepper.step", "clmsm_lib.training.checkpoints.save_file"
UPDATES = 8


def command(*arguments, **conditions):
    return status_of(start(clmsm, *arguments, **conditions))


def recipes(path, count):
    path.write_text(
        "\n".join(json.dumps({"title": r.title, "steps": r.steps}) for r in sample_recipes(count))
    )
    return path


@pytest.mark.parametrize(
    "moment",
    [
        ("clmsm_lib.corpus.build.clean", 30),
        ("clmsm_lib.corpus.build.write_batches", 1),
        ("pathlib.Path.rename", 1),
    ],
    ids=["reading", "writing", "replacing"],
)
def test_a_killed_corpus_leaves_the_old_one_or_none_and_the_rerun_is_whole(moment, tmp_path):
    old, new, out = (
        recipes(tmp_path / "a.jsonl", 20),
        recipes(tmp_path / "b.jsonl", 60),
        tmp_path / "to" / "c",
    )
    assert command("corpus", new, "--out", tmp_path / "unbroken") == command("corpus", old, "--out", out) == 0
    assert command("corpus", new, "--out", out, die_at=moment) == KILLED
    assert not out.exists() if "rename" in moment[0] else len(Corpus(out)) == 20
    assert command("corpus", new, "--out", out) == 0
    assert digest_of_path(out) == digest_of_path(tmp_path / "unbroken")
    assert list(out.parent.iterdir()) == [out]


def test_a_corpus_on_a_full_disk_leaves_nothing(tmp_path):
    file, log = recipes(tmp_path / "a.jsonl", 60), tmp_path / "log"
    assert command("corpus", file, "--out", tmp_path / "out", largest_file=4000, log=log) == 2
    assert "Free some space" in log.read_text()
    assert sorted(tmp_path.iterdir()) == [file, log]


def test_two_runs_on_one_folder_leave_one_whole_corpus(tmp_path):
    files = [recipes(tmp_path / f"{count}.jsonl", count) for count in (400, 500)]
    runs = [start(clmsm, "corpus", file, "--out", tmp_path / "out") for file in files]
    assert list(map(status_of, runs)) == [0, 0]
    both = Corpus(tmp_path / "out")
    assert command("corpus", tmp_path / both.procedure(0).id.split(",")[0], "--out", tmp_path / "alone") == 0
    assert digest_of_path(both.folder) == digest_of_path(tmp_path / "alone")


@pytest.fixture(scope="module")
def pretrain(smoke, tmp_path_factory):
    """Runs `clmsm pretrain` with all but its last stage cached; `is_whole` compares with an unbroken run."""
    folder, setting = clmsm_lib.build_corpus(run=smoke).path, f"pretraining.updates={UPDATES}"
    clmsm_lib.mine_triplets(folder, run=smoke)
    stage = clmsm_lib.pretrain(folder, variant="cascade", run=smoke.set(setting)).weights
    shutil.rmtree(stage.path)

    def run(out, **conditions):
        options = ("--profile=smoke", "--variant=cascade", "--set", "speed.checkpoint_seconds=0")
        status = command("pretrain", folder, "--out", out, "--set", setting, *options, **conditions)
        assert stage.is_finished == out.exists() == (status == 0)
        if status == 0:
            shutil.rmtree(stage.path)
        return status

    unbroken = tmp_path_factory.mktemp("unbroken") / "out"
    assert run(unbroken) == 0

    def product(folder):
        history = json.loads((folder / "clmsm.json").read_text())["history"]
        return digest_of_path(folder / "model.safetensors"), history

    run.is_whole = lambda out: product(out) == product(unbroken)
    return run


@pytest.mark.parametrize(
    ("moment", "kept"),
    [((STEP, 7), 6), ((SAVE, 3), 2), (("clmsm_lib.pretraining.train.write_versioned", 1), UPDATES)],
    ids=["training", "checkpoint", "saving"],
)
def test_killed_training_goes_on_from_its_checkpoint_to_the_same_bits(pretrain, moment, kept, tmp_path):
    assert pretrain(tmp_path / "out", die_at=moment) == KILLED
    assert pretrain(tmp_path / "out", die_at=(STEP, UPDATES - kept + 1)) == 0  # it repeats no update
    assert pretrain.is_whole(tmp_path / "out")


def test_training_on_a_full_disk_says_so_and_the_rerun_is_whole(pretrain, tmp_path):
    assert pretrain(tmp_path / "out", largest_file=50_000, log=tmp_path / "log") == 2
    assert "Free some space" in (message := (tmp_path / "log").read_text()) and "Traceback" not in message
    assert pretrain(tmp_path / "out") == 0
    assert pretrain.is_whole(tmp_path / "out")
