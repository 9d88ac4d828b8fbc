"""Stored triplets: rows of a corpus, as anchor, positive and negative."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from clmsm_lib.corpus.store import Corpus
from clmsm_lib.errors import InputError
from clmsm_lib.storage import MANIFEST, read_versioned, write_versioned

FORMAT, VERSION = "triplet set", 1
ROLES = ("anchor", "positive", "negative")


@dataclass(frozen=True)
class Triplets:
    hard: np.ndarray
    """[n, 3], shuffled, from training dishes only."""
    easy: np.ndarray
    """[n, 3], with the same anchors in the same order."""
    held_out: np.ndarray
    """[m, 3] hard triplets, shuffled, whose anchors and positives are of held-out dishes."""
    training_rows: np.ndarray
    """Every row outside the held-out dishes."""


def write_triplets(triplets: Triplets, summary: Mapping[str, Any], folder: Path) -> None:
    for field in fields(Triplets):
        np.save(folder / f"{field.name}.npy", getattr(triplets, field.name).astype(np.int64))
    write_versioned(folder / MANIFEST, FORMAT, VERSION, summary)


def read_triplets(folder: Path) -> Triplets:
    read_versioned(folder / MANIFEST, FORMAT, VERSION)
    try:
        return Triplets(*(np.load(folder / f"{field.name}.npy", mmap_mode="r") for field in fields(Triplets)))
    except (OSError, ValueError, EOFError):
        raise InputError(f"The triplets in {folder} are damaged. Delete it and mine them again.") from None


def export_triplets(corpus: Corpus, triplets: np.ndarray, path: Path) -> None:
    """JSON Lines for people and other programs: each role's row, id and title."""
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for rows in triplets:
            roles = {}
            for role, row in zip(ROLES, rows.tolist(), strict=True):
                procedure = corpus.procedure(row)
                roles[role] = {"row": row, "id": procedure.id, "title": procedure.title}
            file.write(json.dumps(roles, ensure_ascii=False) + "\n")
