"""The public functions, used as the manual shows them."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from clmsm_lib import (
    Grid,
    InputError,
    Procedure,
    Run,
    Track,
    build_corpus,
    evaluate,
    finetune,
    mine_triplets,
    pretrain,
    results,
    track,
)
from clmsm_lib.data.sample import sample_processes, sample_recipes
from clmsm_lib.pipeline.cache import SAMPLE
from clmsm_lib.pipeline.stages.tracking import TrackingData

ROOT = Path(__file__).parents[2]
PROTOCOLS = [
    Procedure((f"Label tube {number}.", "Add the buffer.", "Spin it.", "Keep it cold."), title)
    for number, title in enumerate(["PCR", "Miniprep", "Western blot", "Gel", "Ligation", "Digest"])
]


@pytest.fixture(autouse=True)
def own_outputs(tmp_path, monkeypatch):
    monkeypatch.setenv("CLMSM_OUTPUTS", str(tmp_path / "outputs"))
    monkeypatch.setenv("CLMSM_PROFILE", "smoke")
    monkeypatch.chdir(tmp_path)


def python_in(page, heading):
    text = (ROOT / page).read_text(encoding="utf-8").partition(f"# {heading}\n")[2]
    return "\n".join(re.findall(r"```python\n(.*?)```", re.split(r"\n## ", text)[0], re.DOTALL))


def test_the_readmes_way_from_a_folder_to_a_scored_encoder(tmp_path):
    (tmp_path / "my-procedures").mkdir()
    for number, recipe in enumerate(sample_recipes(120)):
        steps = "".join(f"1. {step}\n" for step in recipe.steps)
        (tmp_path / "my-procedures" / f"{number}.md").write_text(f"# {recipe.title}\n\n{steps}")
    exec(python_in("README.md", "Train an encoder from Python"), {})
    scores = results()
    assert set(scores.task) == {"pretraining", "propara"} and scores.value.notna().all()
    assert scores.changes.str.contains("corpus=").all()  # so they replace no result of the profile's corpus


@pytest.mark.parametrize(
    ("heading", "expected"),
    [
        ("A new loss or masking rule", {"", "loss=cosine_loss", "masking=mask_last_step"}),
        ("A sweep", {"", "pretraining.alpha=0.01", "pretraining.alpha=0.5"}),
    ],
)
def test_the_manuals_changes_keep_their_results_beside_the_baselines(heading, expected):
    exec(python_in("docs/changing-it.md", heading), {"__name__": "__main__"})
    losses = results().query("score == 'masked_step_loss'")
    assert sorted(each.partition("#")[0] for each in losses.changes) == sorted(expected)
    listed = json.loads((Run.open().outputs / "results.json").read_text())["results"]
    files = [Run.open().outputs / name for each in listed for name in each["predictions"]]
    assert len({file.read_bytes() for file in files}) == len(files) >= 3


def test_the_manuals_objective_is_trained_and_compared(tmp_path):
    example = python_in("docs/changing-it.md", "An objective of your own, compared fairly")
    exec(
        example.replace("width=128", "width=32").replace("[0, 1, 2]", "[0]"),
        names := {"__name__": "__main__"},
    )
    table = names["found"].table
    assert set(table.outcome) == {"open"} and table.difference.abs().max() > 0
    assert (tmp_path / "step-order.png").stat().st_size


def test_a_loss_and_a_masking_rule_are_the_ones_trained_with():
    def first_three(steps, rng):
        return np.arange(sum(map(len, steps))) < 3

    def counting(outputs):
        return 0 * outputs.masked_loss + len(outputs.targets) / len(outputs.anchor)

    encoder = pretrain(
        loss=counting, masking=first_three, run=Run.open().set("pretraining.predicted_tokens=0")
    )
    assert {row["loss"] for row in encoder.summary["history"]} == {9}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"loss": lambda outputs: outputs.anchor.sum(1)}, "one number"),
        ({"masking": lambda steps, rng: [True] * len(steps)}, "True or False for each"),
        ({"arrange": lambda steps, rng: [len(steps)]}, "indices of a recipe"),
        ({"arrange": lambda steps, rng: []}, "indices of a recipe"),
        ({"loss": len, "variant": "untouched"}, "takes no objective"),
        ({"variant": "clmsn"}, "no variant"),
    ],
)
def test_a_wrong_function_says_what_is_wanted(given, message):
    with pytest.raises(InputError, match=message):
        pretrain(**given)


def test_msm_needs_no_triplets_and_clmsm_says_the_ways_out_before_training(capsys):
    run, corpus = Run.open().set("triplets.name_encoder=no/such-model"), build_corpus(PROTOCOLS)
    with pytest.raises(InputError, match=r"--variant msm.*group.*same_dish"):
        pretrain(corpus, run=run)
    assert "Building mlm-head" not in capsys.readouterr().err
    encoder = pretrain(corpus, variant="msm", run=run)
    assert encoder.summary["updates"] == 4
    with pytest.raises(InputError, match="No dish was held out"):
        evaluate(encoder)


def test_groups_give_triplets_and_too_few_are_warned_of_before_training(capsys):
    grouped = [
        Procedure((*each.steps, last), f"{each.title} {last}", topic=each.title)
        for each in PROTOCOLS
        for last in ("Freeze it.", "Use it at once.")
    ]
    pretrain(build_corpus(grouped))
    assert re.search(r"(?s)only \d\d? triplets.*--variant msm.*Building mlm-head", capsys.readouterr().err)


def test_triplets_of_another_corpus_are_refused():
    with pytest.raises(InputError, match="another corpus"):
        pretrain(build_corpus(PROTOCOLS), mine_triplets())


def test_a_new_data_set_and_a_new_tracker_need_no_change_to_the_library():
    def in_the_soil(train):
        return lambda text, names: Grid(
            text, tuple(Track(n, ("soil",) * (len(text.steps) + 1)) for n in names)
        )

    data = TrackingData(
        "mine", "my grids", SAMPLE, lambda: [{n: sample_processes(n)[:3] for n in ("train", "dev", "test")}]
    )
    neural, rule = finetune(data), finetune(data, method=in_the_soil)
    assert (
        set(evaluate(neural, rule).system) == {"one-pass-untouched", "in-the-soil"} == set(results().system)
    )
    assert rule.predictions()[0][0].tracks[0].states[0] == "soil"
    assert track("Rain falls.", ["rain"], model=neural).entities == ("rain",)


def test_results_has_a_row_for_each_committed_score_wherever_the_outputs_go():
    assert results().empty and "value" in results().columns
    with pytest.raises(InputError, match="no results named 'referense'"):
        results("referense")
    (row,) = results("reference").query("system == 'aqa' and split == 'test' and score == 'f1'").itertuples()
    assert row.low < row.value == 61.9 < row.high
