"""Mining hard triplets (section 2.4) and easy ones (section 3.1).

| Triplet | Positive                   | Negative                     |
|---------|----------------------------|------------------------------|
| hard    | another recipe of the dish | a recipe of a similar dish   |
| easy    | a recipe of a similar dish | one of a dish that is not so |

A similar dish is one of the nearest other names, with the same noun root.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from clmsm_lib.config.corpus import TripletSettings
from clmsm_lib.corpus.dishes import NO_DISH, Dishes
from clmsm_lib.corpus.neighbours import NO_NEIGHBOUR, nearest
from clmsm_lib.corpus.triplets import Triplets
from clmsm_lib.errors import InputError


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
    paired = np.flatnonzero(dishes.sizes > 1)
    similar = similar_dishes(vectors, roots, paired, settings.neighbours)
    held = _hold_out(len(dishes.names), paired[(similar >= 0).any(axis=1)], settings.held_out_share, random)
    similar[~held[paired, None] & held[similar]] = NO_NEIGHBOUR  # training never sees a held-out dish

    similar_counts, training = (similar >= 0).sum(axis=1), np.flatnonzero(~held)
    usable = (similar_counts > 0) & (held[paired] | (similar_counts + 1 < len(training)))
    candidates = np.isin(dishes.of_row, paired[usable])
    in_held = (dishes.of_row != NO_DISH) & held[dishes.of_row]
    anchors, held_anchors = (
        random.permutation(np.flatnonzero(candidates & side)) for side in (~in_held, in_held)
    )
    if not len(anchors):
        raise InputError(
            "No repeated title has both a similar title, with the same head noun (as banana smoothie and "
            "strawberry smoothie have), and an unlike one, so no anchor has a negative. Add more procedures, "
            "or raise triplets.neighbours."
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
    with_positive = int(dishes.sizes[paired].sum())
    return triplets, {
        "recipes": len(dishes.of_row),
        "triplets": len(anchors),
        "held_out": len(held_anchors),
        "no_positive": len(dishes.of_row) - with_positive,
        "no_negative": with_positive - len(anchors) - len(held_anchors),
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
