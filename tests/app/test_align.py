import json
import shutil
from dataclasses import replace
from html import unescape
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from clmsm_lib import finetune, shipped
from clmsm_lib.alignment.features import FrozenEncoder
from clmsm_lib.app.align import MAX_WORDS, align
from clmsm_lib.app.aligning.actions import actions_of, as_readers_count
from clmsm_lib.app.aligning.matcher import copies, load_matcher
from clmsm_lib.app.aligning.result import Alignment, Match, Mention
from clmsm_lib.app.aligning.words import split_steps
from clmsm_lib.app.retraining import aligner, retrain
from clmsm_lib.app.retraining.aligner import marked_examples, unmarked
from clmsm_lib.data.ara import RecipePair
from clmsm_lib.data.sample import sample_pairs
from clmsm_lib.errors import InputError
from clmsm_lib.metrics.accuracy import row_kinds
from clmsm_lib.procedure import Procedure
from clmsm_lib.training.hub import locate_model

RECIPE = sample_pairs()[0].source
STEPS = [RECIPE.text(*span) for span in RECIPE.sentences]


@pytest.fixture(scope="module")
def model(smoke, tmp_path_factory):
    return finetune("ara", out=tmp_path_factory.mktemp("aligner"), run=smoke).path


def phrases(graph):
    return [graph.phrase(action) for action in graph.actions]


def test_a_step_ends_a_sentence_and_an_abbreviation_does_not():
    graph, places = split_steps(["Add 1.5 tsp. salt", "Re-tighten it! Don’t stir."])
    assert " ".join(graph.words) == "Add 1.5 tsp salt . Re-tighten it . Don't stir ."
    assert [place.step for place in places] == [1] * 5 + [2] * 6


@given(st.lists(st.text("ab1 .,!-)é", max_size=30), max_size=4))
def test_each_word_is_where_its_place_says(steps):
    graph, places = split_steps(steps)
    for word, place in zip(graph.words, places, strict=True):
        assert steps[place.step - 1][place.start : place.end] == word.removesuffix(".")


def test_marks_become_actions():
    assert phrases(unmarked("[Stir in] milk, then [boil].")) == ["Stir in", "boil"]
    examples = marked_examples()
    assert list(examples) == ["laboratory", "repair", "description", "cooking"]
    assert phrases(examples["description"][0])[:3] == ["heats", "evaporates", "rises"]


def test_tags_become_spans_and_a_sentence_with_none_takes_a_likely_word():
    graph = unmarked("Stir in milk. Clouds form. Done.")
    outside, begins, inside, doubt = [1, 0, 0], [0, 1, 0], [0, 0, 1], [0.7, 0.3, 0]
    chances = torch.tensor([begins, inside, outside, begins, inside, doubt, outside, outside, outside])
    assert phrases(replace(graph, actions=actions_of(chances, graph))) == ["Stir in", "form"]


def test_participles_used_as_adjectives_are_dropped():
    graph = unmarked("[Fill] a [greased] tin with [sifted] flour to [feed] it. It is [baked] by [heating].")
    assert phrases(as_readers_count(graph)) == ["Fill", "feed", "baked", "heating"]


@pytest.mark.parametrize(
    ("found", "counted"),
    [
        ("[Add] [dried] beans. [Let it] [soak].", ["Add", "Let it soak"]),
        (
            "[Allow] the glue to [dry], then [sand]. [Leave] it and [wait].",
            ["Allow the glue to dry", "sand", "Leave", "wait"],
        ),
        ("[Bake] until [browned] and a skewer [inserted] in it [comes out] clean.", ["Bake"]),
        ("[Mix in] the flour until just [combined], then [knead].", ["Mix in", "knead"]),
        ("[Stir] until they [turn] pale and [add] eggs.", ["Stir", "add"]),
        ("Once it has [melted], [toss] it. When it [cools], it [cracks].", ["toss", "cracks"]),
        ("Oil hinges. Goggles are required. The end.", ["Oil"]),
    ],
)
def test_actions_are_counted_as_readers_do(found, counted):
    assert phrases(as_readers_count(unmarked(found))) == counted


def test_copies_follow_the_order_and_then_what_moved():
    source = unmarked("[Stir]. [Add] salt. [Stir]. [Boil] and [cool]. [Serve].")
    target = unmarked("[Serve]. [add] salt. [Stir]. [Boil] and [cool].")
    assert copies(source, target) == {1: 1, 2: 2, 3: 3, 4: 4, 5: 0}


def test_a_sentence_read_alone_has_the_same_vectors_anywhere(tiny_encoder):
    alone, among = unmarked("Stir the milk."), unmarked("Boil the water in a large pot. Stir the milk.")
    for by_sentence in (True, False):
        encoder = FrozenEncoder(tiny_encoder, by_sentence)
        assert torch.allclose(encoder(alone).words, encoder(among).words[:, -4:], atol=1e-5) == by_sentence


def test_rows_are_sorted_by_kind_and_judged_against_found_actions():
    source, target = unmarked("[Chop] [stir] [fry] [rest]"), unmarked("[chopped] [stir] [stir] [sear]")
    pair = RecipePair("", source, target, {1: 1, 2: 3, 3: 4, 4: 0})
    kinds = ["same verb, once", "same verb, repeated", "another verb", "no counterpart"]
    assert list(row_kinds(pair).values()) == kinds
    ours, theirs = unmarked("Chop [stir] [fry] [rest]"), unmarked("chopped stir [stir] sear")
    chances = torch.tensor([[0.25, 0.75], [0, 1], [1, 0]])
    assert list(aligner.judged(pair, ours, theirs, chances)) == [
        (False, 0),
        (True, 0.75),
        (False, 1),
        (True, 1),
    ]
    assert aligner.finding_counts(ours, unmarked("[Chop] [stir] fry rest")) == (1, 2, 3)


def test_a_dropped_step_is_what_the_other_version_lacks(model):
    whole = align(STEPS, STEPS, model)
    assert {match.source.text for match in whole.matches} >= set(phrases(RECIPE))
    assert all(match.source == match.target for match in whole.matches)
    dropped = tuple(match.source for match in whole.matches if match.source.step == 1)
    assert dropped
    assert align(STEPS, STEPS[1:], model).only_in_source == dropped
    assert align(STEPS[1:], STEPS, model).only_in_target == dropped


def test_a_procedure_longer_than_the_window_is_aligned_to_its_end(model):
    steps = (STEPS * 100)[:100]
    result = align(steps, steps, model)
    assert (result.matches[-1].source.step, result.matches[-1].target.step) == (100, 100)


def test_a_text_with_no_action_is_listed(model):
    result = align(STEPS, ["12 %"], model)
    assert len(result.only_in_source) == len(result.matches) >= len(RECIPE.actions)
    assert str(result).endswith("Steps in which no action was found\n  B1   12 %")
    assert align(["12 %"], STEPS, model).matches == ()


def test_every_form_shows_the_matches_and_keeps_text_as_text():
    first, second = "=Stir <b>it</b>\x1b[2J", "Mix & rest"
    stir, mix = Mention(1, "Stir", first, 1, 5), Mention(1, "Mix", "Mix", 0, 3)
    procedures = Procedure((first,), "<script>"), Procedure((second,))
    result = Alignment(*procedures, (Match(stir, mix, 0.8),), (Mention(1, "rest", "rest", 6, 10),))
    (match,) = json.loads(json.dumps(result.to_dict()))["alignments"]
    assert (match["source"]["step"], match["target"]["text"], match["confidence"]) == (1, "Mix", 0.8)
    assert result.to_tsv().splitlines()[1:] == [
        "1\tStir\t'=Stir <b>it</b>\\x1b[2J\t1\tMix\tMix\t0.8",
        "\t\t\t1\trest\trest\t",
    ]
    assert str(result).endswith("Only in A\n  none\n\nOnly in B\n  B1   rest")
    page = result.to_html()
    assert '<mark>Mix<sup>1</sup></mark> &amp; <mark class="only">rest</mark>' in page
    assert "<b>it</b>" in unescape(page)
    assert not any(text in page + str(result).replace("<", "") for text in ("<b>", "<script", "\x1b"))


def test_bad_input_is_refused_with_a_remedy(model, tmp_path):
    with pytest.raises(InputError, match="Align it in parts"):
        align(["stir " * 100] * (MAX_WORDS // 100), STEPS, model)
    with pytest.raises(InputError, match="is empty"):
        align(STEPS, " ", model)
    with pytest.raises(InputError, match="no aligner"):
        align(STEPS, STEPS, tmp_path)
    copy = shutil.copytree(model, tmp_path / "copy")
    (copy / "head.safetensors").write_bytes(b"cut short")
    with pytest.raises(InputError, match="damaged"):
        align(STEPS, STEPS, copy)
    shutil.rmtree(copy / "actions")
    with pytest.raises(InputError, match="lacks its action finder"):
        load_matcher(copy)


def test_the_first_format_of_an_aligner_still_opens(tiny_encoder, tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "fixtures" / "aligner-v1", tmp_path / "aligner")
    shutil.copytree(tiny_encoder, folder / "encoder")
    assert load_matcher(folder).aligner.mean.any()


def test_retraining_writes_both_models_with_their_scores(smoke, tmp_path, monkeypatch):
    monkeypatch.setattr(aligner, "dishes_of", lambda pairs: [pairs[0].dish, pairs[-1].dish])
    scores = retrain(smoke, "aligner", tmp_path, publishing=False)
    assert f"| {scores['accuracy_with_found_actions']:.1f} [" in (tmp_path / "MODEL_CARD.md").read_text()
    assert "built-in sample" in (tmp_path / "actions" / "MODEL_CARD.md").read_text()
    assert len(align(STEPS, STEPS, tmp_path).matches) >= len(RECIPE.actions)


def test_the_shipped_models_match_paraphrases_and_find_the_verbs_of_other_fields():
    try:
        locate_model(json.loads((shipped.folder("aligner") / "clmsm.json").read_text())["base"])
    except InputError:
        pytest.skip("needs the shipped aligner's base model in the Hugging Face cache")
    result = align(
        "Whisk the flour and the eggs.\nLadle the batter into a greased pan.\nSprinkle with sugar.",
        "Preheat the oven.\nMix the eggs with the flour.\nSpoon the batter into the pan.",
    )
    pairs = [(match.source.text, match.target and match.target.text) for match in result.matches]
    assert pairs == [("Whisk", "Mix"), ("Ladle", "Spoon"), ("Sprinkle", None)]
    assert [mention.text for mention in result.only_in_target] == ["Preheat"]
    text = "Sonicate the lysate.\nUnclip the hose.\nThe glacier scrapes the rock."
    assert [match.source.text for match in align(text, text).matches] == ["Sonicate", "Unclip", "scrapes"]
