"""Mining hard triplets (section 2.4) and easy ones (section 3.1).

| Triplet | Positive                   | Negative                     |
|---------|----------------------------|------------------------------|
| hard    | another recipe of the dish | a recipe of a similar dish   |
| easy    | a recipe of a similar dish | one of a dish that is not so |

A similar dish is one of the nearest other names, with the same noun root.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from clmsm_lib.config import TripletSettings
from clmsm_lib.corpus.neighbours import NO_NEIGHBOUR, nearest
from clmsm_lib.corpus.store import Corpus
from clmsm_lib.errors import InputError
from clmsm_lib.storage import MANIFEST, read_versioned, write_versioned

NEIGHBOURS = 20
"""How many of the nearest names can be similar dishes, as in the paper."""
FEW_TRIPLETS = 100
WAYS_OUT = (
    "There are three ways out. Train without triplets (--variant msm). Give the versions of one procedure "
    'the same title, or the same "group" field. Or let near-equal titles count as one dish '
    "(lower triplets.same_dish, as in --set triplets.same_dish=0.8)."
)
NO_DISH = -1
"""The dish of a procedure that has no title."""


@dataclass(frozen=True)
class Dishes:
    """A corpus's dishes, numbered in order of first appearance, and the dish of each row."""

    names: list[str]
    of_row: np.ndarray

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.of_row[self.of_row != NO_DISH], minlength=len(self.names))

    @cached_property
    def _rows(self) -> np.ndarray:
        """The titled rows, sorted by dish."""
        return np.argsort(self.of_row, kind="stable")[np.count_nonzero(self.of_row == NO_DISH) :]

    def draw_recipes(
        self, dishes: np.ndarray, random: np.random.Generator, other_than: np.ndarray | None = None
    ) -> np.ndarray:
        """A row of each of `dishes`, uniformly among those that are not the row in `other_than`."""
        sizes, starts = self.sizes[dishes], (np.cumsum(self.sizes) - self.sizes)[dishes]
        if other_than is None:
            return self._rows[starts + random.integers(sizes)]
        drawn = self._rows[starts + random.integers(sizes - 1)]
        return np.where(drawn == other_than, self._rows[starts + sizes - 1], drawn)


def dishes_in(corpus: Corpus) -> Dishes:
    numbers = {"": NO_DISH}
    names = (name for batch in corpus.batches() for name in batch["dish"].to_pylist())
    of_row = np.fromiter((numbers.setdefault(name, len(numbers) - 1) for name in names), np.int64)
    return Dishes(list(numbers)[1:], of_row)


def check_positives(dishes: Dishes) -> None:
    if not (dishes.sizes > 1).any():
        raise InputError(f"No title is repeated, so no anchor has a positive. {WAYS_OUT}")


def leaders_of(dishes: Dishes, vectors: np.ndarray, least_cosine: float) -> np.ndarray:
    """For each name, the one whose dish it joins.

    The commonest names lead, and each takes the free names that are near enough to itself. So a chain of
    names, each like the next, does not become one dish.
    """
    leaders = np.full(len(vectors), NO_DISH)
    near = nearest(vectors, np.arange(len(vectors)), NEIGHBOURS)
    for name in np.argsort(-dishes.sizes, kind="stable"):
        if leaders[name] == NO_DISH:
            free = near[name][(near[name] != NO_NEIGHBOUR) & (leaders[near[name]] == NO_DISH)]
            cosines = vectors[free].astype(np.float32) @ vectors[name].astype(np.float32)
            leaders[[name, *free[cosines >= least_cosine]]] = name
    return leaders


# Stored triplets: rows of a corpus, as anchor, positive and negative.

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


# Mining hard triplets (section 2.4) and easy ones (section 3.1).


def similar_dishes(vectors: np.ndarray, roots: Sequence[str], queries: np.ndarray, count: int) -> np.ndarray:
    """[queries, count]: each one's nearest dishes, with `NO_NEIGHBOUR` for those of another root."""
    numbers: dict[str, int] = {}
    root = np.fromiter((numbers.setdefault(each, len(numbers)) for each in roots), np.int32)
    near = nearest(vectors, queries, count)
    return np.where(root[near] == root[queries, None], near, NO_NEIGHBOUR)


def mine(
    dishes: Dishes, vectors: np.ndarray, roots: Sequence[str], settings: TripletSettings
) -> tuple[Triplets, dict[str, Any]]:
    """One triplet of each kind for every recipe that can be an anchor, and an account of all the others."""
    random = np.random.default_rng(settings.seed)
    if settings.same_dish < 1 and dishes.names:
        kept, joined = np.unique(leaders_of(dishes, vectors, settings.same_dish), return_inverse=True)
        dishes = Dishes([dishes.names[each] for each in kept], np.append(joined, NO_DISH)[dishes.of_row])
        vectors, roots = vectors[kept], [roots[each] for each in kept]
    check_positives(dishes)
    paired = np.flatnonzero(dishes.sizes > 1)
    with_positive = int(dishes.sizes[paired].sum())
    similar, negatives = similar_dishes(vectors, roots, paired, NEIGHBOURS), settings.negatives
    if negatives == "auto":
        with_negative = dishes.sizes[paired[(similar >= 0).any(axis=1)]].sum()
        negatives = "nearest" if with_negative < min(FEW_TRIPLETS, with_positive) else "same-root"
    if negatives == "nearest":  # the further half is left for easy negatives
        similar = nearest(vectors, paired, min(NEIGHBOURS, (len(vectors) - 1) // 2))
    held = _hold_out(len(dishes.names), paired[(similar >= 0).any(axis=1)], settings.held_out_share, random)
    similar[~held[paired, None] & held[similar]] = NO_NEIGHBOUR  # training never sees a held-out dish

    similar_counts, training = (similar >= 0).sum(axis=1), np.flatnonzero(~held)
    usable = (similar_counts > 0) & (held[paired] | (similar_counts + 1 < len(training)))
    candidates = np.isin(dishes.of_row, paired[usable])
    in_held = (dishes.of_row != NO_DISH) & held[dishes.of_row]
    anchors = random.permutation(np.flatnonzero(candidates & ~in_held))
    held_anchors = random.permutation(np.flatnonzero(candidates & in_held))
    if not len(anchors):
        raise InputError(
            "No repeated title has both a similar title and an unlike one, so no anchor has a negative. "
            f"Triplets need at least four dishes, since one is held out. {WAYS_OUT}"
        )

    def similar_to(rows: np.ndarray) -> np.ndarray:
        return similar[np.searchsorted(paired, dishes.of_row[rows])]

    def hard(rows: np.ndarray) -> np.ndarray:
        positives = dishes.draw_recipes(dishes.of_row[rows], random, other_than=rows)
        return np.stack([rows, positives, dishes.draw_recipes(_draw(similar_to(rows), random), random)], 1)

    alike = similar_to(anchors)
    unlike = _draw_except(training, np.column_stack([alike, dishes.of_row[anchors].astype(np.int32)]), random)
    easy = [anchors, dishes.draw_recipes(_draw(alike, random), random), dishes.draw_recipes(unlike, random)]
    triplets = Triplets(hard(anchors), np.stack(easy, 1), hard(held_anchors), np.flatnonzero(~in_held))
    return triplets, {
        "recipes": len(dishes.of_row),
        "triplets": len(anchors),
        "held_out": len(held_anchors),
        "no_positive": len(dishes.of_row) - with_positive,
        "no_negative": with_positive - len(anchors) - len(held_anchors),
        "negatives": negatives,
        "dishes": len(dishes.names),
        "paired_dishes": len(paired),
        "held_out_dishes": int(held.sum()),
        "paired_dishes_by_similar": np.bincount(similar_counts).tolist(),
    }


def _hold_out(count: int, anchored: np.ndarray, share: float, random: np.random.Generator) -> np.ndarray:
    """A mask over dishes. Those that can give anchors are drawn apart, to give them their share."""
    held = np.zeros(count, bool)
    for group in (anchored, np.setdiff1d(np.arange(count), anchored)):
        held[random.choice(group, round(share * len(group)), replace=False)] = True
    return held


def _draw(options: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """One of each row's options, uniformly among those that are not `NO_NEIGHBOUR`."""
    is_option = options >= 0
    ranks = random.integers(is_option.sum(axis=1))
    columns = (is_option.cumsum(axis=1, dtype=np.int32) <= ranks[:, None]).sum(axis=1)
    return options[np.arange(len(options)), columns]


def _draw_except(pool: np.ndarray, barred: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """For each row of `barred`, a member of `pool` that is not in it. There must be one."""
    drawn, again = np.empty(len(barred), np.int64), np.arange(len(barred))
    while len(again):
        drawn[again] = random.choice(pool, len(again))
        again = again[(barred[again] == drawn[again, None]).any(axis=1)]
    return drawn
