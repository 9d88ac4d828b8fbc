import json
import os
import random
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clmsm_lib import Grid, InputError, Procedure, Track
from clmsm_lib.data.propara import Row, grids_of, read_rows, read_split, rows_of, split_of, write_actions
from clmsm_lib.metrics.accuracy import location_matches
from clmsm_lib.metrics.propara import QUESTIONS, document_tally, measure


def evaluate(split, rows):
    levels = {}
    for name, each in measure(split, [rows]).items():
        levels.setdefault("document" if name in ("precision", "recall", "f1") else "sentence", {})[name] = (
            each.value
        )
    return levels


def grid(**states):
    tracks = tuple(Track(name, tuple(own.split("|"))) for name, own in states.items())
    return Grid(Procedure(("A step.",) * (len(tracks[0].states) - 1), id="1"), tracks)


def question(name, gold, predicted):
    return tuple(document_tally(rows_of([gold]), rows_of([predicted]))[0, QUESTIONS.index(name)])


def test_every_official_figure_is_reproduced(public):
    split = read_split(public("propara"), "test")
    if "CLMSM_ORACLES" not in os.environ:
        pytest.skip("needs released predictions and their official scores under CLMSM_ORACLES")
    folder = Path(os.environ["CLMSM_ORACLES"], "propara")
    expected = json.loads((folder / "expected.json").read_text())
    assert len(expected) >= 8
    for name, levels in expected.items():
        scores = evaluate(split, read_rows(folder / name))
        assert {level: scores[level] for level in levels} == levels, name


def test_an_export_keeps_the_answers_names_and_order(public, tmp_path):
    split = read_split(public("propara"), "test")
    write_actions(tmp_path / "gold.tsv", split.grids)
    rows = read_rows(tmp_path / "gold.tsv")
    ours, theirs = (
        [*dict.fromkeys((r.paragraph, r.participant) for r in own)] for own in (rows, split.answers)
    )
    assert ours == theirs
    assert evaluate(split, rows)["sentence"]["macro"] == 82.38


def test_a_move_scores_the_mean_of_its_fields_and_nothing_at_another_step():
    gold = grid(water="soil|roots|roots")
    assert question("moves", gold, grid(water="sky|The root|The root")) == pytest.approx((2 / 3, 2 / 3))
    assert question("moves", gold, grid(water="soil|soil|roots")) == (0, 0)


def test_recall_equals_precision_when_the_lists_are_equally_long():
    gold = grid(a="x|y|y", b="x|x|y")
    assert question("moves", gold, grid(a="x|y|y", b="x|y|y")) == pytest.approx((5 / 6, 5 / 6))


def test_a_conversion_may_span_two_steps_but_not_near_the_end():
    unchanged = grid(a="x|x|x|x", b="x|x|x|x")
    assert question("conversions", grid(a="x|-|-|-", b="-|-|x|x"), unchanged) == (1, 0)
    assert question("conversions", grid(a="x|x|-|-", b="-|-|-|x"), unchanged) == (1, 1)


def test_what_is_made_and_used_up_is_neither_input_nor_output():
    passing, unchanged = grid(a="-|x|-"), grid(a="x|x|x")
    assert question("inputs", passing, unchanged) == question("outputs", passing, unchanged) == (1, 1)
    assert question("inputs", grid(a="x|x|-"), unchanged) == (1, 0)


@pytest.mark.parametrize(
    ("predicted", "gold", "matches"),
    [("Roots", "the root system", True), ("root system", "root", False), ("?", "?", False), ("", "x", False)],
)
def test_a_location_matches_as_a_run_of_stems(predicted, gold, matches):
    assert location_matches(predicted, gold) is matches


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows[:-1], "sentence 2"),
        (lambda rows: rows[:2], "participant 'b'"),
        (lambda rows: [*rows, replace(rows[0], paragraph="9")], "no paragraph '9'"),
    ],
)
def test_a_file_is_never_partly_scored(change, message):
    gold = grid(a="x|y|y", b="x|x|-")
    with pytest.raises(InputError, match=message):
        evaluate(split_of([gold]), change(rows_of([gold])))


def test_the_sentence_format_has_only_a_sentence_score_and_needs_every_name(tmp_path):
    split, path = split_of([grid(a="?|y", b="x|-")]), tmp_path / "old.tsv"
    path.write_text("1\t1\ta\tunk\ty\n1\t1\tb\tx\tnull\n")
    assert read_rows(path)[1] == Row("1", 1, "b", None, "x", "-")
    assert evaluate(split, read_rows(path)).keys() == {"sentence"}
    with pytest.raises(InputError, match="'b'"):
        evaluate(split, read_rows(path)[:1])


@pytest.mark.parametrize(
    "row",
    [
        "1\t2\ta\tNONE\tx\ty",
        "1\t2\ta\tCREATE\t?\ty",
        "1\t2\ta\tMOVE\tx\t",
        "1\tb\ta\tNONE\tx\tx",
        "1\t2\ta\tJUMP\tx\ty",
        "1\t2",
    ],
)
def test_a_bad_row_is_named_by_its_line(tmp_path, row):
    (tmp_path / "bad.tsv").write_text(f"1\t1\ta\tNONE\tx\tx\n\n{row}\n")
    with pytest.raises(InputError, match=r"bad\.tsv, line 3"):
        read_rows(tmp_path / "bad.tsv")


states = st.lists(st.sampled_from(["-", "?", "soil", "café", '"big" pot']), min_size=4, max_size=4).map(
    "|".join
)


@given(states, states, states, states)
def test_scores_survive_a_file_and_any_row_order(tmp_path_factory, a, b, c, d):
    gold, predicted, path = grid(a=a, b=b), grid(a=c, b=d), tmp_path_factory.mktemp("rows") / "p.tsv"
    write_actions(path, [predicted])
    rows = read_rows(path)
    assert grids_of(rows, [gold.procedure]) == [predicted]
    random.Random(0).shuffle(rows)
    assert evaluate(split_of([gold]), rows) == evaluate(split_of([gold]), rows_of([predicted]))
    assert evaluate(split_of([gold]), rows_of([gold]))["document"]["f1"] == 100
