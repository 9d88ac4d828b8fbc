"""The stored corpus and its tokens: Arrow streams, which pyarrow and `datasets` both map into memory."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from clmsm_lib.errors import InputError
from clmsm_lib.procedure import Procedure
from clmsm_lib.progress import bar
from clmsm_lib.storage import MANIFEST, read_versioned, write_versioned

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
    """The procedures that `write_corpus` kept. `summary` says what it read and dropped."""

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


# A corpus tokenised once: each step's token ids, with no special tokens and nothing cut.

TOKENS_FORMAT, TOKENS_VERSION = "tokenised corpus", 1
_TOKENS, _LENGTHS = "tokens.arrow", "lengths.npy"
_TOKENS_SCHEMA = pa.schema({"steps": pa.list_(pa.list_(pa.int32()))})


def write_tokens(corpus: Corpus, tokenizer: Any, folder: Path) -> None:
    """`tokenizer` is one of transformers'. A "[MASK]" or "<s>" in a recipe stays text."""
    backend = type(tokenizer.backend_tokenizer).from_str(tokenizer.backend_tokenizer.to_str())
    backend.no_padding()
    backend.no_truncation()
    backend.encode_special_tokens = True
    by_word = _never_joins_words(backend)

    def batches() -> Iterator[pa.ListArray]:
        with bar(None, "Tokenising", total=len(corpus)) as done:
            for recipes in corpus.step_batches():
                # RoBERTa's tokens hold the space before a word, so each step gets the one that would join it.
                texts = (f" {step}" if at else step for recipe in recipes for at, step in enumerate(recipe))
                steps = _encode(backend, pa.array(texts, pa.string()), by_word)
                yield pa.ListArray.from_arrays(np.cumsum([0, *map(len, recipes)], dtype=np.int32), steps)
                done.update(len(recipes))

    store_tokens(batches(), corpus.summary["digest"], folder)


def store_tokens(batches: Iterable[pa.ListArray], corpus_digest: str, folder: Path) -> None:
    """Each batch lists recipes, each recipe its steps, and each step its ids."""
    lengths = []

    def measured(recipes: pa.ListArray) -> pa.RecordBatch:
        lengths.append(np.diff(recipes.values.offsets.to_numpy()[recipes.offsets.to_numpy()]))
        return pa.record_batch([recipes], schema=_TOKENS_SCHEMA)

    write_batches(folder / _TOKENS, _TOKENS_SCHEMA, map(measured, batches))
    every_length = np.concatenate(lengths)
    np.save(folder / _LENGTHS, every_length)
    summary = {"recipes": len(every_length), "tokens": int(every_length.sum()), "corpus": corpus_digest}
    write_versioned(folder / MANIFEST, TOKENS_FORMAT, TOKENS_VERSION, summary)


def _never_joins_words(backend: Any) -> bool:
    """Whether a text's tokens are those of its words, each with the space before it (BERT, RoBERTa)."""
    splitter, normalizer = backend.pre_tokenizer, type(backend.normalizer).__name__
    return (
        (type(splitter).__name__ == "BertPreTokenizer" or getattr(splitter, "use_regex", False))
        and normalizer in ("BertNormalizer", "NoneType")
        and all(token.special for token in backend.get_added_tokens_decoder().values())
    )


def _encode(backend: Any, texts: pa.Array, by_word: bool) -> pa.ListArray:
    """Each text's ids. A piece (a word, or a whole text) is tokenised once however often it occurs."""
    import pyarrow.compute as pc

    pieces = pc.split_pattern(pc.replace_substring(texts, " ", "\n " if by_word else " "), "\n")
    distinct = pieces.values.dictionary_encode()
    encodings = backend.encode_batch_fast(distinct.dictionary.to_pylist(), add_special_tokens=False)
    ids = pa.array([encoding.ids for encoding in encodings], pa.list_(pa.int32())).take(distinct.indices)
    return pa.ListArray.from_arrays(ids.offsets.take(pieces.offsets), ids.values)


class Tokens:
    """`tokens[row]` is the token ids of each step, as read-only views; `lengths[row]` is their total."""

    def __init__(self, folder: Path) -> None:
        self.summary = read_versioned(folder / MANIFEST, TOKENS_FORMAT, TOKENS_VERSION)
        self._table = MappedTable(folder / _TOKENS, self.summary["recipes"])
        self.lengths: np.ndarray = np.load(folder / _LENGTHS, mmap_mode="r")

    def __len__(self) -> int:
        return len(self._table)

    def __getitem__(self, row: int) -> list[np.ndarray]:
        steps = self._table.cell(row, "steps").values
        ids = steps.values.to_numpy()
        return [ids[start:end] for start, end in pairwise(steps.offsets.to_pylist())]
