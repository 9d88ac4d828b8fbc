import numpy as np
import pytest
from transformers import AutoModelForSequenceClassification

from clmsm_lib.config import Optimiser, Speed, SquadSettings
from clmsm_lib.data.squad import Question, read_squad, squad_file
from clmsm_lib.metrics.accuracy import exact_match_and_f1
from clmsm_lib.pipeline.cache import Source
from clmsm_lib.pipeline.stages.squad import SquadData
from clmsm_lib.storage import write_json
from clmsm_lib.tracking.finetune import new_tracker
from clmsm_lib.tracking.squad import Answerer, best_span, best_threshold, windows_of
from clmsm_lib.training.encoders import load_model, load_tokenizer, save_encoder

CONTEXT = "Stir the water and wait. " * 6 + "The steam is in the hot oven. " + "Stir the water. " * 3
ASKED = [
    Question("Where is steam?", CONTEXT, ("hot oven",), CONTEXT.index("hot")),
    Question("Why bowl?", CONTEXT),
]


def test_windows_overlap_cover_the_text_and_label_only_a_whole_answer(tiny_encoder):
    tokenizer = load_tokenizer(tiny_encoder)
    windows = windows_of(ASKED[0], tokenizer, size=24, overlap=6)
    assert len(windows) > 2 and max(len(each.ids) for each in windows) == 24
    assert (windows[0].offsets[-6:] == windows[1].offsets[:6]).all()
    assert windows[-1].offsets[-1, 1] == len(CONTEXT.rstrip())
    assert {tokenizer.decode(each.ids[each.answer[0] : each.answer[1] + 1]) for each in windows} == {
        "[CLS]",
        "hot oven",
    }


def test_the_best_span_runs_forwards_and_is_short():
    assert best_span(np.array([5.0, 0, 0, 4]), np.array([0.0, 1, 9, 3]), longest=2) == (9, 1, 2)


def test_it_learns_to_answer_and_to_abstain_and_hands_its_head_to_tslm(tiny_encoder, tmp_path):
    settings = SquadSettings(epochs=60, max_tokens=32, optimiser=Optimiser(learning_rate=5e-3))
    model = Answerer(tiny_encoder, settings)
    model.fit(ASKED, Speed(), tmp_path)
    assert [model.answer(each) for each in ASKED] == ["hot oven", ""]
    model.save(tmp_path)
    assert new_tracker("tslm", tmp_path, sparse=False).span.weight.equal(model.span.weight)


@pytest.mark.parametrize("labels", [1, 3])
def test_an_encoder_that_was_a_classifier_gets_a_head_for_two_ends(labels, tiny_encoder, tmp_path):
    classifier = load_model(tiny_encoder, AutoModelForSequenceClassification, num_labels=labels)
    save_encoder(classifier, load_tokenizer(tiny_encoder), tmp_path)
    for model in (Answerer(tmp_path, SquadSettings()), new_tracker("tslm", tmp_path, sparse=False)):
        assert model.span.out_features == 2


def test_span_f1_scores_the_best_span_where_the_reader_abstains(tmp_path, monkeypatch):
    monkeypatch.setattr(SquadData, "gold", ASKED)
    data, file = SquadData(Source("squad", None), 2), tmp_path / "dev.json"
    write_json(file, {"answers": ["", ""], "spans": ["oven", "water"]})
    scores = {name: own.value for name, own in data.measure("dev", [file]).items()}
    assert scores == pytest.approx(
        {"exact_match": 50, "answer_F1": 50, "answerable_F1": 0, "span_F1": 200 / 3}
    )
    write_json(file, ["hot oven", ""])  # as the last release stored them
    assert data.measure("dev", [file])["answer_F1"].value == 100


def test_the_threshold_keeps_the_answers_that_pay():
    asked = [ASKED[0], ASKED[0], ASKED[1], ASKED[1], ASKED[0]]
    replies = [(5, "hot oven"), (3, "oven"), (2, "water"), (1, "water"), (0, "hot oven")]
    assert best_threshold(asked, replies) == 2
    assert best_threshold(asked[2:4], replies[2:4]) == 2  # nothing is above it, so nothing is answered
    assert best_threshold(asked[:2], replies[:2]) == -np.inf
    assert best_threshold([], []) == 0


def test_scores_by_hand():
    assert exact_match_and_f1("the Green leaf!", ["stem", "a green leaf"]) == (1, 1)
    assert exact_match_and_f1("green leaf", ["leaf"]) == (0, pytest.approx(2 / 3))
    assert (exact_match_and_f1("", []), exact_match_and_f1("", ["leaf"])) == ((1, 1), (0, 0))


def test_real_answers_are_where_the_file_says(public):
    questions = read_squad(squad_file(public("squad"), "train"))
    assert 0 < sum(not each.answers for each in questions) < len(questions) / 2
    assert all(each.context.startswith(each.answers[0], each.start) for each in questions if each.answers)
