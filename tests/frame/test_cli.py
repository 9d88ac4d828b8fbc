import json
import subprocess
import sys

import pytest

from clmsm_lib import Run
from clmsm_lib.cli import main
from clmsm_lib.data.catalog import CATALOG
from clmsm_lib.data.sample import sample_recipes
from clmsm_lib.pipeline.needs import data_sets
from clmsm_lib.pipeline.runner import select
from clmsm_lib.tracking.stored import load_tracker


@pytest.fixture
def clmsm(monkeypatch, capsys):
    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["clmsm", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code or 0, *capsys.readouterr()

    return call


def test_evaluate_scores_without_importing_torch(public):
    answers = public("propara") / "test" / "answers.tsv"
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "clmsm_lib",
        "evaluate",
        "propara",
        answers,
        "--format",
        "json",
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["document"] == {"precision": 100, "recall": 100, "f1": 100}
    assert "torch" not in {line.split("|")[-1].strip() for line in done.stderr.splitlines()}


def test_from_a_users_file_to_a_tracker(clmsm, tmp_path):
    records = [
        {"title": each.title, "ingredients": each.ingredients, "steps": each.steps}
        for each in sample_recipes(120)
    ]
    (tmp_path / "mine.jsonl").write_text("\n".join(map(json.dumps, [*records, records[0]])))

    def made(*arguments):
        status, out, err = clmsm(
            *arguments, "--out", tmp_path / arguments[0], "--profile", "smoke", "--format", "json"
        )
        assert status == 0, err
        return json.loads(out)

    corpus = made("corpus", tmp_path / "mine.jsonl")
    assert (corpus["read"], corpus["kept"], sum(corpus["dropped"].values())) == (121, 120, 1)
    assert made("triplets", tmp_path / "corpus", "--easy")["triplets"] > 0
    assert made("pretrain", tmp_path / "corpus", "--variant", "msm")["updates"] == 4
    assert made("finetune", "propara", "--encoder", tmp_path / "pretrain")["data"] == "built-in sample"
    assert load_tracker(tmp_path / "finetune").track(sample_recipes(1)[0], ["salt"]).entities == ("salt",)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["evaluate", "propara", "nowhere.tsv"], "nowhere.tsv"),
        (["run", "--set", "nonsense=1"], "no such setting"),
        (["run", "--dry-run", "--set", "best.decoding.slope=2"], "no such setting"),
        (["run", "--profile", "fast"], "no profile 'fast'"),
        (["run", "--profile", "smoke", "--parameter", "layr=1"], "'layr'"),
        (["run", "--profile", "paper"], "layer1.json"),
        (["data", "fetch", "cakes"], "no data set"),
        (
            ["finetune", "squad", "--out", "x", "--profile", "smoke", "--encoder", "no/such-model"],
            "no/such-model",
        ),
    ],
)
def test_bad_input_exits_2_with_a_message(clmsm, arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, out, err = clmsm(*arguments)
    assert (status, out) == (2, "")
    assert message in err


def test_the_gpu_profile_needs_only_data_that_downloads():
    run = Run.open("gpu")
    assert not [name for name in data_sets(run, select()) if CATALOG[name].origin]
    assert len(run.settings.seeds) == 3 and not run.settings.pretraining.attention_dropout


def test_the_papers_dry_run(clmsm):
    status, out, _ = clmsm("run", "--profile", "paper", "--dry-run")
    assert status == 0
    for expected in (
        "13_report",
        "triplets_per_update = 32",
        "propara.tslm.epochs = 150",
        "roberta-large",
        "recipe1m:",
        "hours",
    ):
        assert expected in out
