"""The nearest other names by cosine similarity, without a full similarity matrix."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from clmsm_lib.progress import bar
from clmsm_lib.storage import cache_folder

EXACT_LIMIT = 100_000
"""The most names that are searched exactly."""
NO_NEIGHBOUR = -1
_SCORES_AT_ONCE = 1 << 23
_VECTORS_AT_ONCE = 1 << 14
_LINKS, _BUILDING_BEAM, _SEARCH_BEAM = 32, 80, 256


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


def approximate_nearest(vectors: np.ndarray, queries: np.ndarray, count: int) -> np.ndarray:
    """FAISS runs in a process of its own. On macOS, its OpenMP and torch's abort a process that has both."""
    cache_folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache_folder()) as scratch:
        np.save(Path(scratch, "vectors.npy"), vectors)
        np.save(Path(scratch, "queries.npy"), queries)
        command = [sys.executable, "-m", __name__, str(Path(scratch).resolve()), str(count)]
        subprocess.run(command, check=True, cwd=Path(__file__).parents[2])
        return np.load(Path(scratch, "found.npy"))


def _search_with_faiss(folder: Path, count: int) -> None:
    """An HNSW graph over 8-bit codes, which takes about 650 bytes a name at a width of 384."""
    import faiss

    vectors, queries = np.load(folder / "vectors.npy", mmap_mode="r"), np.load(folder / "queries.npy")
    index: Any = faiss.index_factory(vectors.shape[1], f"HNSW{_LINKS},SQ8", faiss.METRIC_INNER_PRODUCT)
    index.hnsw.efConstruction, index.hnsw.efSearch = _BUILDING_BEAM, max(_SEARCH_BEAM, 2 * count)
    index.train(vectors[:: 1 + len(vectors) // _VECTORS_AT_ONCE].astype(np.float32))
    for block in _blocks(vectors, _VECTORS_AT_ONCE, "Indexing names"):
        index.add(block.astype(np.float32))
    found = []
    for block in _blocks(queries, _VECTORS_AT_ONCE, "Searching names"):
        _, best = index.search(vectors[block].astype(np.float32), count + 1)
        itself_last = np.argsort(best == block[:, None], axis=1, kind="stable")
        found.append(np.take_along_axis(best, itself_last, axis=1)[:, :count].astype(np.int32))
    np.save(folder / "found.npy", np.concatenate(found))


def _blocks(array: np.ndarray, size: int, description: str) -> Iterator[np.ndarray]:
    return (array[start : start + size] for start in bar(range(0, len(array), size), description))


if __name__ == "__main__":
    _search_with_faiss(Path(sys.argv[1]), int(sys.argv[2]))
