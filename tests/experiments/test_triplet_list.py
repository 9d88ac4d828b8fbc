"""A user's edit of `triplets.jsonl` is trained on, and is never written over."""

import json

import pytest

from clmsm_lib import InputError, mine_triplets, pretrain
from clmsm_lib.corpus.triplets import read_triplets


@pytest.fixture
def listed(smoke, tmp_path):
    mine_triplets(out=tmp_path / "mined", run=smoke)
    return tmp_path / "mined" / "triplets.jsonl"


def trained_on(listed, run):
    return read_triplets(pretrain(None, listed.parent, run=run).weights.inputs[2].path)


def test_an_untouched_list_changes_nothing_and_is_replaced(listed, smoke):
    assert pretrain(None, listed.parent, run=smoke).summary == pretrain(run=smoke).summary
    hard = listed.read_text()
    mine_triplets(out=listed.parent, easy=True, run=smoke)
    assert listed.read_text() != hard
    assert trained_on(listed, smoke).hard.tolist() == read_triplets(listed.parent).hard.tolist()


def test_an_edited_list_is_used_and_kept(listed, smoke):
    held_out = read_triplets(listed.parent).held_out
    first = json.loads(listed.read_text().splitlines()[0])
    first["negative"] = {"row": int(held_out[0, 0])}
    listed.write_bytes(edited := f"\ufeff{json.dumps(first)}\r\n\r\n".encode())

    used = trained_on(listed, smoke)
    assert used.hard.tolist() == [[first[role]["row"] for role in ("anchor", "positive", "negative")]]
    assert held_out[0, 0] not in used.held_out[:, :2] and len(used.held_out)
    with pytest.raises(InputError, match=r"triplets\.jsonl is not as clmsm wrote it"):
        mine_triplets(out=listed.parent, run=smoke)
    assert listed.read_bytes() == edited


@pytest.mark.parametrize(
    ("negative", "message"),
    [
        ({"title": "Soup"}, 'line 1: give .* a "row"'),
        ({"row": 10**6}, 'line 1: give .* a "row"'),
        ({"row": -1}, 'line 1: give .* a "row"'),
        ({"row": 1.5}, 'line 1: give .* a "row"'),
        ({"row": 0, "title": "No such dish"}, "line 1: row 0 is"),
    ],
)
def test_an_edit_that_names_no_recipe_is_refused(negative, message, listed, smoke):
    listed.write_text(json.dumps({"anchor": {"row": 1}, "positive": {"row": 2}, "negative": negative}))
    with pytest.raises(InputError, match=message):
        trained_on(listed, smoke)
