import copy

import pytest
import torch

from clmsm_lib import Grid, InputError, Procedure, Track
from clmsm_lib.config import Optimiser, Speed, TrackerSettings, TslmSettings, load_settings
from clmsm_lib.tracking import tslm
from clmsm_lib.tracking.finetune import new_tracker, train_tracker
from clmsm_lib.tracking.reading import OFFSETS, REACH, Reading
from clmsm_lib.tracking.stored import load_tracker, save_tracker
from clmsm_lib.tracking.text import Text, keys_of
from clmsm_lib.training.encoders import load_tokenizer

STORY = Procedure(
    ("Water leaves the bowl for a pan.", "The water boils into steam.", "Steam fills the oven.")
)
GOLD = Grid(
    STORY, (Track("water", ("bowl", "pan", "-", "-")), Track("steam ; vapour", ("-", "-", "?", "oven")))
)
SPARSE = Grid(STORY, (Track("water", ("", "pan", "", "")), Track("steam", ("", "", "", "oven"))))
KINDS = ["one-pass", "tslm"]


def trained(kind, encoder, grid, folder, epochs=60, **settings):
    model = new_tracker(kind, encoder, sparse=grid is SPARSE)
    optimiser = Optimiser(learning_rate=5e-3, head_learning_rate=2e-2 if kind == "tslm" else 2e-3)
    section = TslmSettings if kind == "tslm" else TrackerSettings
    train_tracker(model, [grid], section(epochs=epochs, optimiser=optimiser, **settings), Speed(), 0, folder)
    return model


@pytest.mark.parametrize("kind", KINDS)
def test_a_tracker_learns_a_grid_and_keeps_it_when_saved(kind, tiny_encoder, tmp_path):
    save_tracker(
        trained(kind, tiny_encoder, GOLD, tmp_path, epochs=200 if kind == "tslm" else 60), tmp_path, {}
    )
    assert load_tracker(tmp_path).track(STORY, GOLD.entities) == GOLD


@pytest.mark.parametrize("kind", KINDS)
def test_sparse_labels_teach_only_locations(kind, tiny_encoder, tmp_path):
    water, steam = trained(kind, tiny_encoder, SPARSE, tmp_path).track(STORY, SPARSE.entities).tracks
    assert (water.states[1], steam.states[3]) == ("pan", "oven")
    assert not {"-", "?"} & {*water.states, *steam.states}


def test_a_frozen_encoder_is_read_once_and_not_changed(tiny_encoder, tmp_path):
    model = trained("one-pass", tiny_encoder, GOLD, tmp_path, epochs=3, trained="head")
    original = new_tracker("one-pass", tiny_encoder, sparse=False).encoder.state_dict()
    assert len(model.memory) == 1
    assert all(value.equal(original[name]) for name, value in model.encoder.state_dict().items())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "steps", [("Stir the water in the pan very slowly now.",) * 60, ("water " * 700,), ("...",)]
)
def test_any_procedure_is_tracked_whole(kind, steps, tiny_encoder):
    grid = new_tracker(kind, tiny_encoder, sparse=False).eval().track(Procedure(steps), ["water"])
    assert len(grid.tracks[0].states) == len(steps) + 1


def test_windows_hold_every_token_and_list_the_entities_that_they_mention(tiny_encoder):
    entities = ["water", "steam", "absent"]
    reading = Reading.of(("water " * 30, *STORY.steps), entities, load_tokenizer(tiny_encoder))
    windows = reading.windows(24)
    assert max(len(each.tokens) for each in windows) <= 12
    assert [token for each in windows for token in each.tokens] == reading.layout.tokens
    assert (windows[0].entities, windows[1].entities, windows[-1].entities) == ([0, 2], [0], [1])


def test_more_names_than_fit_the_window_are_all_tracked(tiny_encoder):
    names = [f"water {'pan ' * 40}{number}" for number in range(30)]
    assert new_tracker("one-pass", tiny_encoder, sparse=False).eval().track(STORY, names).entities == tuple(
        names
    )


def test_offsets_count_words_from_the_nearest_strongest_mention(tiny_encoder):
    reading = Reading.of(("hot water and a water pan", "stir"), ["water"], load_tokenizer(tiny_encoder))
    assert (reading.offsets[0, 0] - REACH).tolist() == [-1, 0, 1, -1, 0, 1]
    assert set(reading.offsets[0, 1].tolist()) == {OFFSETS - 1}


def test_a_gold_location_that_is_no_span_falls_back_on_its_parts(tiny_encoder):
    reading = Reading.of(STORY.steps, ["water"], load_tokenizer(tiny_encoder))
    found = {
        name: [reading.places[i] for i in reading.places_for(name)]
        for name in ("?", "Bowls", "in a hot oven", "sky")
    }
    assert found == {"?": ["?"], "Bowls": ["bowl"], "in a hot oven": ["oven"], "sky": []}
    assert keys_of("leaves berries gases stones glass") == keys_of("leaf berry gas stone glass")


def test_tslm_marks_time_and_picks_the_nearest_earlier_span(tiny_encoder):
    model = new_tracker("tslm", tiny_encoder, sparse=False)
    text = Text.of(("pan", "water", "pan", "bowl"), model.tokenizer)
    stamps = {state: model.ask(text, "water", state).times[-8:] for state in (0, 2)}
    assert stamps[0] == [tslm.CURRENT, tslm.QUESTION] * 4
    assert stamps[2][::2] == [tslm.PAST, tslm.CURRENT, tslm.FUTURE, tslm.FUTURE]
    assert [tslm.gold_span(text, "pan", state)[0] for state in range(5)] == [0, 0, 0, 2, 2]
    assert (tslm.gold_span(text, "bowl", 1), tslm.gold_span(text, "oven", 1)) == ((3, 3), None)


def test_mixing_keeps_each_question_with_its_answer(tiny_encoder):
    examples = new_tracker("tslm", tiny_encoder, sparse=False).examples(GOLD)
    groups = tslm.mixed(examples, 3, seed=0)
    before, after = (
        sorted(
            (q.ids, q.times, a)
            for each in own
            for q, a in zip(each.questions, each.answers.tolist(), strict=True)
        )
        for own in (examples, groups)
    )
    assert after == before
    assert [len(group.questions) for group in groups] == [3, 3, 2]


def test_procedures_that_share_a_pass_get_the_scores_and_the_losses_that_they_get_alone(tiny_encoder):
    model = new_tracker("one-pass", tiny_encoder, sparse=False).eval()
    short = Grid(Procedure(STORY.steps[:1]), tuple(Track(t.name, t.states[:2]) for t in GOLD.tracks[:1]))
    queries = [GOLD.query, short.query, (Procedure(STORY.steps * 30), ["water"]), GOLD.query]
    for query, together in zip(queries, model.scores(queries), strict=True):
        assert together.tags == pytest.approx(next(model.scores([query])).tags, abs=1e-4)
    assert model.track_all([(STORY, []), short.query]) == [Grid(STORY, ()), model.track(*short.query)]
    examples = [model.examples(grid)[0] for grid in (GOLD, short)]
    alone = [model([example])["loss"].item() for example in examples]
    assert model(examples)["loss"].item() == pytest.approx(sum(alone) / 2, rel=1e-5)


def test_under_paper_tslm_steps_once_a_paragraph_on_the_mean_over_its_entities(tiny_encoder, tmp_path):
    model = new_tracker("tslm", tiny_encoder, sparse=False)
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0
    settings = load_settings("paper", ["propara.tslm.epochs=1", "propara.tslm.optimiser.learning_rate=1"])
    by_hand = copy.deepcopy(model)
    with torch.random.fork_rng():  # so that training draws the same embedding
        by_hand.start_time_embedding(settings.propara.tslm.time_scale)
    (row,) = train_tracker(model, [GOLD], settings.propara.tslm, Speed(), 0, tmp_path, dev=[GOLD])
    loss = torch.stack([by_hand(example)["loss"] for example in by_hand.examples(GOLD)]).mean()
    loss.backward()
    torch.optim.SGD(by_hand.parameters(), lr=1).step()
    torch.testing.assert_close(model.state_dict(), by_hand.state_dict())
    assert (row["loss"], row["validation"]) == pytest.approx((loss.item(), model.accuracy([GOLD])))


def test_under_paper_tslm_steps_once_for_a_recipes_labelled_step(tiny_encoder, tmp_path):
    grid = Grid(STORY, (*SPARSE.tracks, Track("bowl", ("", "pan", "", ""))))
    model = new_tracker("tslm", tiny_encoder, sparse=True)
    assert [len(example.questions) for example in model.examples(grid, by_step=True)] == [2, 1]
    settings = load_settings("paper", ["cooking.tslm.epochs=1"]).cooking.tslm
    assert len(train_tracker(model, [grid], settings, Speed(), 0, tmp_path)) == 2


def test_tslms_accuracy_scores_each_head_apart(tiny_encoder, monkeypatch):
    model = new_tracker("tslm", tiny_encoder, sparse=False)
    always_absent = torch.tensor([[1.0, 0, 0]] * 4)
    monkeypatch.setattr(model, "_replies", lambda *_: [(always_absent, ["pans"] * 4)] * 2)
    assert model.accuracy([GOLD]) == pytest.approx(100 * (4 / 8 + 1 / 3))
    model.sparse = True
    assert model.accuracy([SPARSE]) == 50


@pytest.mark.parametrize("kind", KINDS)
def test_training_needs_a_label(kind, tiny_encoder, tmp_path):
    with pytest.raises(InputError, match="label to learn from"):
        trained(kind, tiny_encoder, Grid(STORY, ()), tmp_path)
