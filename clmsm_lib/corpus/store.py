"""The stored corpus: an Arrow stream, which pyarrow and `datasets` both map into memory."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

import pyarrow as pa

from clmsm_lib.errors import InputError
from clmsm_lib.procedure import Procedure
from clmsm_lib.storage import MANIFEST, read_versioned

FORMAT, VERSION = "corpus", 1
TABLE = "corpus.arrow"
SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "source": pa.string(),
        "title": pa.string(),
        "dish": pa.string(),
        "ingredients": pa.list_(pa.string()),
        "ingredient_step": pa.string(),
        "steps": pa.list_(pa.string()),
    }
)


def write_batches(path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    with path.open("wb") as file, pa.ipc.new_stream(file, schema) as writer:
        for batch in batches:
            writer.write_batch(batch)


def stream_batches(path: Path) -> Iterator[pa.RecordBatch]:
    """One pass over a table that, unlike a mapping, leaves none of it in the process's memory."""
    with pa.OSFile(str(path)) as file:
        yield from pa.ipc.open_stream(file)


class MappedTable:
    """Any row of an Arrow stream, at a cost that does not grow with the table."""

    def __init__(self, path: Path, rows: int) -> None:
        try:
            self._batches = list(pa.ipc.open_stream(pa.memory_map(str(path))))
        except (pa.ArrowException, OSError):
            self._batches = []
        self._starts = [0, *accumulate(map(len, self._batches))]
        if len(self) != rows:
            raise InputError(f"{path} is missing or damaged. Delete its folder and build it again.")

    def __len__(self) -> int:
        return self._starts[-1]

    def cell(self, row: int, column: str) -> pa.Scalar:
        if not 0 <= row < len(self):
            raise IndexError(f"row {row} of {len(self)}")
        batch = bisect_right(self._starts, row) - 1
        return self._batches[batch][column][int(row) - self._starts[batch]]


class Corpus:
    """The procedures that `build_corpus` kept. `summary` says what it read and dropped."""

    def __init__(self, folder: Path) -> None:
        self.summary = read_versioned(folder / MANIFEST, FORMAT, VERSION)
        self.folder = folder
        self._table = MappedTable(folder / TABLE, self.summary["kept"])

    def __len__(self) -> int:
        return len(self._table)

    def procedure(self, row: int) -> Procedure:
        """Without the ingredient step. Its `topic` is its dish."""
        steps, title, ingredients, id, dish = (
            self._table.cell(row, column).as_py()
            for column in ("steps", "title", "ingredients", "id", "dish")
        )
        return Procedure(tuple(steps), title, tuple(ingredients), id, dish)

    def steps(self, row: int) -> list[str]:
        """What the encoder reads: the ingredient step, when there is one, and then the method."""
        return _joined(*(self._table.cell(row, column).as_py() for column in ("ingredient_step", "steps")))

    def batches(self) -> Iterator[pa.RecordBatch]:
        return stream_batches(self.folder / TABLE)

    def step_batches(self) -> Iterator[list[list[str]]]:
        """`steps(row)` for every row, a batch at a time."""
        for batch in self.batches():
            yield list(map(_joined, batch["ingredient_step"].to_pylist(), batch["steps"].to_pylist()))

    def dataset(self) -> Any:
        """The same file as a `datasets.Dataset`."""
        from datasets import Dataset

        return Dataset.from_file(str(self.folder / TABLE))


def _joined(ingredient_step: str, steps: list[str]) -> list[str]:
    return [ingredient_step, *steps] if ingredient_step else steps
