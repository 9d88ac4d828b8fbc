"""`triplets.jsonl`: the triplets of a folder, as people and other programs read and edit them."""

import json
from dataclasses import replace
from operator import index
from pathlib import Path

import numpy as np

from clmsm_lib.corpus.store import Corpus
from clmsm_lib.corpus.triplets import ROLES, Triplets, read_triplets
from clmsm_lib.data.files import read_text
from clmsm_lib.errors import InputError

TRIPLET_LIST = "triplets.jsonl"


def write_list(corpus: Corpus, triplets: np.ndarray, path: Path) -> None:
    """A line for each triplet, with each role's row, id and title."""
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for rows in triplets:
            roles = {role: _entry(corpus, row) for role, row in zip(ROLES, rows.tolist(), strict=True)}
            file.write(json.dumps(roles, ensure_ascii=False) + "\n")


def _entry(corpus: Corpus, row: int) -> dict[str, int | str]:
    procedure = corpus.procedure(row)
    return {"row": row, "id": procedure.id, "title": procedure.title}


def as_listed(corpus: Corpus, folder: Path) -> Triplets:
    """The folder's triplets. If its list has been edited, every variant trains on that list instead.

    A held-out triplet is dropped when the list trains on its anchor or its positive.
    """
    mined, listed = read_triplets(folder), _read_list(corpus, folder / TRIPLET_LIST)
    if np.array_equal(listed, mined.hard) or np.array_equal(listed, mined.easy):
        return mined
    is_unseen = ~np.isin(mined.held_out[:, :2], listed).any(axis=1)
    return replace(mined, hard=listed, easy=listed, held_out=mined.held_out[is_unseen])


def _read_list(corpus: Corpus, path: Path) -> np.ndarray:
    triplets = []
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
            given = [record[role] for role in ROLES]
            found = [_entry(corpus, index(each["row"])) for each in given]
        except (ValueError, LookupError, TypeError):
            raise InputError(
                f'{path}, line {number}: give the anchor, the positive and the negative each a "row" of '
                f"the corpus, from 0 to {len(corpus) - 1}."
            ) from None
        for own, stored in zip(given, found, strict=True):
            if any(own.get(field, value) != value for field, value in stored.items()):
                raise InputError(
                    f"{path}, line {number}: row {stored['row']} is {stored['title']!r}, with the id "
                    f"{stored['id']!r}. Correct the row, or leave out the title and the id."
                )
        triplets.append([each["row"] for each in given])
    if not triplets:
        raise InputError(f"{path} lists no triplet. Delete it to train on the mined ones.")
    return np.array(triplets)
