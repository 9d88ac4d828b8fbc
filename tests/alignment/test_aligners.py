from functools import partial
from pathlib import Path

import pytest
import torch

from clmsm_lib import finetune
from clmsm_lib.alignment import baselines, pairwise, paper
from clmsm_lib.alignment.features import FrozenEncoder
from clmsm_lib.alignment.pairwise import FEATURES, compare
from clmsm_lib.data.ara import Action, ActionGraph, RecipePair, dishes_of, hold_out, links_of, predict_fold
from clmsm_lib.data.sample import sample_pairs
from clmsm_lib.errors import InputError
from clmsm_lib.metrics.accuracy import alignment_tally
from clmsm_lib.metrics.intervals import percentage
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages import alignment
from clmsm_lib.storage import read_versioned

PAIRS = sample_pairs()


def verbs(text):
    words = tuple(text.split())
    return ActionGraph(text, words, tuple(Action(start, start + 1) for start in range(len(words))))


def accuracy(align, pairs):
    predicted = [RecipePair(p.dish, p.source, p.target, align(p.source, p.target)) for p in pairs]
    return percentage(alignment_tally(pairs, predicted))


@pytest.fixture(scope="module")
def encoder(tiny_encoder):
    return FrozenEncoder(tiny_encoder)


def test_baselines_worked_by_hand(encoder):
    source, target = verbs("chop fry serve"), verbs("fry chop")
    assert baselines.always_none([])(source, target) == {1: 0, 2: 0, 3: 0}
    assert baselines.in_order([])(source, target) == {1: 1, 2: 2, 3: 0}
    assert baselines.cosine(encoder, source, source) == {1: 1, 2: 2, 3: 3}
    seen = RecipePair("", verbs("Chop chop chop fry"), verbs("dice boil"), {1: 1, 2: 1, 3: 0, 4: 0})
    assert baselines.most_common_pair([seen])(source, verbs("boil dice")) == {1: 2, 2: 0, 3: 0}


def test_a_fold_never_trains_on_its_dish():
    seen = []

    def trainer(training):
        seen.extend(training)
        return baselines.always_none(training)

    predicted = predict_fold(trainer, PAIRS, PAIRS[0].dish)
    assert [pair.source for pair in predicted] == [pair.source for pair in PAIRS[:3]]
    assert seen == PAIRS[3:]


def test_a_recipe_longer_than_the_window_is_read_whole(encoder):
    words = ("stir", "the", "zzz") * 400
    encoded = encoder(ActionGraph("long", words, (Action(0, 1), Action(1198, 1200))))
    assert encoded.words.shape == (4, 1200, encoder.width)
    assert [len(pieces) for pieces in encoded.pieces] == [1, 4]


@pytest.mark.parametrize("sequences", [[[2], [], [3, 2], [0, 5, 1, 4], [1, 1, 0]], [[1], []]])
def test_last_cells_and_their_gradients_are_those_of_one_sequence_at_a_time(sequences):
    torch.manual_seed(0)
    lstm, inputs = torch.nn.LSTM(5, 5), torch.randn(6, 5, requires_grad=True)
    signal = torch.randn(len(sequences), 5)
    cells = [lstm(inputs[rows])[1][1][0] if rows else torch.zeros(5) for rows in sequences]
    ours, torchs = (
        (found, *torch.autograd.grad(found, [inputs, *lstm.parameters()], signal, materialize_grads=True))
        for found in (paper.last_cells(lstm, inputs, sequences), torch.stack(cells))
    )
    torch.testing.assert_close(ours, torchs)


@pytest.mark.parametrize("extended", [False, True])
def test_only_the_extended_model_reads_the_graph_and_batching_changes_nothing(encoder, extended):
    graph = PAIRS[0].source
    bare = ActionGraph("bare", graph.words, tuple(Action(a.start, a.end) for a in graph.actions))
    model = paper.PaperModel(encoder.width, extended)
    without, linked = model([encoder(bare), encoder(graph)])
    assert torch.allclose(without, linked, atol=1e-6) != extended
    torch.testing.assert_close(linked, model([encoder(graph)])[0])


def test_only_wrong_predictions_have_a_loss(encoder):
    model, pair = paper.PaperModel(encoder.width, True), PAIRS[0]
    sources, choices = model([encoder(pair.source), encoder(pair.target)])
    own = links_of(pair.source, pair.target, model.score(sources[1:], choices).argmax(1).tolist())
    assert len(paper.mistakes(model, encoder, [RecipePair("", pair.source, pair.target, own)])) == 0
    other = {**own, 1: 0 if own[1] else 1}
    assert len(paper.mistakes(model, encoder, [RecipePair("", pair.source, pair.target, other)])) == 1


def test_the_papers_aligner_keeps_its_best_epoch(encoder):
    curve = []
    align = paper.train_paper(encoder, PAIRS, extended=True, epochs=20, seed=0, curve=curve)
    _, selection = hold_out(PAIRS, dishes_of(PAIRS)[-1])
    assert curve[-1][0] > curve[0][0]
    assert accuracy(align, selection) == pytest.approx(max(score for _, score in curve))
    with pytest.raises(InputError, match="Add dishes"):
        paper.train_paper(encoder, PAIRS[:3], extended=True, epochs=1, seed=0, curve=[])


def test_padding_does_not_change_the_pairwise_scores(encoder):
    small = compare(encoder(verbs("chop fry")), encoder(verbs("fry")))
    large = compare(encoder(PAIRS[0].source), encoder(PAIRS[0].target))
    assert small.cells.shape == (2, 1, FEATURES)
    model = pairwise.PairwiseModel(encoder.width).eval()
    alone, together = (model(pairwise.stack(batch))[1] for batch in ([small], [small, large]))
    torch.testing.assert_close(alone[0], together[0, :2, :2])


def test_the_pairwise_aligner_learns_what_carries_to_new_dishes_and_repeats_itself(encoder):
    train = partial(pairwise.train_pairwise, encoder, PAIRS[:21], epochs=10, seed=0)
    first, second, test = train(), train(), PAIRS[21:]
    assert accuracy(first, test) > max(75, accuracy(baselines.in_order([]), test) + 15)
    assert all(first(pair.source, pair.target) == second(pair.source, pair.target) for pair in test)


def test_a_system_is_scored_and_recorded_with_its_predictions(smoke):
    system = finetune("ara", run=smoke)
    result = system.result("test")
    assert (result.system, result.data) == ("pairwise-untouched", "built-in sample")
    assert (smoke.outputs / result.predictions[0]).read_text().startswith("file1\ttoken1")
    asked = [sum(len(pair.links) for pair in hold_out(PAIRS, dish)[1]) for dish in dishes_of(PAIRS)]
    assert system.measure()["accuracy"].tables[0][:, 1].tolist() == asked  # so intervals resample dishes


def test_an_interrupted_stage_keeps_its_finished_folds(monkeypatch):
    tested = []

    def fold(trainer, pairs, dish):
        tested.append(dish)
        if len(tested) == 4:
            raise KeyboardInterrupt
        return predict_fold(trainer, pairs, dish)

    monkeypatch.setattr(alignment, "predict_fold", fold)
    train = partial(finetune, "ara", method="base", seeds=[41], run=Run.open("smoke"))
    with pytest.raises(KeyboardInterrupt):
        train()
    assert [len(curve) for curve in train().first.read(alignment.CURVES)["dishes"].values()] == [1] * 10
    assert len(tested) == 11


def test_the_first_format_of_curves_still_opens():
    path = Path(__file__).parents[1] / "fixtures" / "alignment-v1" / alignment.CURVES
    assert read_versioned(path, *alignment.CURVES_FORMAT)["dishes"] == {"toast": [[50.0, 40.0]]}
