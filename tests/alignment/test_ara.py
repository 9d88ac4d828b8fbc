from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clmsm_lib.data import ara
from clmsm_lib.data.ara import UNLABELLED, Action
from clmsm_lib.errors import InputError
from clmsm_lib.metrics.accuracy import alignment_tally

TOAST = [
    ("Slice", "B-A", 6), ("bread", "O", 0), (".", "O", 0), ("Then", "O", 0), ("gently", "I-A", 0),
    ("heat", "B-A", 9), ("up", "I-A", 9), ("and", "O", 0), ("sauté", "B-A", 2), (".", "O", 0),
]  # fmt: skip
HEADER = "file1\ttoken1\tfile2\ttoken2\n"


def conllu(words):
    return "".join(
        f"{number}\t{word}\t_\t_\t{tag}\t_\t{head}\tedge\t_\t_\n"
        for number, (word, tag, head) in enumerate(words, start=1)
    )


@pytest.fixture
def folder(tmp_path):
    recipes = tmp_path / "french_toast" / "recipes"
    recipes.mkdir(parents=True)
    (recipes / "a.conllu").write_text(conllu(TOAST), encoding="utf-8")
    (recipes / "b.conllu").write_text(conllu([("Cut", "B-A", 2), ("fry", "B-A", 0)]))
    (recipes.parent / "alignments.tsv").write_text(HEADER + "a\t1\tb\t0\na\t9\tb\t2\n")
    (tmp_path / ".DS_Store").write_bytes(b"\0")
    return tmp_path


def test_a_graph_ignores_stray_tags_and_edges_to_no_action(folder):
    (pair,) = ara.read_ara(folder)
    assert pair.source.actions == (Action(0, 1, (6,)), Action(5, 7, (9,)), Action(8, 9))
    assert pair.source.edges == [(0, 1), (1, 2)]
    assert [pair.source.text(*span) for span in pair.source.clauses] == [
        "Slice bread.",
        "Then gently heat up and",
        "sauté.",
    ]
    assert pair.labels == [0, UNLABELLED, 2]


def test_further_heads_are_read(tmp_path):
    text = conllu(TOAST).replace("6\tedge\t_", "6\tedge\t[(9, 'edge')]")
    (tmp_path / "a.conllu").write_text(text, encoding="utf-8")
    assert ara.read_graph(tmp_path / "a.conllu").actions[0].following == (6, 9)


def test_recipes_as_procedures(folder):
    first, _ = ara.ara_procedures(folder)
    assert (first.title, first.steps) == ("french toast", ("Slice bread.", "Then gently heat up and sauté."))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_files_as_people_save_them(folder, encoding):
    clean, dish = ara.read_ara(folder), folder / "french_toast"
    (dish / "recipes" / "a.conllu").write_text("# note\n\n" + conllu(TOAST), encoding, newline="\r\n")
    table = "My alignments\nTOKEN1;File1;File2;Token2\n1;a;b;0\n\n9;a;b;2\n"
    (dish / "alignments.tsv").write_text(table, encoding, newline="\r\n")
    assert ara.read_ara(folder) == clean


def test_every_row_that_points_at_no_action_is_named(folder):
    rows = "a\t1\tb\t1\na\t2\tb\t1\na\t6\tb\t7\na\t9\tc\t1\na\t1\tb\t2\n"
    (folder / "french_toast" / "alignments.tsv").write_text(HEADER + rows)
    named = r"line 3: .*'2' of a; line 4: .*'7' of b; line 5: .*no recipe 'c'; line 6: .*another counterpart"
    with pytest.raises(InputError, match=named):
        ara.read_ara(folder)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 Cut _ _ B-A _ 0\n", "line 1: not a tagged word"),
        (conllu(TOAST[:2]) * 2, "line 3: the id is '1', not 3"),
        (conllu([("Hello", "O", 0)]), "0 actions"),
        (conllu([("Stir", "B-A", 0)] * 1001), "1001 actions"),
    ],
    ids=["spaces", "ids", "no action", "too many"],
)
def test_a_bad_graph_is_refused(tmp_path, text, message):
    (tmp_path / "a.conllu").write_text(text)
    with pytest.raises(InputError, match=message):
        ara.read_graph(tmp_path / "a.conllu")


@given(
    st.lists(
        st.tuples(st.sampled_from(["mix", ".", "!"]), st.sampled_from(["B-A", "I-A", "O"]), st.integers(0, 9))
    )
)
def test_any_tagging_gives_each_action_a_clause(tmp_path_factory, words):
    path = tmp_path_factory.getbasetemp() / "any.conllu"
    words = [*words, ("stir", "B-A", 0)]
    path.write_text(conllu(words))
    graph = ara.read_graph(path)
    assert [action.id for action in graph.actions] == [n for n, w in enumerate(words, 1) if w[1] == "B-A"]
    assert all(start <= a.start < end for a, (start, end) in zip(graph.actions, graph.clauses, strict=True))
    assert len(graph.edges) == sum(len(action.following) for action in graph.actions)


def test_only_labelled_actions_are_scored_and_all_of_them_must_be_predicted(folder):
    gold, path = ara.read_ara(folder), folder / "predictions.tsv"
    ara.write_predictions(path, [replace(gold[0], links={1: 1, 6: 1, 9: 2})])
    assert alignment_tally(gold, ara.read_predictions(path, gold)).tolist() == [[1, 2]]
    ara.write_predictions(path, [replace(gold[0], links={1: 1, 6: 1})])
    with pytest.raises(InputError, match="no row for action 9 of a"):
        ara.read_predictions(path, gold)


def test_the_benchmark_has_its_published_size(public):
    pairs = ara.read_ara(public("ara"))
    answers = [answer for pair in pairs for answer in pair.links.values()]
    assert (len(pairs), len(answers), answers.count(ara.NONE)) == (100, 1547, 498)
    assert sum(len(pair.links) for pair in pairs if pair.dish == "waffles") == 109
