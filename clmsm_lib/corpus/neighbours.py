"""The nearest other names by cosine similarity, without a full similarity matrix."""

import math
from collections.abc import Iterator

import numpy as np

from clmsm_lib.progress import bar

EXACT_LIMIT = 100_000
"""The most names that are searched exactly."""
NO_NEIGHBOUR = -1
_SCORES_AT_ONCE = 1 << 23
_VECTORS_AT_ONCE = 1 << 14
PROBES = 96
"""How many of the index's lists a query looks into."""


def nearest(vectors: np.ndarray, queries: np.ndarray, count: int) -> np.ndarray:
    """For unit `vectors` [n, width] and row numbers `queries` [q]: other rows [q, count], nearest first."""
    search = exact_nearest if len(vectors) <= EXACT_LIMIT else approximate_nearest
    return search(vectors, queries, count)


def exact_nearest(vectors: np.ndarray, queries: np.ndarray, count: int) -> np.ndarray:
    """With fewer than `count` other rows, the result is that much narrower."""
    vectors, count = np.asarray(vectors, np.float32), min(count, len(vectors) - 1)
    found = []
    for block in _blocks(queries, max(1, _SCORES_AT_ONCE // len(vectors)), "Searching names"):
        distances = -vectors[block] @ vectors.T
        distances[np.arange(len(block)), block] = np.inf
        best = np.argpartition(distances, count, axis=1)[:, :count]
        order = np.lexsort((best, np.take_along_axis(distances, best, axis=1)))
        found.append(np.take_along_axis(best, order, axis=1))
    return np.concatenate(found).astype(np.int32)


def list_count(total: int) -> int:
    """How many lists an index of `total` names has."""
    return max(1, min(round(4 * math.sqrt(total)), total // 40))


def approximate_nearest(
    vectors: np.ndarray, queries: np.ndarray, count: int, probes: int = PROBES
) -> np.ndarray:
    """FAISS's inverted file over 8-bit codes: a byte a dimension, and a seeded training."""
    import faiss

    total, width = vectors.shape
    lists = list_count(total)
    index = faiss.index_factory(width, f"IVF{lists},SQ8", faiss.METRIC_INNER_PRODUCT)
    sample = np.sort(np.random.default_rng(0).choice(total, min(total, 40 * lists), replace=False))
    index.train(vectors[sample].astype(np.float32))
    for block in _blocks(vectors, _VECTORS_AT_ONCE, "Indexing names"):
        index.add(block.astype(np.float32))
    faiss.extract_index_ivf(index).nprobe = probes
    found = []
    for block in _blocks(queries, _VECTORS_AT_ONCE, "Searching names"):
        _, best = index.search(vectors[block].astype(np.float32), count + 1)
        itself_last = np.argsort(best == block[:, None], axis=1, kind="stable")
        found.append(np.take_along_axis(best, itself_last, axis=1)[:, :count].astype(np.int32))
    return np.concatenate(found)


def _blocks(array: np.ndarray, size: int, description: str) -> Iterator[np.ndarray]:
    return (array[start : start + size] for start in bar(range(0, len(array), size), description))
