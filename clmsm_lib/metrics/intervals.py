"""Bootstrap intervals and paired tests, over seeds and over test units (paragraphs, recipes, pairs)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

RESAMPLES = 1000
LEVEL = 0.95


@dataclass(frozen=True)
class Estimate:
    """A mean over seeds, with its 95% interval."""

    value: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        spec = spec or ".1f"
        return f"{self.value:{spec}} [{self.low:{spec}}, {self.high:{spec}}]"


@dataclass(frozen=True)
class Difference(Estimate):
    """One system less another, with the two-sided p-value of no difference."""

    p: float


def percentage(table: np.ndarray) -> float:
    """The pooled score of units that each hold (points won, points at stake)."""
    return 100 * ratio(table)


def ratio(table: np.ndarray) -> float:
    total, count = table.sum(axis=0).tolist()
    return total / count if count else 0.0


@dataclass(frozen=True)
class Measurement:
    """One table for each seed, whose first axis runs over the test units, and the score of such a table."""

    tables: Sequence[np.ndarray]
    statistic: Callable[[np.ndarray], float] = percentage

    @property
    def value(self) -> float:
        return float(np.mean([self.statistic(table) for table in self.tables]))

    def estimate(self) -> Estimate:
        return Estimate(self.value, *_interval(self._resamples(stream=1)))

    def minus(self, other: "Measurement") -> Difference:
        """Compare on the same resampled units, and seed by seed if both have as many seeds."""
        if len(self.tables[0]) != len(other.tables[0]):
            raise ValueError("A paired test needs both systems scored on the same units")
        if len(self.tables) == len(other.tables) > 1:
            return self._seed_by_seed(other)
        gaps = self._resamples(stream=1) - other._resamples(stream=2)
        tail = min(int((gaps <= 0).sum()), int((gaps >= 0).sum()))
        return Difference(
            self.value - other.value, *_interval(gaps), min(1, 2 * (tail + 1) / (RESAMPLES + 1))
        )

    def _seed_by_seed(self, other: "Measurement") -> Difference:
        """Resampling so few seeds would understate their spread, so this is a t-interval.

        Its variance is the units' part, from the resamples, and whatever more the seeds' differences vary
        than the units' own noise explains. Only that second part costs degrees of freedom (Satterthwaite).
        """
        from scipy.stats import t

        pairs = zip(self.tables, other.tables, strict=True)
        own = np.array([self.statistic(ours) - other.statistic(theirs) for ours, theirs in pairs])
        resampled, seeds, value = self._scores - other._scores, len(own), float(own.mean())
        noise = (resampled - resampled.mean(axis=0)).var(axis=1, ddof=1).mean()
        of_seeds = max(0.0, own.var(ddof=1) - noise) / seeds
        if not (variance := resampled.mean(axis=1).var() + of_seeds):
            return Difference(value, value, value, float(not value))
        spread = t(min((seeds - 1) * (variance / (of_seeds or 1e-12)) ** 2, len(self.tables[0]) - 1) or 1)
        half = float(spread.ppf((1 + LEVEL) / 2) * variance**0.5)
        return Difference(value, value - half, value + half, float(2 * spread.sf(abs(value) / variance**0.5)))

    def _resamples(self, stream: int) -> np.ndarray:
        """The mean score over seeds in each resample. `stream` decides which seeds are drawn."""
        seeds = len(self.tables)
        chosen = np.random.default_rng(stream).integers(seeds, size=(RESAMPLES, seeds))
        return np.take_along_axis(self._scores, chosen, axis=1).mean(axis=1)

    @cached_property
    def _scores(self) -> np.ndarray:
        """[resamples, seeds]. All measurements with as many units resample them alike."""
        size = len(self.tables[0])
        draws = np.random.default_rng(0).integers(size, size=(RESAMPLES, size))
        return np.array(
            [[self.statistic(table.take(units, axis=0)) for table in self.tables] for units in draws]
        )


def _interval(values: np.ndarray) -> tuple[float, float]:
    low, high = np.quantile(values, [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    return float(low), float(high)
