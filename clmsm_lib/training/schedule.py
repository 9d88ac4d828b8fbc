"""Which examples each update sees, and at what learning rate. Both depend only on the update's number."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import TypeVar

import numpy as np

from clmsm_lib.config import Optimiser

Item = TypeVar("Item")
_LENGTH_JITTER = 6  # tokens


def updates_per_epoch(examples: int, per_update: int) -> int:
    return -(-examples // per_update)


@lru_cache(maxsize=4)
def _order(examples: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(examples)


def examples_of(update: int, examples: int, per_update: int, seed: int) -> np.ndarray:
    """The indices for an update. Each epoch is a new shuffle, and its last update may be short."""
    epoch, within = divmod(update, updates_per_epoch(examples, per_update))
    return _order(examples, seed, epoch)[within * per_update : (within + 1) * per_update]


def split_by_tokens(items: Iterable[Item], sizes: Sequence[int], most: int) -> list[list[Item]]:
    """Consecutive groups of at most `most` tokens. An item larger than that goes alone."""
    groups: list[list[Item]] = []
    room = 0
    for item, size in zip(items, sizes, strict=True):
        if size > room:
            groups.append([])
            room = most
        groups[-1].append(item)
        room -= size
    return groups


def of_like_length(lengths: Sequence[int], size: int, seed: int) -> list[list[int]]:
    """Indices in groups of `size` that need little padding. Chance decides among nearly equal lengths."""
    jitter = np.random.default_rng(seed).uniform(0, _LENGTH_JITTER, len(lengths))
    order = np.argsort(lengths + jitter).tolist()
    return [order[start : start + size] for start in range(0, len(order), size)]


def rate_factor(update: int, updates: int, epoch: int, settings: Optimiser) -> float:
    """The share of the peak learning rate that an update uses."""
    warmup = int(settings.warmup * updates)
    if update < warmup:
        return (update + 1) / warmup
    if settings.halve_every_epochs:
        return 0.5 ** (epoch // settings.halve_every_epochs)
    return (updates - update) / (updates - warmup)
