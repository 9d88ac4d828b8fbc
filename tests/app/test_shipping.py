"""What lies behind the shipped tracker and the entity proposer."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from safetensors.torch import load_file

from clmsm_lib import Grid, InputError, Procedure, Track
from clmsm_lib.app.labelled import labelled_grids
from clmsm_lib.app.retraining import adapters, ensemble, reader, retrain, shared
from clmsm_lib.app.retraining.adapters import Schedule, merged, train_adapters, worker_grid
from clmsm_lib.app.retraining.proposer import proposal_scores, train_proposer
from clmsm_lib.app.settings import BestSettings, best_settings
from clmsm_lib.app.stored import save_head
from clmsm_lib.app.tracking.proposal import FORMAT, ProposerConfig, load_proposer
from clmsm_lib.config import Rates, Speed, assignments
from clmsm_lib.data.propara import Label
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
    model = adapted_tracker(Adapters(base=str(tiny_encoder), rank=2, frozen_layers=1), seed=0)
    schedule = Schedule(Rates(learning_rate=3e-3), epochs=1)
    train_adapters(model, [(GOLD, [GOLD])] * 60, schedule, Speed(), 0, tmp_path, lambda _: 0.0)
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
    grid = Grid(STORY, (*GOLD.tracks, Track("oven", ("?",) * 4)))
    config = ProposerConfig(base=str(tiny_encoder), layers=1)
    head = train_proposer([grid], config, 120, Speed(), tmp_path).head
    save_head(head, FORMAT, {"settings": config.model_dump()}, tmp_path)
    propose = load_proposer(tmp_path)
    assert propose(STORY) == ("water", "steam")
    assert propose(Procedure(("...",))) == ()

    (tmp_path / "head.safetensors").write_bytes(b"cut short")
    with pytest.raises(InputError, match=r"damaged\. Copy or train the entity proposer"):
        load_proposer(tmp_path)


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


@pytest.fixture
def run(smoke, monkeypatch):
    """Retraining on the tiny encoder, with few procedures, members and draws."""

    def briefly(model, examples, *others):
        return train_adapters(model, examples[:12], *others)

    for module in (shared, reader):
        monkeypatch.setattr(module, "labelled_grids", lambda *which: labelled_grids(*which)[::16])
    monkeypatch.setattr(adapters, "train_adapters", briefly)
    monkeypatch.setattr(ensemble, "_SMALL_MEMBERS", 1)
    monkeypatch.setattr(ensemble, "_DRAWS", 4)
    return smoke.set("name=retraining", "best.base=tiny")


def test_retraining_writes_a_tracker_its_card_and_its_scores(run, tiny_encoder, tmp_path):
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
    assert (run.outputs / "predictions/propara/best/seed0.test.tsv").is_file()
    with pytest.raises(InputError, match="sample cannot be published"):
        retrain(run, "default", None, publishing=True)


def test_retraining_writes_the_proposer_and_its_card(run, tmp_path):
    scores = retrain(run, "entities", tmp_path, publishing=False)["built-in sample, dev"]
    row = f"| built-in sample, dev | {scores['precision']} | {scores['recall']} |"
    assert row in (tmp_path / "MODEL_CARD.md").read_text()
    assert load_proposer(tmp_path)(STORY)


def test_one_setting_changes_alone_and_an_unknown_one_is_refused(smoke):
    changed = best_settings(smoke.set("best.own_data.optimiser.learning_rate=0.5").settings).own_data
    assert (changed.optimiser.learning_rate, changed.optimiser.head_learning_rate) == (0.5, 5e-4)
    assert len(list(assignments(BestSettings().model_dump()))) <= 10
    with pytest.raises(InputError, match=r"best\.decoding: there is no such setting"):
        best_settings(smoke.set("best.decoding.slope=2").settings)


def test_retraining_the_world_model_names_a_base_that_cannot_be_loaded(tiny_encoder, smoke, tmp_path):
    base = shutil.copytree(tiny_encoder, tmp_path / "base")
    (base / "config.json").write_text('{"model_type": "unheard-of"}')
    with pytest.raises(InputError, match="no model that can be loaded"):
        retrain(smoke.set(f"best.base={base}"), "world", None, publishing=False)
