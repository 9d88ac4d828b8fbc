"""A corpus's dishes, and which recipes belong to each."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from clmsm_lib.corpus.store import Corpus
from clmsm_lib.errors import InputError

NO_DISH = -1
"""The dish of a procedure that has no title."""


@dataclass(frozen=True)
class Dishes:
    """Dishes are numbered in order of first appearance."""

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


def paired_dishes(corpus: Corpus) -> Dishes:
    """The dishes of a corpus in which at least one has two recipes."""
    numbers = {"": NO_DISH}
    names = (name for batch in corpus.batches() for name in batch["dish"].to_pylist())
    of_row = np.fromiter((numbers.setdefault(name, len(numbers) - 1) for name in names), np.int64)
    dishes = Dishes(list(numbers)[1:], of_row)
    if not (dishes.sizes > 1).any():
        raise InputError(
            f"No title in {corpus.folder} is repeated, so no anchor has a positive. Give the versions of "
            "one procedure the same title, or add more procedures."
        )
    return dishes
