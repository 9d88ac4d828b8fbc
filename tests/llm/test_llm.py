import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clmsm_lib.data.propara import read_rows, read_split, write_actions
from clmsm_lib.data.sample import sample_processes
from clmsm_lib.errors import InputError
from clmsm_lib.pipeline.stages.llm import EXCHANGES, few_shot
from clmsm_lib.pipeline.stages.tracking import fitted, propara
from clmsm_lib.procedure import Grid, Procedure, Track
from clmsm_lib.tracking import llm
from clmsm_lib.tracking.baselines import no_change

TRAINING = sample_processes("train")
MELTING = Procedure(("Put the ice in a pan.", "Heat it."), id="1")


def read_back(grid):
    return tuple(llm.parse_reply(llm.answer(grid), grid.entities, len(grid.procedure.steps)).values())


def test_the_prompt_and_the_answer_worked_by_hand():
    grid = Grid(MELTING, (Track("ice; cubes", ("?", "pan", "-")), Track("water", ("-", "-", "pan"))))
    assert llm.question(MELTING, grid.entities) == (
        "1. Put the ice in a pan.\n2. Heat it.\nEntities: ice / cubes, water"
    )
    assert llm.answer(grid) == "ice / cubes: 0 = unknown; 1 = pan; 2 = none\nwater: 0 = none; 2 = pan"
    assert read_back(grid) == grid.tracks


def test_the_format_can_express_every_gold_test_grid(public):
    for grid in read_split(public("propara"), "test").grids:
        assert [[s.strip() for s in track.states] for track in grid.tracks] == [
            list(track.states) for track in read_back(grid)
        ]


@pytest.mark.parametrize(
    "reply",
    ["Sure!\n- **Ice**: 0=Unknown, 1 = pan.", "```\n1. cubes: 0 = ?; 1 = pan\n```\ncubes: 0 = none"],
)
def test_a_chatty_reply_is_read(reply):
    assert llm.parse_reply(reply, ["ice; cubes"], 2)["ice; cubes"].states == ("?", "pan", "pan")


@pytest.mark.parametrize(
    "reply",
    ["", "ice: melts", "ice: 1 = pan", "ice: 0 = a; 3 = b", "ice: 0 = a; 2 = b; 1 = c", "ice: 0 = a; 1 ="],
)
def test_an_unparsable_reply_is_counted_and_predicts_nothing(reply):
    tracker = llm.LlmTracker(lambda *_: reply, [], 10)
    assert tracker(MELTING, ["ice"]).tracks == (Track("ice", ("?", "?", "?")),)
    assert tracker.exchanges == [llm.Exchange("1", reply, entities=1, parsed=0)]


@given(st.lists(st.sampled_from(["\nice: 0 = ", "; 1 = ", "; 2 = ", "none", "-", '"']) | st.text(max_size=3)))
def test_any_reply_gives_a_valid_prediction_file(tmp_path_factory, parts):
    path = tmp_path_factory.getbasetemp() / "any.tsv"
    write_actions(path, [llm.LlmTracker(lambda *_: "".join(parts), [], 10)(MELTING, ["ice"])])
    assert [row.step for row in read_rows(path)] == [1, 2]


def test_more_shots_add_to_the_same_examples():
    assert llm.choose_examples(TRAINING, 1) == llm.choose_examples(TRAINING, 3)[:1]
    with pytest.raises(InputError, match=r"Lower llm\.shots"):
        llm.choose_examples(TRAINING, 28)


def test_stored_replies_of_the_first_format_are_reused(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "fixtures" / "llm-v1", tmp_path / "replies")
    assert llm.cached(lambda *_: "new", folder, "model")([], 5) == "ice: 0 = tray"
    assert llm.cached(lambda *_: "new", folder, "another model")([], 5) == "new"
    assert llm.read_exchanges(folder / "exchanges.json") == [llm.Exchange("1", "ice: 0 = tray", 2, 1)]


def test_a_random_model_scores_as_no_prediction_and_never_under_the_test_splits_name(smoke):
    data = propara(smoke.source("propara"), first=1)
    system = few_shot(smoke, data, 1)
    result = system.result("test")
    assert result.split == "test-first-1"
    assert result.data == "built-in sample, only the first 1 of the test paragraphs"
    assert result.predictions == ("predictions/propara/llm-1-shot/seed0.test.tsv",)
    assert [(each.entities, each.parsed) for each in llm.read_exchanges(system.first.path / EXCHANGES)] == [
        (5, 0)
    ]
    assert system.predictions() == fitted(smoke, data, no_change).predictions()


def test_a_prompt_is_never_cut_to_fit(smoke):
    with pytest.raises(InputError, match="the model reads 8192"):
        few_shot(smoke.set("llm.tokens_per_entity=9000"), propara(smoke.source("propara")), 1).result("test")
