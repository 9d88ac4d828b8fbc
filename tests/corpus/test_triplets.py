import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clmsm_lib import mine_triplets
from clmsm_lib.config import CorpusSettings, TripletSettings
from clmsm_lib.corpus import names, neighbours
from clmsm_lib.corpus.build import write_corpus
from clmsm_lib.corpus.store import Corpus
from clmsm_lib.corpus.triplets import Dishes, mine, read_triplets, similar_dishes
from clmsm_lib.errors import InputError
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages import corpus as stages
from clmsm_lib.procedure import Procedure
from clmsm_lib.report.corpus import ingredients_by_kind, shared_ingredients


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def on_a_circle(*degrees):
    return np.column_stack([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])


def test_a_case_worked_by_hand(monkeypatch):
    dishes = Dishes(["banana smoothie", "mango smoothie", "banana bread"], np.array([0, 1, 2, 0, 2, -1]))
    roots = ["smoothie", "smoothie", "bread"]
    triplets, summary = mine(dishes, on_a_circle(0, 30, -10), roots, TripletSettings(negatives="same-root"))
    assert sorted(triplets.hard.tolist()) == [[0, 3, 1], [3, 0, 1]]
    assert triplets.easy[:, 1].tolist() == [1, 1]
    assert set(triplets.easy[:, 2]) <= {2, 4}
    assert (summary["no_positive"], summary["no_negative"]) == (2, 2)
    monkeypatch.setattr("clmsm_lib.corpus.triplets.NEIGHBOURS", 1)
    with pytest.raises(InputError, match="no anchor has a negative"):
        mine(dishes, on_a_circle(0, 30, -10), roots, TripletSettings(negatives="same-root"))


@given(st.integers(0, 10**6))
def test_the_rules_of_mining_hold(seed):
    random = np.random.default_rng(seed)
    of_row = random.permutation([*range(40), *random.integers(-1, 40, size=60)])
    vectors, roots = unit(random.normal(size=(40, 4))), [str(root) for root in random.integers(3, size=40)]
    settings = TripletSettings(held_out_share=0.25, seed=seed, negatives="same-root")
    triplets, summary = mine(Dishes([""] * 40, of_row), vectors, roots, settings)

    def is_similar(row, other):
        own = of_row[row]
        return (
            of_row[other] in np.argsort(-vectors @ vectors[own])[1:21] and roots[of_row[other]] == roots[own]
        )

    for anchor, positive, negative in [*triplets.hard, *triplets.held_out]:
        assert anchor != positive and of_row[anchor] == of_row[positive] != -1
        assert is_similar(anchor, negative)
    for anchor, positive, negative in triplets.easy:
        assert is_similar(anchor, positive) and not is_similar(anchor, negative)
        assert of_row[negative] not in (-1, of_row[anchor])
    assert triplets.easy[:, 0].tolist() == triplets.hard[:, 0].tolist()
    assert {*triplets.hard.flat, *triplets.easy.flat} <= set(triplets.training_rows)
    assert len(triplets.held_out)
    assert not set(of_row[triplets.held_out[:, :2]].flat) & set(of_row[triplets.training_rows])
    assert summary["no_positive"] == sum(dish == -1 or (of_row == dish).sum() == 1 for dish in of_row)
    assert summary["no_negative"] == 100 - summary["no_positive"] - len(
        {*triplets.hard[:, 0], *triplets.held_out[:, 0]}
    )


def test_the_process_that_runs_faiss_has_no_torch():
    check = "import sys, faiss, clmsm_lib.corpus.neighbours; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_groups_with_no_head_noun_in_common_take_their_nearest_as_negatives():
    dishes = Dishes(["pcr", "qpcr", "miniprep", "maxiprep"], np.arange(8) % 4)
    triplets, summary = mine(dishes, on_a_circle(0, 10, 90, 100), dishes.names, TripletSettings())
    assert (summary["negatives"], summary["triplets"]) == ("nearest", 8)
    assert {tuple(dishes.of_row[row]) for row in triplets.hard} == {
        (0, 0, 1),
        (1, 1, 0),
        (2, 2, 3),
        (3, 3, 2),
    }


def test_near_equal_titles_are_one_dish_but_a_chain_of_them_is_not(monkeypatch):
    monkeypatch.setattr("clmsm_lib.corpus.triplets.NEIGHBOURS", 2)
    dishes, vectors = (
        Dishes(list("abcdef"), np.array([0, 1, 2, 3, 4, 5, -1])),
        on_a_circle(0, 10, 20, 30, 90, 180),
    )
    with pytest.raises(InputError, match="No title is repeated"):
        mine(dishes, vectors, ["x"] * 6, TripletSettings())
    triplets, summary = mine(dishes, vectors, ["x"] * 6, TripletSettings(same_dish=0.97))
    assert sorted(triplets.hard[:, :2].tolist()) == [[0, 1], [1, 0], [2, 3], [3, 2]]
    assert (summary["dishes"], summary["no_positive"]) == (4, 3)


def test_positives_are_drawn_evenly_among_the_other_recipes():
    dishes, anchors = Dishes(["a", "b"], np.array([1, 0, 1, 1, 1])), np.full(3000, 2)
    drawn = dishes.draw_recipes(dishes.of_row[anchors], np.random.default_rng(0), other_than=anchors)
    assert np.bincount(drawn) / 3000 == pytest.approx([1 / 3, 0, 0, 1 / 3, 1 / 3], abs=0.03)


def test_blocked_and_approximate_search_agree_with_a_full_matrix(monkeypatch):
    random = np.random.default_rng(0)
    vectors = unit(
        random.normal(size=(60, 16))[random.integers(60, size=6000)] + random.normal(size=(6000, 16))
    )
    queries = np.arange(0, 6000, 30)
    full = np.argsort(-vectors[queries] @ vectors.T, axis=1)[:, 1:21]
    monkeypatch.setattr(neighbours, "_SCORES_AT_ONCE", 7 * 6000)
    assert (neighbours.nearest(vectors, queries, 20) == full).mean() > 0.999
    monkeypatch.setattr(neighbours, "EXACT_LIMIT", 5999)
    monkeypatch.setattr(neighbours, "exact_nearest", None)
    found = neighbours.nearest(vectors.astype(np.float16), queries, 20)
    assert "faiss" not in sys.modules
    assert not (found == queries[:, None]).any()
    assert np.mean([np.isin(row, truth) for row, truth in zip(found, full, strict=True)]) > 0.95


def test_one_dish_has_no_neighbours():
    assert similar_dishes(on_a_circle(0), ["soup"], np.array([0]), 20).shape == (1, 0)


def test_noun_roots():
    roots = {
        "banana smoothie": "smoothie",
        "roasted pears with almond crunch": "pear",
        "cream of mushroom soup": "soup",
        "chicken and rice casserole": "casserole",
        "chocolate chip cookies": "cookie",
        "chocolate frosting": "frosting",
    }
    assert names.noun_roots(list(roots)) == list(roots.values())


def test_an_interrupted_run_keeps_its_finished_shards(tmp_path, monkeypatch):
    calls = []

    def roots(some):
        calls.append(some)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return [name.upper() for name in some]

    monkeypatch.setattr(names, "SHARD", 2)
    monkeypatch.setattr(names, "noun_roots", roots)
    with pytest.raises(KeyboardInterrupt):
        names.write_roots(list("abcde"), tmp_path)
    names.write_roots(list("abcde"), tmp_path)
    assert calls == [["a", "b"], ["c", "d"], ["c", "d"], ["e"]]
    assert names.read_roots(tmp_path) == list("ABCDE")


def test_many_names_get_the_same_roots_from_several_processes(tmp_path, monkeypatch):
    titles = ["leek soup", "apple pies", "rice with beans", "baked pears", "warm salad"]
    monkeypatch.setattr(names, "SHARD", 2)
    monkeypatch.setattr(names, "EXACT_LIMIT", 4)
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    monkeypatch.setattr(names, "load_parser", None)  # so this process could not parse them
    names._bulk_parser.cache_clear()
    names.write_roots(titles, tmp_path)
    assert names.read_roots(tmp_path) == ["soup", "pie", "rice", "pear", "salad"]


def test_vectors_resume_and_are_the_sentence_encoders(tmp_path, tiny_encoder, monkeypatch):
    from sentence_transformers import SentenceTransformer

    monkeypatch.setattr(names, "SHARD", 2)
    titles = ["leek soup", "apple pie", "rice", "carrot soup", "warm salad"]
    calls, encode = [], SentenceTransformer.encode

    def interrupted(model, some, **options):
        calls.append(some)
        if some == ["rice"] and calls.count(some) == 1:
            raise KeyboardInterrupt
        return encode(model, some, **options)

    monkeypatch.setattr(SentenceTransformer, "encode", interrupted)
    with pytest.raises(KeyboardInterrupt):
        names.write_vectors(titles, tiny_encoder, tmp_path)
    names.write_vectors(titles, tiny_encoder, tmp_path)
    assert sorted(name for some in calls for name in some) == sorted([*titles, "rice"])
    expected = SentenceTransformer(str(tiny_encoder), device="cpu").encode(titles, normalize_embeddings=True)
    assert names.read_vectors(tmp_path) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("limit", "has_bf16"), [(2, True), (2, False), (3, True)])
def test_only_many_names_on_a_cpu_with_bf16_are_rounded(limit, has_bf16, tmp_path, tiny_encoder, monkeypatch):
    titles = ["leek soup", "apple pie", "rice"]
    (plain := tmp_path / "plain").mkdir()
    names.write_vectors(titles, tiny_encoder, plain)
    monkeypatch.setattr(names, "EXACT_LIMIT", limit)
    monkeypatch.setattr(names, "_MOST_PROCESSES", 1)
    monkeypatch.setattr("clmsm_lib.training.devices.cpu_has_bf16", lambda: has_bf16)
    names.write_vectors(titles, tiny_encoder, tmp_path)
    found, expected = names.read_vectors(tmp_path), names.read_vectors(plain)
    assert found == pytest.approx(expected, abs=0.01)
    assert np.array_equal(found, expected) == (limit == 3 or not has_bf16)


def test_the_command_gives_the_stages_triplets(smoke, tmp_path):
    folder = stages.profile_corpus(smoke).path
    summary = mine_triplets(folder, out=tmp_path, easy=True, run=smoke).read()
    staged = read_triplets(mine_triplets(run=smoke).path)
    listed = [json.loads(line) for line in (tmp_path / "triplets.jsonl").read_text().splitlines()]
    assert summary["triplets"] == len(listed) > 100
    assert [[role["row"] for role in line.values()] for line in listed] == staged.easy.tolist()
    assert listed[0]["negative"]["title"] == Corpus(folder).procedure(staged.easy[0, 2]).title


def test_a_new_seed_mines_again_without_embedding_again(smoke):
    before, after = mine_triplets(run=smoke), mine_triplets(run=smoke.set("triplets.seed=1"))
    assert before.key != after.key
    assert [each.key for each in before.inputs] == [each.key for each in after.inputs]
    assert read_triplets(before.path).hard.tolist() != read_triplets(after.path).hard.tolist()


def test_no_repeated_title_is_refused_before_any_model_loads(tmp_path):
    records = [Procedure((f"Stir {n}.",), title) for n, title in enumerate(["Soup", "Stew", "", ""])]
    write_corpus([("mine", records)], tmp_path, CorpusSettings(min_steps=1, unpaired_share=1))
    with pytest.raises(
        InputError, match=r"No title is repeated.*--variant msm.*same title.*group.*same_dish"
    ):
        mine_triplets(tmp_path, run=Run.open("smoke", ["triplets.name_encoder=no/such-model"]))


def test_an_ingredients_kind_is_its_last_word_in_the_singular():
    lines = ("2 large tomatoes", "1 cup brown sugar", "sugar", "3 garlic cloves", "watercress")
    kinds = ingredients_by_kind(Procedure((), ingredients=lines))
    assert list(kinds) == ["tomato", "sugar", "garlic", "watercress"] and kinds["sugar"] == "brown sugar"


def test_shared_ingredients_are_counted_by_dish(tmp_path):
    lists = [("Soup", ("leeks", "salt")), ("Soup", ("1 leek", "oil", "rice")), ("Stew", ("salt",))]
    records = [Procedure((f"Stir {n}.",), title, own) for n, (title, own) in enumerate(lists)]
    write_corpus([("mine", records)], tmp_path, CorpusSettings(min_steps=1, unpaired_share=1))
    table = shared_ingredients(Corpus(tmp_path), np.array([[0, 1], [2, 0], [1, 2]]))
    assert table.tolist() == [[1, 5], [1, 1]]
