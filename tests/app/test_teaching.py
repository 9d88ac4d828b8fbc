"""`clmsm finetune FILE` from the shipped tracker. The procedures and their corrections are model-written."""

import contextlib
import io
import json

import pytest

from clmsm_lib import Grid, Procedure, Track, evaluate, finetune, shipped, track
from clmsm_lib.app.labelled import labelled_grids
from clmsm_lib.app.tracking.corrections import load_corrections, save_corrections
from clmsm_lib.app.world.fine_tuning import differences
from clmsm_lib.app.world.reader import ReaderConfig
from clmsm_lib.app.world.tracker import WorldModel, save_world
from clmsm_lib.procedure import Followed
from clmsm_lib.tracking.adapters import Adapters
from clmsm_lib.tracking.stored import adapted_tracker, load_tracker, save_tracker

CORRECTED = {
    "near": (  # the shipped model puts the cumin in the pot
        ["Put the lentils in a pot.", "Hold the cumin near the pot.", "Put the pot in the oven."],
        {"lentils": ("?", "pot", "pot", "pot"), "cumin": ("?", "?", "?", "?")},
    ),
    "binned": (["Put the crusts in a dish.", "Bin the crusts."], {"crusts": ("?", "dish", "-")}),
    "frozen": (  # no world model can turn one thing into another
        ["Pour the water into the tray.", "Put the tray in the freezer.", "Freeze it into ice."],
        {"water": ("?", "tray", "tray", "-"), "ice": ("-", "-", "-", "tray")},
    ),
}


@pytest.fixture(scope="module")
def taught(shipped_base, tmp_path_factory):
    """The new tracker's folder, and what was said while it learnt."""
    folder, said = tmp_path_factory.mktemp("teaching"), io.StringIO()
    with (folder / "corrected.jsonl").open("w") as file:
        for name, (steps, states) in CORRECTED.items():
            record = track(steps, [*states]).to_dict()
            for entity in record["entities"]:
                entity["states"] = states[entity["name"]]
            print(json.dumps({"id": name, **record}), file=file)
    with contextlib.redirect_stderr(said):
        finetune(folder / "corrected.jsonl", out=folder / "mine")
    return folder / "mine", said.getvalue()


def test_the_corrected_states_hold_with_their_chains(taught):
    results = {name: track(steps, [*states], model=taught[0]) for name, (steps, states) in CORRECTED.items()}
    for name, (_, states) in CORRECTED.items():
        assert {each.name: each.states for each in results[name].tracks} == states
    assert results["near"].tracks[0].within[-1] == ("pot", "oven")
    assert [each.within[-1] for each in results["frozen"].tracks] == [(), ("tray", "freezer")]


def test_what_cannot_be_learnt_is_named_and_the_rest_carries_over_to_other_text(taught):
    folder, said = taught
    assert "frozen: ice after step 0, 1, 2" in said
    assert "near: " not in said and "binned: " not in said and "its events" not in said
    steps = ["Put the shells in a cup.", "Bin the shells."]
    assert track(steps, ["shells"]).tracks[0].states[-1] == "cup"
    assert track(steps, ["shells"], model=folder).tracks[0].states[-1] in ("?", "-")  # out of the cup


def test_the_grid_tracker_is_left_alone_when_only_commands_are_corrected(taught):
    ours, theirs = (each / "heads.safetensors" for each in (taught[0], shipped.folder("tracker")))
    assert ours.read_bytes() == theirs.read_bytes()


def test_curds_dev_part_falls_by_two_points_at_most(taught, public):
    public("curd")
    scores = evaluate("default", taught[0], task="curd", intervals=False).set_index(["score", "system"])
    assert scores.value["mean_of_kinds", "mine"] >= scores.value["mean_of_kinds", "default"] - 2


def test_a_corrected_description_holds_and_changes_few_other_answers(tiny_encoder, tmp_path, monkeypatch):
    """An untrained tracker stands in for the shipped one."""
    start = tmp_path / "shipped" / "tracker"
    start.mkdir(parents=True)
    save_tracker(adapted_tracker(Adapters(base=str(tiny_encoder), frozen_layers=1), seed=0), start, {})
    config = ReaderConfig(base=str(tiny_encoder), layers=1, adapted=0, heads=1)
    save_world(WorldModel(config), start / "world", {})
    monkeypatch.setattr(shipped, "folder", lambda name: tmp_path / "shipped" / name)
    record = {"steps": ["Rain falls on the hill."], "entities": [{"name": "rain", "states": ["-", "hill"]}]}
    (tmp_path / "rain.json").write_text(json.dumps(record))
    mine = finetune(tmp_path / "rain.json").path
    assert track(record, model=mine).tracks[0].states == ("-", "hill")
    others = [own.query for own in labelled_grids("train", "procedures") if own.procedure.topic == "science"]
    before, after = (load_tracker(folder).track_all(others) for folder in (start, mine))
    states = sum(len(each.states) for grid in before for each in grid.tracks)
    assert sum(len(each) for each in map(differences, before, after)) < 0.05 * states


def test_a_corrected_state_keeps_its_mixture_only_if_all_of_that_moved_with_it(tmp_path):
    procedure = Procedure(("Mix.",))
    chains = {"soy": ("sauce", "jug"), "honey": ("sauce", "jug"), "egg": ("batter", "bowl")}
    chains |= {"milk": ("batter", "bowl"), "wok": ("stove",), "bowl": ()}

    def tracker(procedure, entities):
        tracks = (
            Followed(name, ("?", ("?", *chains[name])[-1]), (0.5,), ((), chains[name])) for name in entities
        )
        return Grid(procedure, tuple(tracks))

    def grid(place, *names):
        return Grid(procedure, tuple(Track(name, ("?", place)) for name in names))

    save_corrections([grid("cup", "soy"), grid("wok", "Soy", "honey", "egg")], tmp_path, [])
    corrections, names = load_corrections(tmp_path), ["soy", "honey", "egg", "milk"]
    soy, _, egg, milk = corrections.track(tracker, Procedure((" mix. ",)), names).tracks
    assert (soy.within[1], egg.within[1]) == (("sauce", "wok", "stove"), ("wok", "stove"))
    assert (milk.within[1], milk.confidences, soy.confidences) == (("batter", "bowl"), (0.5,), (1.0,))
    assert corrections.track(tracker, Procedure(("Stir.",)), ["soy"]).tracks[0].states == ("?", "jug")
