"""Finding the benchmarks' recipes in a corpus, although they are tokenised and split in other ways."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from clmsm_lib.corpus.cleaning import clean, words_of
from clmsm_lib.procedure import Procedure

SHINGLE = 5
MIN_SHARE = 0.6
"""A method repeats a benchmark's recipe when it holds this share of that recipe's runs of five words."""


def _shingles(words: Sequence[bytes]) -> Iterator[tuple[bytes, ...]]:
    return zip(*(words[start:] for start in range(SHINGLE)), strict=False)


class Overlap:
    """An index of benchmarks' recipes, which remembers those that it has found."""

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
        shared = set(filter(self._holders.__contains__, _shingles(words)))
        counts = Counter([recipe for shingle in shared for recipe in self._holders[shingle]])
        found = [recipe for recipe, count in counts.items() if count >= MIN_SHARE * self._recipes[recipe][1]]
        self._found.update(found)
        return self._recipes[min(found)][0] if found else None

    def summary(self) -> dict[str, dict[str, int]]:
        """For each benchmark, how many recipes it has and how many of them the sources held."""
        found = Counter(self._recipes[recipe][0] for recipe in self._found)
        return {name: {"recipes": total, "found": found[name]} for name, total in self._totals.items()}
