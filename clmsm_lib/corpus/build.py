"""From records to a stored corpus, in one stream. Every record is kept, or counted under a reason.

Memory holds one batch of recipes, a fingerprint for each recipe and a count for each dish.
"""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from clmsm_lib.config import CorpusSettings
from clmsm_lib.corpus.cleaning import (
    clean,
    clean_text,
    dish_name,
    dish_stem,
    fingerprint,
    ingredient_step,
    words_of,
)
from clmsm_lib.corpus.store import FORMAT, SCHEMA, TABLE, VERSION, stream_batches, write_batches
from clmsm_lib.data.procedures import read_corpus
from clmsm_lib.data.records import MAX_CHARACTERS, MAX_STEPS, NO_STEPS, TOO_LONG, UNREADABLE, Record, Skipped
from clmsm_lib.errors import InputError
from clmsm_lib.procedure import Procedure
from clmsm_lib.progress import bar
from clmsm_lib.storage import MANIFEST, write_versioned

SHINGLE = 5
MIN_SHARE = 0.6
"""A method repeats a benchmark's recipe when it holds this share of that recipe's runs of five words."""


def _shingles(words: Sequence[bytes]) -> Iterator[tuple[bytes, ...]]:
    return zip(*(words[start:] for start in range(SHINGLE)), strict=False)


class Overlap:
    """Finds benchmarks' recipes, however they are tokenised and split, and remembers those that it found."""

    def __init__(self, benchmarks: Mapping[str, Sequence[Procedure]]) -> None:
        self._totals = {name: len(procedures) for name, procedures in benchmarks.items()}
        self._recipes: list[tuple[str, int]] = []  # benchmark, number of shingles
        self._holders: dict[tuple[bytes, ...], list[int]] = defaultdict(list)
        self._found: set[int] = set()
        for name, procedures in benchmarks.items():
            for procedure in procedures:
                shingles = set(_shingles(words_of(clean(procedure).steps)))
                for shingle in shingles:
                    self._holders[shingle].append(len(self._recipes))
                self._recipes.append((name, len(shingles)))

    def benchmark_of(self, words: Sequence[bytes]) -> str | None:
        """The first benchmark with a recipe that this method repeats."""
        if not self._holders:
            return None
        shared = self._holders.keys() & _shingles(words)
        counts = Counter(chain.from_iterable(map(self._holders.__getitem__, shared)))
        found = [recipe for recipe, count in counts.items() if count >= MIN_SHARE * self._recipes[recipe][1]]
        self._found.update(found)
        return self._recipes[min(found)][0] if found else None

    def summary(self) -> dict[str, dict[str, int]]:
        """For each benchmark, how many recipes it has and how many of them the sources held."""
        found = Counter(self._recipes[recipe][0] for recipe in self._found)
        return {name: {"recipes": total, "found": found[name]} for name, total in self._totals.items()}


TOO_FEW_STEPS, DUPLICATE = "too few steps", "duplicate"
UNPAIRED = "only recipe of its dish"
MAX_TITLE_CHARACTERS = 1_000
_BATCH = 2048

Row = dict[str, Any]


def read_sources(paths: Sequence[Path], steps_field: str = "") -> list[tuple[str, Iterator[Record]]]:
    """Each file's or folder's name and records."""
    has_recipe1m = any(path.name == "layer1.json" or any(path.glob("**/layer1.json")) for path in paths)
    return [(str(path), read_corpus(path, has_recipe1m, steps_field)) for path in paths]


def write_corpus(
    sources: Sequence[tuple[str, Iterable[Record]]],
    folder: Path,
    settings: CorpusSettings,
    benchmarks: Mapping[str, Sequence[Procedure]] | None = None,
) -> dict[str, Any]:
    """Fill `folder` from named streams of records, without the benchmarks' recipes. Returns the summary."""
    selection = _Filter(settings, Overlap(benchmarks or {}))
    rows: Iterator[Row] = (row for name, records in sources for row in selection.rows(name, records))
    if settings.unpaired_share < 1:
        rows = selection.thinned(rows, folder / "unthinned.arrow")
    write_batches(folder / TABLE, SCHEMA, _batches(map(selection.counted, rows)))
    summary = selection.summary()
    if not summary["kept"]:
        reasons = ", ".join(f"{reason}: {count:,}" for reason, count in summary["dropped"].items())
        remedy = (
            "No title is repeated: give the versions of one procedure the same title."
            if UNPAIRED in summary["dropped"]
            else f"A procedure needs {settings.min_steps} steps: lower corpus.min_steps, or set "
            "corpus.split_every_step=true."
        )
        raise InputError(f"Nothing in {', '.join(summary['sources'])} was kept ({reasons}). {remedy}")
    write_versioned(folder / MANIFEST, FORMAT, VERSION, summary)
    return summary


def _batches(rows: Iterator[Row]) -> Iterator[pa.RecordBatch]:
    while batch := list(islice(rows, _BATCH)):
        yield pa.RecordBatch.from_pylist(batch, SCHEMA)


class _Filter:
    """Decides what is kept, and keeps the accounts."""

    def __init__(self, settings: CorpusSettings, overlap: Overlap) -> None:
        self._settings, self._overlap = settings, overlap
        self._seen: set[int] = set()
        self._dishes: Counter[str] = Counter()
        self._spellings: dict[str, str] = {}  # of the dishes whose name is not its own stem
        self._dropped: Counter[str] = Counter()
        self._first_dropped: dict[str, str] = {}
        self._sources: dict[str, Counter[str]] = defaultdict(Counter)
        self._step_counts: Counter[int] = Counter()
        self._digest = hashlib.sha256()

    def rows(self, source: str, records: Iterable[Record]) -> Iterator[Row]:
        name, read, bad, first_bad = Path(source).name, 0, 0, ""
        for record in bar(records, f"Reading {name}", unit=" records"):
            read += 1
            outcome = record if isinstance(record, Skipped) else self._judge(record)
            if isinstance(outcome, Skipped):
                self._drop(outcome)
                if outcome.reason in (UNREADABLE, NO_STEPS):
                    bad, first_bad = bad + 1, first_bad or f"{outcome.where}: {outcome.reason}"
            else:
                self._dishes[outcome["dish"]] += 1
                yield {**outcome, "source": name}
        self._sources[name]["read"] += read
        if not read:
            raise InputError(f"{source} holds no records of procedures. Check that it was saved whole.")
        if 2 * bad > read:
            raise InputError(
                f"{bad:,} of the {read:,} records in {source} are bad (the first is {first_bad}). Each "
                "needs a list or a text in a field named steps or directions, or as corpus.steps_field says."
            )

    def _judge(self, raw: Procedure) -> Row | Skipped:
        size = len("".join((raw.title, *raw.ingredients, *raw.steps)))
        if size > MAX_CHARACTERS or max(len(raw.title), len(raw.topic)) > MAX_TITLE_CHARACTERS:
            return Skipped(TOO_LONG, clean_text(raw.id))
        if 1 < len(raw.steps) < self._settings.min_steps and not self._settings.split_every_step:
            return Skipped(TOO_FEW_STEPS, clean_text(raw.id))  # cleaning would give it no more
        procedure = clean(raw, self._settings.split_every_step)
        if not procedure.steps:
            return Skipped(NO_STEPS, procedure.id)
        if len(procedure.steps) < self._settings.min_steps:
            return Skipped(TOO_FEW_STEPS, procedure.id)
        if len(procedure.steps) > MAX_STEPS:
            return Skipped(TOO_LONG, procedure.id)
        words = words_of(procedure.steps)
        if (mark := fingerprint(words)) in self._seen:
            return Skipped(DUPLICATE, procedure.id)
        self._seen.add(mark)
        if benchmark := self._overlap.benchmark_of(words):
            return Skipped(f"appears in {benchmark}", procedure.id)
        return {
            "id": procedure.id,
            "title": procedure.title,
            "dish": self._first_spelling(dish_name(procedure.title, procedure.topic)),
            "ingredients": procedure.ingredients,
            "ingredient_step": ingredient_step(procedure.ingredients, draw=mark),
            "steps": procedure.steps,
        }

    def _first_spelling(self, dish: str) -> str:
        """A dish is named in the singular or in the plural, as its first recipe names it."""
        stem = dish_stem(dish)
        if stem in self._spellings:
            return self._spellings[stem]
        if stem == dish or stem in self._dishes:
            return stem
        return self._spellings.setdefault(stem, dish)

    def _drop(self, skipped: Skipped) -> None:
        self._dropped[skipped.reason] += 1
        self._first_dropped.setdefault(skipped.reason, skipped.where)

    def thinned(self, rows: Iterator[Row], spool: Path) -> Iterator[Row]:
        """Drop most dishes that have one recipe. Which those are is known only after a first pass."""
        write_batches(spool, SCHEMA, _batches(rows))
        for batch in stream_batches(spool):
            kept = []
            for dish, id in zip(batch["dish"].to_pylist(), batch["id"].to_pylist(), strict=True):
                is_drawn = fingerprint([(dish or id).encode()]) < self._settings.unpaired_share * 2**64
                kept.append(is_drawn or (dish != "" and self._dishes[dish] > 1))
                if not kept[-1]:
                    self._drop(Skipped(UNPAIRED, id))
                    del self._dishes[dish]
            yield from batch.filter(pa.array(kept)).to_pylist()
        spool.unlink()

    def counted(self, row: Row) -> Row:
        self._digest.update(json.dumps([row["title"], row["steps"]]).encode())
        self._step_counts[len(row["steps"])] += 1
        totals = self._sources[row["source"]]
        totals["kept"] += 1
        totals["step_words"] += sum(step.count(" ") + 1 for step in row["steps"])
        totals["ingredient_words"] += sum(item.count(" ") + 1 for item in row["ingredients"])
        return row

    def summary(self) -> dict[str, Any]:
        columns = ("read", "kept", "step_words", "ingredient_words")
        dish_sizes = Counter(size for dish, size in self._dishes.items() if dish)
        return {
            "read": sum(totals["read"] for totals in self._sources.values()),
            "kept": self._step_counts.total(),
            "dropped": dict(self._dropped.most_common()),
            "digest": self._digest.hexdigest(),
            "first_dropped": self._first_dropped,
            "sources": {
                name: {key: totals[key] for key in columns} for name, totals in self._sources.items()
            },
            "overlap": self._overlap.summary(),
            "recipes_by_steps": {str(steps): count for steps, count in sorted(self._step_counts.items())},
            "dishes_by_recipes": {str(size): count for size, count in sorted(dish_sizes.items())},
        }
