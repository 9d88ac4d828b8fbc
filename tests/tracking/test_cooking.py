import json

import pytest

from clmsm_lib import Grid, InputError, Procedure, Track, finetune
from clmsm_lib.data.cooking import read_koala, read_npn, read_r2vq_questions
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages.tracking import cooking_data
from clmsm_lib.tracking.baselines import last_mentioned_location, most_common_location

SPLITS = ("train", "dev", "test")


def npn_record(split):
    return {
        "id": split,
        "split": split,
        "ingredient_list": ["brown_sugar", "salt"],
        "text": {"10": ["chill", "it"], "0": ["put", "sugar", "in", "bowl"], "2": ["wait"]},
        "verb": {"0": ["put"], "2": ["<NO_CHANGE>"], "10": ["chill"]},
        "ingredients": {"0": [0], "10": [0, 1]},
        "events": {
            "0": {"location": ["bowl", "pan"]},
            "10": {"location": ["fridge"], "temperature": ["cold"]},
        },
    }


def koala_records(split):
    sentences = [{"sentence": "put egg in bowl"}, {"sentence": "pour into pan"}]
    tracks = {"egg": (["?", "bowl", "pan"], ["E", "E"]), "oil": (["-", "pan", "pan"], ["O", "E"])}
    return [
        {
            "id": split,
            "entity": name,
            "sentence_list": sentences,
            "gold_loc_seq": places,
            "gold_state_seq": tags,
        }
        for name, (places, tags) in tracks.items()
    ]


@pytest.fixture
def data(tmp_path):
    for name, make in (("npn", npn_record), ("npn-koala", koala_records)):
        (tmp_path / name).mkdir()
        for split in SPLITS:
            (tmp_path / name / f"{split}.json").write_text(json.dumps(make(split)))
    return tmp_path


def test_the_original_files_and_tslms_list_read_alike(data, tmp_path_factory):
    listed = tmp_path_factory.mktemp("listed")
    (listed / "npn_data.json").write_text(json.dumps([npn_record(split) for split in SPLITS]))
    assert read_npn(listed) == read_npn(data / "npn")
    (grid,) = read_npn(listed).splits["dev"]
    assert grid.procedure.steps == ("put sugar in bowl", "wait", "chill it")
    assert grid.tracks == (
        Track("brown sugar", ("", "bowl", "", "refrigerate")),
        Track("salt", ("", "", "", "refrigerate")),
    )


def test_bad_records_are_counted_until_most_are_bad(data):
    (data / "npn" / "bad.json").write_text(
        json.dumps([{"split": "dev"}, {**npn_record("dev"), "ingredients": {"0": [7]}}])
    )
    assert read_npn(data / "npn").skipped == {"missing 'text'": 1, "malformed": 1}
    (data / "npn" / "worse.json").write_text("{")
    with pytest.raises(InputError, match="Most records"):
        read_npn(data / "npn")


def test_koala_records_join_into_a_recipe(data):
    (grid,) = read_koala(data / "npn-koala", "test")
    assert grid.tracks == (Track("egg", ("?", "bowl", "pan")), Track("oil", ("-", "-", "pan")))


def test_both_trackers_train_on_both_layouts(data, monkeypatch, smoke):
    monkeypatch.setenv("CLMSM_DATA", str(data))
    run = Run.open("smoke", ["data=public-or-sample"])
    found = {}
    for data_set in cooking_data(run):
        for kind in ("one-pass", "tslm"):
            system = finetune(data_set, method=kind, run=smoke)
            result = system.result("test")
            found[result.task, kind] = (result.data, *result.scores)
            assert system.predictions()[0][0].entities == data_set.grids("test")[0].entities
    assert found["npn", "tslm"] == found["npn", "one-pass"] == ("NPN-Cooking", "location_accuracy")
    assert found["npn-koala", "tslm"] == ("NPN-Cooking, KOALA split", "change_f1")


def test_a_stand_in_is_never_filed_under_npns_name(smoke):
    (data_set,) = cooking_data(smoke)
    result = finetune(data_set, method=most_common_location, run=smoke).result("test")
    assert (result.task, result.data) == ("sample-cooking", "built-in sample")
    for fold in data_set.folds:
        assert {grid.procedure.id for grid in fold["train"]}.isdisjoint(
            grid.procedure.id for grid in fold["test"]
        )


def test_baselines():
    train = [Grid(Procedure(("a", "b", "c")), (Track("egg", ("", "big bowl", "bowl", "pan")),))]
    recipe = Procedure(("Wash it.", "Tip the bowl into pans.", "Wait."))
    assert most_common_location(train)(recipe, ["egg"]).tracks[0].states == ("bowl",) * 4
    assert last_mentioned_location(train)(recipe, ["egg"]).tracks[0].states == ("bowl", "bowl", "pan", "pan")


def test_r2vq(public):
    recipes = read_r2vq_questions(public("r2vq"))
    assert (len(recipes), sum(len(questions) for _, questions in recipes)) == (64, 604)
    assert not any(
        step[0].isdigit() and step.endswith(".") and len(step) < 4
        for g, _ in recipes
        for step in g.procedure.steps
    )
