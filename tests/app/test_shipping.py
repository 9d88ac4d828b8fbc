"""What lies behind the shipped tracker and the entity proposer."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from safetensors.torch import load_file

from clmsm_lib import Grid, InputError, Procedure, Track
from clmsm_lib.app.adapter_training import Answers, merged, train_on_answers
from clmsm_lib.app.labelled import labelled_grids
from clmsm_lib.app.proposal import load_proposer, proposal_scores, save_proposer, train_proposer
from clmsm_lib.app.retraining import retrain
from clmsm_lib.app.settings import Course, ProposalSettings
from clmsm_lib.config import Optimiser, Speed, assignments
from clmsm_lib.data.propara import Label, worker_grid
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages import tracking
from clmsm_lib.tracking.adapters import Adapters
from clmsm_lib.tracking.reading import Reading, full_example
from clmsm_lib.tracking.stored import adapted_tracker, load_tracker, save_tracker
from clmsm_lib.training.encoders import load_tokenizer

FIXTURES = Path(__file__).parents[1] / "fixtures"
STORY = Procedure(("Pour the water from a bowl into a pan.", "Boil it into steam.", "Steam fills the oven."))
GOLD = Grid(
    STORY, (Track("water", ("bowl", "pan", "-", "-")), Track("steam; vapour", ("-", "-", "?", "oven")))
)
WORKER = [
    Label(1, "move", ("Water",), "?", "a Bowl"),
    Label(2, "destroy", ("water",), "pan", "-"),
    Label(2, "create", ("vapour",), "-", "?"),
    Label(3, "move", ("steam",), "pan", "oven"),
]


def test_a_workers_events_become_a_grid():
    water, steam = worker_grid(GOLD, WORKER).tracks
    assert (water.states, steam.states) == (("?", "a bowl", "-", "-"), ("-", "-", "pan", "oven"))


def test_the_gold_place_weighs_as_much_as_all_the_workers(tiny_encoder):
    reading = Reading.of(STORY.steps, GOLD.entities, load_tokenizer(tiny_encoder))
    example = full_example(reading, GOLD, [worker_grid(GOLD, WORKER), GOLD])
    votes = zip(example.voted.tolist(), example.right, example.vote_weights.tolist(), strict=True)
    first = {reading.places[row.int().argmax()]: weight for stay, row, weight in votes if stay == 0}
    assert first == {"bowl": 0.75, "?": 0.25}
    assert example.tag_weights.tolist() == [0.5, 0.25, 0.25]


def test_merged_steps_keep_the_states_between_them():
    grids = [merged(GOLD, np.random.default_rng(seed)) for seed in range(20)]
    assert {grid.tracks[0].states for grid in grids} == {
        ("bowl", "pan", "-", "-"),
        ("bowl", "-", "-"),
        ("bowl", "pan", "-"),
        ("bowl", "-"),
    }
    assert {" ".join(grid.procedure.steps) for grid in grids} == {" ".join(STORY.steps)}


def test_adapters_learn_a_grid_and_are_stored_without_their_base(tiny_encoder, tmp_path):
    adapters = Adapters(base=str(tiny_encoder), rank=2, frozen_layers=1)
    model, course = (
        adapted_tracker(adapters, seed=0),
        Course(epochs=1, optimiser=Optimiser(learning_rate=3e-3)),
    )
    train_on_answers(model, [Answers(GOLD, [GOLD])] * 60, course, Speed(), 0, tmp_path, lambda _: 0.0)
    save_tracker(model, tmp_path / "kept", {})
    assert sorted(file.name for file in (tmp_path / "kept").iterdir()) == ["clmsm.json", "heads.safetensors"]
    loaded = load_tracker(tmp_path / "kept")
    assert loaded.track(STORY, GOLD.entities) == GOLD
    adapted = {name: weight for name, weight in loaded.encoder.named_parameters() if weight.requires_grad}
    assert all("layer.1." in name and weight.any() for name, weight in adapted.items()) and len(adapted) == 12

    (tmp_path / "kept" / "heads.safetensors").write_bytes(b"cut short")
    with pytest.raises(InputError, match="damaged"):
        load_tracker(tmp_path / "kept")


def test_the_proposer_learns_what_changes_and_keeps_it_when_saved(tiny_encoder, tmp_path):
    labelled = Grid(STORY, (*GOLD.tracks, Track("oven", ("?",) * 4)))
    settings = ProposalSettings(base=str(tiny_encoder), layers=1, epochs=120)
    save_proposer(train_proposer([labelled], settings, Speed(), tmp_path), tmp_path, {})
    propose = load_proposer(tmp_path)
    assert propose(STORY) == ("water", "steam")
    assert propose(Procedure(("...",))) == ()

    (tmp_path / "head.safetensors").write_bytes(b"cut short")
    with pytest.raises(InputError, match=r"damaged\. Copy or train the entity proposer"):
        load_proposer.__wrapped__(tmp_path)


def test_proposals_are_scored_by_their_last_words():
    assert proposal_scores(lambda _: ["hot water", "oven", "pan"], [GOLD]) == {
        "precision": 33.3,
        "recall": 50.0,
    }


def test_the_held_out_procedures_are_not_among_those_trained_on():
    train, dev, test = (
        {
            grid.procedure.title.lower()
            for name in ("procedures", "idiomatic")
            for grid in labelled_grids(split, name)
        }
        for split in ("train", "dev", "test")
    )
    assert train.isdisjoint(dev | test) and dev.isdisjoint(test)


def test_the_first_stored_format_of_each_tracker_opens(tmp_path, monkeypatch):
    """Each tensor repeats 23 values, to keep the archive small. The base model has a relative path."""
    with tarfile.open(FIXTURES / "trackers-v1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(FIXTURES)
    procedure = Procedure(("Peel the banana.", "Add milk."))
    for name, state in {"one-pass": "-", "tslm": "-", "adapted": "peel"}.items():
        model = load_tracker(tmp_path / name)
        assert model.track(procedure, ["milk"]).tracks[0].states == (state,) * 3
        for weight, stored in load_file(tmp_path / name / "heads.safetensors").items():
            assert model.state_dict()[weight].equal(stored.float())
    proposer = load_proposer(tmp_path / "proposer")
    assert proposer(procedure) == ("add milk",)
    assert proposer.head.scores(*proposer.read(procedure))[0].item() == pytest.approx(-11.964, abs=1e-2)


def test_retraining_writes_a_tracker_its_card_and_its_scores(tiny_encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(tracking, "labelled_grids", lambda *which: labelled_grids(*which)[::16])
    member = {"adapters": {"base": str(tiny_encoder), "frozen_layers": 1}, "epochs": 1, "propara_passes": 1}
    best = {"default": member, "ensemble": {"large": member, "default_seeds": 2, "draws": 4}}
    run = Run.open("smoke", ["name=retraining", *assignments(best, "best.")])
    scores = retrain(run, "default", tmp_path / "made", publishing=False)["model-labelled procedures, test"]
    assert (
        f"| model-labelled procedures, test | {scores['f1']:.1f} ["
        in (tmp_path / "made/MODEL_CARD.md").read_text()
    )
    assert "| built-in sample, test | `world` |" in (tmp_path / "made/world/MODEL_CARD.md").read_text()
    world = json.loads((tmp_path / "made/world/clmsm.json").read_text())["settings"]
    assert (world["base"], world["layers"]) == (str(tiny_encoder), 2)  # the tracker's base, which has two
    assert load_tracker(tmp_path / "made").decoding.slope != 1
    assert "built-in sample, test" in retrain(run, "best", None, publishing=False)
    assert any(run.outputs.glob("predictions/propara/best/*/seed0.test.tsv"))
    with pytest.raises(InputError, match="sample cannot be published"):
        retrain(run, "default", None, publishing=True)


def test_retraining_the_world_model_names_a_base_that_cannot_be_loaded(tiny_encoder, smoke, tmp_path):
    base = shutil.copytree(tiny_encoder, tmp_path / "base")
    (base / "config.json").write_text('{"model_type": "unheard-of"}')
    with pytest.raises(InputError, match="no model that can be loaded"):
        retrain(smoke.set(f"best.world.base={base}"), "world", None, publishing=False)
