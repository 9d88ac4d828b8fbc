import json
import os
from pathlib import Path

import pytest
from typer.testing import CliRunner

from clmsm_lib import Grid, Procedure, Track, evaluate, finetune
from clmsm_lib.cli import app
from clmsm_lib.data.curd import read_curd
from clmsm_lib.data.openpi import read_openpi
from clmsm_lib.data.where import Question
from clmsm_lib.data.xwlp import read_xwlp
from clmsm_lib.errors import InputError
from clmsm_lib.metrics.where import is_right, measure_where
from clmsm_lib.pipeline.stages.tracking import where
from clmsm_lib.tracking.baselines import last_named_vessel

FLAPJACKS = {
    "2 cups rolled oats": ['create_ing(ing0, "2 cups rolled oats")'],
    "1 (8 ounce) jar honey, warmed": ['create_ing(ing1, "honey")'],
    "3 figs": ['create_ing(ing2, "3 figs")'],
    "Tip the oats into a deep bowl.": ['create_tool(t0, "big deep bowl")', "put(ing0, t0)"],
    "Stir in the honey.": ['combine({ing0, ing1}, ing3, "paste", "")'],
    "Lay the figs on a plate.": ['create_tool(t1, "plate")', "put({ing2}, t1)"],
    "Bake the paste in a tin.": [
        'create_tool(t2, "tin")',
        'create_tool(t3, "oven")',
        "put(ing3, t2)",
        'cook(ing3, t3, ing4, "slab", "")',
    ],
    "Halve it.": ['separate(ing4, ing5, "half", ing6, "half", "")', "remove(ing2, t1)"],
}


def test_commands_give_a_grid_and_questions(tmp_path):
    lines = (
        f"<line><originaltext>{text} </originaltext><annotation>{command}</annotation></line>"
        for text, commands in FLAPJACKS.items()
        for command in commands
    )
    (tmp_path / "Fig-Flapjacks.rcp_tagged.xml").write_text(f"<recipe>{''.join(lines)}</recipe>")
    (recipe,) = read_curd(tmp_path)
    assert recipe.grid.tracks == (
        Track("rolled oats", ("?", "deep bowl", "deep bowl", "deep bowl", "tin", "?")),
        Track("honey", ("?", "?", "deep bowl", "deep bowl", "tin", "?")),
        Track("figs", ("?", "?", "?", "plate", "plate", "?")),
    )
    assert recipe.questions == (
        ("rolled oats", 1, ("big deep bowl",), "named"),
        ("honey", 2, ("big deep bowl",), "implied"),
        ("rolled oats", 3, ("big deep bowl",), "stays"),
        ("honey", 3, ("big deep bowl",), "stays"),
        ("figs", 3, ("plate",), "named"),
        ("rolled oats", 4, ("tin", "oven"), "carried"),
        ("honey", 4, ("tin", "oven"), "carried"),
        ("figs", 4, ("plate",), "stays"),
    )


def write_protocol(folder, number):
    def thing(kind, name):
        return {"type": kind, "display_name": name}

    def event(kind, order, word="", sentence=0, **inputs):
        return {**thing(kind, word), "step": order, "word_spans": [[sentence, 0]], "inputs": inputs}

    nodes = {
        "broth": thing("rg", "broth"),
        "it": thing("rg", "it"),
        "dye": thing("rg", "“blue” dye"),
        "flask": thing("loc", "flask"),
        "vessel": thing("loc", "vessel"),
        "add": event("transfer_op", 4, "Add", 2, a="dye", site="it"),
        "pour": event("transfer_op", 1, "Pour", 1, a="broth", site="flask"),
        "same": event("co_ref_of", 2, a="broth", b="it"),
        "never": event("co_ref_of", 3, a="dye", b="flask"),
        "alias": event("co_ref_of", 5, a="flask", b="vessel"),
        "misplaced": event("transfer_op", 6, "Decant", 3, a="broth", site="vessel"),
    }
    sentences = ["Staining", "Pour broth into a flask.", "Add “blue” dye to it.", "Swirl the vessel."]
    graph = {"graph": {"sentences": sentences}, "nodes": [{"id": k, "data": v} for k, v in nodes.items()]}
    (folder / str(number)).mkdir(parents=True)
    (folder / str(number) / f"proto_{number}.peg").write_text(json.dumps(graph))


def test_a_graph_gives_a_grid_and_questions(tmp_path):
    write_protocol(tmp_path, 1)
    (protocol,) = read_xwlp(tmp_path)
    assert protocol.questions == (
        ("broth", 1, ("flask", "vessel"), "named"),
        ("“blue” dye", 2, ("flask", "vessel"), "implied"),
    )
    assert protocol.grid.tracks[1].states == ("?", "?", "flask", "flask")


def test_any_tracker_is_scored_beside_the_rule(tmp_path, monkeypatch, smoke):
    for number in range(20):
        write_protocol(tmp_path / "xwlp", number)
    monkeypatch.setenv("CLMSM_DATA", str(tmp_path))
    stored = finetune("xwlp", name="mine", run=smoke)
    scores = evaluate(stored, task="xwlp", split="test").set_index(["system", "score"])["value"]
    assert list(scores["mine"].index) == ["mean_of_kinds", "named", "implied"]
    assert list(scores["last-named-vessel"]) == [100] * 3

    printed = CliRunner().invoke(app, ["evaluate", "xwlp", str(stored.path), "--format", "json"]).stdout
    assert [list(own.values()) for own in json.loads(printed).values()] == [
        list(scores[name].round(1)) for name in ("mine", "last-named-vessel")
    ]
    for given, message in (
        ({"task": "propara"}, "no where-questions"),
        ({"task": "xwlp", "split": "all"}, "Choose train, dev or test"),
        ({"task": "xwlp"}, "no tracker"),
    ):
        with pytest.raises(InputError, match=message):
            evaluate(tmp_path, **given)


def test_the_rule_takes_only_vessels_that_two_procedures_have():
    places = (("Tube #1", "buffer"), ("new tube", "dish"), ("dish", "?"))
    train = [Grid(Procedure(("a",)), (Track("cells", states),)) for states in places]
    steps = ("Fill a dish with buffer.", "Spin 1 min.", "Empty the dish into tubes.")
    states = last_named_vessel(train)(Procedure(steps), ["cells"]).tracks[0].states
    assert states[1:] == ("dish", "dish", "tube")


@pytest.mark.parametrize("content", ["<recipe><line>", "<recipe><line/></recipe>"])
def test_a_damaged_recipe_is_named(tmp_path, content):
    (tmp_path / "Torn.rcp_tagged.xml").write_text(content)
    with pytest.raises(InputError, match=r"Torn.*Get it again"):
        read_curd(tmp_path)


@pytest.mark.parametrize(
    ("name", "read"), [("curd", read_curd), ("xwlp", read_xwlp), ("openpi", read_openpi)]
)
def test_the_questions_are_the_published_ones(public, name, read):
    found = read(public(name))
    if "CLMSM_ORACLES" not in os.environ:
        pytest.skip("needs the where-questions under CLMSM_ORACLES")
    for split in ("train", "dev", "test"):
        lines = Path(os.environ["CLMSM_ORACLES"], "where", name, f"{split}.jsonl").read_text().splitlines()
        expected = {record["id"]: record for record in map(json.loads, lines)}
        ours = {each.grid.procedure.id: each for each in found if each.split == split}
        assert ours.keys() == expected.keys()
        for key, record in expected.items():
            procedure = ours[key].grid.procedure
            assert (procedure.title, list(procedure.steps)) == (record["title"], record["steps"])
            asked = [(q["entity"], q["step"], tuple(q["places"]), q["kind"]) for q in record["questions"]]
            assert sorted(ours[key].questions) == sorted(asked), key


@pytest.mark.parametrize(
    ("answer", "place", "right"),
    [
        ("the Bowls", "large bowl ", True),
        ("dish", "serving dishes", True),
        ("glasses", "glass", True),
        ("plates", "plate", True),
        ("bowl", "mixing bowl 2", True),
        ("baking dish", "baking sheet", False),
        ("pan", "pane", False),
        ("?", "bowl", False),
        ("-", "2", False),
    ],
)
def test_an_answer_is_judged_by_its_last_word(answer, place, right):
    assert is_right(answer, ["oven", place]) is right


def test_kinds_weigh_alike_however_many_questions_they_have():
    grid = Grid(Procedure(("a", "b")), (Track("egg", ("?", "bowl", "pan")),))
    named, carried = Question("egg", 1, ("bowl",), "named"), Question("egg", 2, ("tin",), "carried")
    scores = measure_where([[named] * 3, [named, carried]], [[grid, grid]])
    assert {name: own.value for name, own in scores.items()} == {
        "mean_of_kinds": 50,
        "named": 100,
        "carried": 0,
    }
    interval = scores["mean_of_kinds"].estimate()
    assert (interval.low, interval.high) == (50, 100)  # a resample may lack the second procedure


def test_folds_leave_the_test_part_alone(smoke):
    parts, crossed = where(smoke.source("curd")), where(smoke.source("curd"), folds=5)
    assert all(parts.grids(split) for split in ("train", "dev", "test"))
    pooled = {*parts.grids("train"), *parts.grids("dev")}
    assert len(crossed.grids("test")) == len(pooled) and set(crossed.grids("test")) == pooled
    assert all(set(fold["train"]) == pooled - set(fold["test"]) for fold in crossed.folds)


def test_the_sample_stands_in_and_its_own_grids_answer_every_question(smoke):
    data = where(smoke.source("curd"), sparse=False)
    gold = {grid.procedure.id: grid for grid in data.grids("dev")}
    assert data.validate(lambda queries: [gold[procedure.id] for procedure, _ in queries]) == 100
    for method in (last_named_vessel, "one-pass"):
        scores = evaluate(finetune("curd", method=method, run=smoke))
        assert set(scores["task"]) == {"sample-curd"}
        assert {"mean_of_kinds", "named", "carried", "stays"} <= set(scores["score"])
