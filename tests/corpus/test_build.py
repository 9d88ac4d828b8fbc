import json
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clmsm_lib import build_corpus
from clmsm_lib.config import CorpusSettings
from clmsm_lib.corpus import build
from clmsm_lib.corpus.build import write_corpus
from clmsm_lib.corpus.cleaning import TEMPLATES, clean, clean_text, dish_name
from clmsm_lib.corpus.store import TABLE, Corpus, Tokens, write_tokens
from clmsm_lib.corpus.triplets import read_triplets
from clmsm_lib.data.procedures import entry_of
from clmsm_lib.data.records import Skipped
from clmsm_lib.data.sample import sample_recipes
from clmsm_lib.errors import InputError
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages import corpus as stages
from clmsm_lib.procedure import Procedure

FIXTURES = Path(__file__).parents[1] / "fixtures" / "corpus-v1"
EVERYTHING = CorpusSettings(unpaired_share=1)


def recipe(title, word, steps=4, ingredients=("salt", "{oil}")):
    return Procedure(tuple(f"Turn the {word} {n} times." for n in range(steps)), title, ingredients, word)


def built(folder, records, settings=EVERYTHING, benchmarks=None):
    folder.mkdir(exist_ok=True)
    write_corpus([("mine", records)], folder, settings, benchmarks)
    return Corpus(folder)


@pytest.mark.parametrize(
    ("title", "dish"),
    [
        ("Mom’s  Crème Brûlée (Easy) II", "moms creme brulee"),
        ("Mac & Cheese Recipe", "mac and cheese"),
        ("No-Bake COOKIES!", "no bake cookies"),
        ("French 75", "french 75"),
        ("Recipe", "recipe"),
        ("Борщ", "борщ"),
    ],
)
def test_dish_names(title, dish):
    assert dish_name(clean_text(title)) == dish


@pytest.mark.parametrize(
    "pair",
    [
        "Bran Muffins/Bran Muffin",
        "Oat Cookie/Oat Cookies",
        "Pickled Cherries/Pickled Cherry",
        "Baked Potato/Baked Potatoes",
        "Peach/Peaches",
        "Mini Quiches/Mini Quiche",
        "Rye Loaf/Rye Loaves",
        "Hand Pies/Hand Pie",
        "Chops with Apples/Chop with Apple",
        "Etching Glasses/Etching Glass",
        "Plating a Virus/Plating a Viruses",
        "Three Cheeses/Three Cheese",
        "Tiramisu/Tiramisus",
        "Sharpening Knife/Sharpening Knives",
    ],
)
def test_singular_and_plural_are_one_dish_under_the_first_name(pair, tmp_path):
    first, second = pair.split("/")
    corpus = built(tmp_path, [recipe(first, "a"), recipe(second, "b")])
    assert [corpus.procedure(row).topic for row in (0, 1)] == [first.lower()] * 2


def test_words_that_only_look_alike_stay_apart_and_stay_whole(tmp_path):
    titles = ["mousse", "mouse", "pate", "pat", "hummus", "brussels sprouts", "bass", "base", "pbs", "pb"]
    corpus = built(tmp_path, [recipe(title, f"leek{n}") for n, title in enumerate(titles)])
    assert [corpus.procedure(row).topic for row in range(len(titles))] == titles


def test_a_group_stands_in_for_the_title(tmp_path):
    groups = ["Phase I", "phase i", "Phase II", ""]
    records = [replace(recipe(f"Run {n}", f"leek{n}"), topic=group) for n, group in enumerate(groups)]
    corpus = built(tmp_path, records)
    assert [corpus.procedure(row).topic for row in range(4)] == ["phase i", "phase i", "phase ii", "run 3"]


def test_cleaning_removes_markup_but_not_comparisons():
    steps = [
        '1. <a href="x">Salt</a>&nbsp;&amp;\u200b <q>“oil”</q><br/>',
        "Keep x<y and pH>7, salt&pepper&notes",
    ]
    assert clean(entry_of({"steps": steps}).procedure).steps == ('Salt & "oil"', steps[1])


def test_only_a_single_block_is_split_unless_asked():
    assert clean(Procedure(("Mix. Bake.", "---"))).steps == ("Mix.", "Bake.")
    two = Procedure(("Mix. Bake.", "Eat."))
    assert clean(two).steps == ("Mix. Bake.", "Eat.")
    assert clean(two, split_every_step=True).steps == ("Mix.", "Bake.", "Eat.")


def test_every_record_is_kept_or_counted(tmp_path):
    first = recipe("Soup", "leek")
    copy = Procedure((" ".join(first.steps).upper(),), "Another name")
    records = [
        first,
        copy,
        recipe("Short", "egg", steps=3),
        recipe("Endless", "rice", steps=1001),
        Procedure(("---",)),
        Skipped("unreadable", "line 9"),
        recipe("Manual", "screw", ingredients=()),
    ]
    corpus = built(tmp_path, records)
    reasons = ("duplicate", "too few steps", "too long", "no steps", "unreadable")
    assert (corpus.summary["read"], corpus.summary["kept"]) == (7, 2)
    assert corpus.summary["dropped"] == dict.fromkeys(reasons, 1)
    assert corpus.summary["sources"]["mine"] == {
        "read": 7,
        "kept": 2,
        "step_words": 40,
        "ingredient_words": 2,
    }
    assert corpus.procedure(0) == replace(first, topic="soup")
    assert corpus.steps(0)[0] in [template.format("salt, {oil}") for template in TEMPLATES]
    assert corpus.steps(0)[1:] == list(first.steps)
    assert corpus.steps(1) == list(records[-1].steps)


@given(
    st.lists(
        st.builds(Procedure, st.lists(st.text(), min_size=1, max_size=5).map(tuple), st.text()), max_size=4
    )
)
def test_the_accounts_add_up_for_any_text(tmp_path_factory, records):
    good = [recipe("Soup", f"leek{n}") for n in range(4)]
    summary = built(tmp_path_factory.getbasetemp() / "any", records + good).summary
    assert summary["read"] == len(records) + 4 == summary["kept"] + sum(summary["dropped"].values())


def test_all_twenty_templates_are_used(tmp_path):
    corpus = built(tmp_path, [recipe("Soup", f"leek{n}") for n in range(200)])
    assert len({corpus.steps(row)[0] for row in range(200)}) == len(TEMPLATES) == 20


def test_thinning_keeps_every_paired_dish_and_a_share_of_the_rest(tmp_path):
    records = [
        recipe("Soup", "a"),
        *(recipe(f"Dish {n}", f"b{n}") for n in range(400)),
        recipe("soup II", "c"),
    ]
    corpus = built(tmp_path, records, CorpusSettings(unpaired_share=0.25))
    assert (corpus.procedure(0).id, corpus.procedure(len(corpus) - 1).id) == ("a", "c")
    assert 75 < len(corpus) < 125
    assert corpus.summary["dropped"] == {build.UNPAIRED: 402 - len(corpus)}
    assert corpus.summary["dishes_by_recipes"] == {"1": len(corpus) - 2, "2": 1}


def test_a_benchmarks_recipe_is_kept_out_though_tokenised_and_edited(tmp_path):
    steps = ("Don't rinse the barley.", "Toast it in a wide pan until brown.", "Pour in stock, and simmer.")
    leaked = Procedure((*steps, "Stir in the peas and the mint, then serve warm."), "Barley")
    theirs = Procedure((" ".join(leaked.steps).replace(",", " ,").replace("warm", "hot"),))
    shares_a_step = replace(recipe("Other", "leek"), steps=(steps[1], *recipe("", "leek").steps))
    corpus = built(tmp_path, [leaked, shares_a_step], benchmarks={"ARA": [theirs, recipe("", "absent")]})
    assert corpus.summary["dropped"] == {"appears in ARA": 1}
    assert corpus.summary["overlap"] == {"ARA": {"recipes": 2, "found": 1}}
    assert corpus.procedure(0).title == "Other"


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([], "holds no records"),
        ([recipe("A", "a"), *[Skipped("unreadable", "line 2")] * 2], "2 of the 3 .* line 2"),
        ([recipe("A", "a", steps=2)], "too few steps: 1.*min_steps"),
    ],
)
def test_a_useless_source_is_refused(tmp_path, records, message):
    with pytest.raises(InputError, match=message):
        built(tmp_path, records)


def test_thinning_away_a_corpus_with_no_repeated_title_says_so(tmp_path):
    with pytest.raises(InputError, match="No title is repeated"):
        built(tmp_path, [recipe("Soup", "leek"), recipe("Pie", "plum")], CorpusSettings(unpaired_share=0))


def test_an_endless_title_is_counted_and_an_endless_entity_is_text(tmp_path):
    entity = f"&#{'9' * 5000};"
    corpus = built(tmp_path, [recipe("x" * 1001, "leek"), recipe("Soup", entity)])
    assert corpus.summary["dropped"] == {"too long": 1} and entity in corpus.procedure(0).steps[0]


def test_the_digest_follows_titles_and_steps_alone(tmp_path):
    soup = recipe("Soup", "leek")
    versions = [soup, replace(soup, id="x"), replace(soup, title="Stew"), recipe("Soup", "pea")]
    digests = [built(tmp_path / str(n), [each]).summary["digest"] for n, each in enumerate(versions)]
    assert digests[0] == digests[1]
    assert len(set(digests)) == 3


def test_rows_and_tokens_across_batches(tmp_path, tiny_encoder, monkeypatch):
    from clmsm_lib.training.encoders import load_tokenizer

    monkeypatch.setattr(build, "_BATCH", 7)
    long = Procedure(("stir " * 600, "a", "b", "c"))
    corpus = built(tmp_path / "corpus", [*sample_recipes(20), long, recipe("Odd", "[MASK]")])
    tokenizer = load_tokenizer(tiny_encoder)
    tokenizer("padding and truncation stay set after a call", padding="max_length", truncation=True)
    write_tokens(corpus, tokenizer, tmp_path)
    tokens = Tokens(tmp_path)
    assert len(tokens) == len(corpus) == 22
    for row in range(21):
        expected = tokenizer(corpus.steps(row), add_special_tokens=False)["input_ids"]
        assert [step.tolist() for step in tokens[row]] == expected
        assert tokens.lengths[row] == sum(map(len, expected))
    assert not any(tokenizer.mask_token_id in step for step in tokens[21])
    assert corpus.dataset()[15]["steps"] == list(corpus.procedure(15).steps)
    assert corpus.dataset().cache_files == [{"filename": str(tmp_path / "corpus" / TABLE)}]


@pytest.mark.parametrize("splits_at_spaces", [True, False])
def test_tokenising_each_word_once_changes_no_id(tmp_path, splits_at_spaces):
    from tokenizers import Tokenizer, models, pre_tokenizers, trainers

    odd = Procedure(("Don't stir; it's 3½ °C...", "Sauté ( gently ) 寿司", "'s 's", "<s> a"), "Odd")
    corpus = built(tmp_path / "corpus", [*sample_recipes(20), odd])
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=splits_at_spaces)
    steps = [corpus.steps(row) for row in range(len(corpus))]
    backend.train_from_iterator(steps, trainers.BpeTrainer(vocab_size=400, show_progress=False))
    write_tokens(corpus, SimpleNamespace(backend_tokenizer=backend), tmp_path)
    tokens = Tokens(tmp_path)
    for row, texts in enumerate(steps):
        spaced = [texts[0], *(f" {text}" for text in texts[1:])]
        assert [ids.tolist() for ids in tokens[row]] == [backend.encode(text).ids for text in spaced]
        if splits_at_spaces:  # as RoBERTa does
            assert [each for ids in tokens[row] for each in ids] == backend.encode(" ".join(texts)).ids


def test_version_1_still_opens_and_a_cut_table_does_not(tmp_path):
    assert Corpus(FIXTURES / "corpus").steps(0)[1:] == ["Peel the banana.", "Add milk.", "Blend.", "Pour."]
    assert [step.tolist() for step in Tokens(FIXTURES / "tokens")[0]][-2:] == [[4, 1], [5, 1]]
    assert sorted(read_triplets(FIXTURES / "triplets").hard.tolist()) == [[0, 1, 2], [1, 0, 2]]
    shutil.copytree(FIXTURES / "corpus", tmp_path / "cut")
    (tmp_path / "cut" / TABLE).write_bytes((FIXTURES / "corpus" / TABLE).read_bytes()[:-200])
    with pytest.raises(InputError, match="damaged"):
        Corpus(tmp_path / "cut")


def test_a_users_file_is_a_source_and_its_content_is_the_key(tmp_path):
    path = tmp_path / "my recipes.jsonl"

    def stage(*overrides):
        return stages.profile_corpus(
            Run.open("smoke", [f"corpus.sources={json.dumps([str(path)])}", *overrides])
        )

    with pytest.raises(InputError, match="does not exist"):
        stage()
    path.write_text(json.dumps({"title": "Soup", "steps": recipe("", "leek").steps}))
    before = stage().key
    assert stage().read()["sources"]["my recipes.jsonl"]["kept"] == 1
    assert stage("corpus.sample_recipes=9", "triplets.seed=1").key == before
    assert build_corpus(path, run=Run.open("smoke", ["corpus.unpaired_share=0"])).read()["kept"] == 1
    path.write_text(json.dumps({"title": "Stew", "steps": recipe("", "leek").steps}))
    assert stage().key != before
