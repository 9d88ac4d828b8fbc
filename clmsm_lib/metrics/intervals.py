"""Bootstrap intervals and paired tests, over seeds and over test units (paragraphs, recipes, dishes)."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

RESAMPLES = 1000
LEVEL = 0.95
_FEW_UNITS = 30  # with fewer, plain percentiles of the resamples lie too close together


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


def summed_by(groups: Sequence[Hashable], table: np.ndarray) -> np.ndarray:
    """A row for each group, in sorted order, so that intervals resample the groups and not their members."""
    names, group_of_row = np.unique(np.array(groups), return_inverse=True)
    totals = np.zeros((len(names), *table.shape[1:]))
    np.add.at(totals, group_of_row, table)
    return totals


@dataclass(frozen=True)
class Measurement:
    """One table for each seed, whose first axis runs over the test units, and the score of such a table."""

    tables: Sequence[np.ndarray]
    statistic: Callable[[np.ndarray], float] = percentage

    @property
    def units(self) -> int:
        return len(self.tables[0])

    @property
    def by_seed(self) -> np.ndarray:
        return np.array([self.statistic(table) for table in self.tables])

    @property
    def value(self) -> float:
        return float(self.by_seed.mean())

    def estimate(self) -> Estimate:
        return Estimate(self.value, *_percentiles(self._resamples(stream=1), self.units))

    def minus(self, other: "Measurement") -> Difference:
        """Compare on the same resampled units, and seed by seed if both have as many seeds."""
        if self.units != other.units:
            raise ValueError("A paired test needs both systems scored on the same units")
        value, seeds = self.value - other.value, (len(self.tables), len(other.tables))
        if seeds[0] == seeds[1] > 1 or (1 in seeds and self.units < _FEW_UNITS):
            return _t_interval(self.by_seed - other.by_seed, self._scores - other._scores, self.units)
        gaps = self._resamples(stream=1) - other._resamples(stream=2)
        tail = min(int((gaps <= 0).sum()), int((gaps >= 0).sum()))
        return Difference(value, *_percentiles(gaps, self.units), min(1, 2 * (tail + 1) / (RESAMPLES + 1)))

    def _resamples(self, stream: int) -> np.ndarray:
        """The mean score over seeds in each resample. `stream` decides which seeds are drawn."""
        seeds = len(self.tables)
        chosen = np.random.default_rng(stream).integers(seeds, size=(RESAMPLES, seeds))
        return np.take_along_axis(self._scores, chosen, axis=1).mean(axis=1)

    @cached_property
    def _scores(self) -> np.ndarray:
        """[resamples, seeds]. All measurements with as many units resample them alike."""
        draws = np.random.default_rng(0).integers(self.units, size=(RESAMPLES, self.units))
        return np.array(
            [[self.statistic(table.take(units, axis=0)) for table in self.tables] for units in draws]
        )


def _percentiles(resampled: np.ndarray, units: int) -> tuple[float, float]:
    """With few units they lie further out, by as much as a t-interval is wider than a normal one."""
    tail = (1 - LEVEL) / 2
    if 1 < units < _FEW_UNITS:
        from scipy.special import ndtr, stdtrit

        tail = ndtr(stdtrit(units - 1, tail) * (units / (units - 1)) ** 0.5)
    low, high = np.quantile(resampled, [tail, 1 - tail])
    return float(low), float(high)


def _t_interval(by_seed: np.ndarray, resampled: np.ndarray, units: int) -> Difference:
    """From each seed's difference, [seeds], and the same in each resample of the units, [resamples, seeds].

    Resampling so few seeds would understate their spread. So the variance is the units' part, from the
    resamples, and whatever more the seeds vary than the units' own noise explains.
    """
    from scipy.special import stdtr, stdtrit

    value, seeds = float(by_seed.mean()), len(by_seed)
    unit_freedom, seed_freedom = max(1, units - 1), max(1, seeds - 1)
    unbiased = units / unit_freedom  # the bootstrap's variance divides by n, not by n - 1
    of_units, of_seeds, noise = unbiased * resampled.mean(axis=1).var(), 0.0, 0.0
    if seeds > 1:
        of_seeds = by_seed.var(ddof=1) / seeds
        noise = unbiased * (resampled - resampled.mean(axis=0)).var(axis=1, ddof=1).mean() / seeds
    variance = of_units + max(0.0, of_seeds - noise)
    if not variance:
        return Difference(value, value, value, float(not value))
    satterthwaite = variance**2 / (of_units**2 / unit_freedom + of_seeds**2 / seed_freedom)
    freedom = np.clip(satterthwaite, min(unit_freedom, seed_freedom), unit_freedom)
    half = float(stdtrit(freedom, (1 + LEVEL) / 2) * variance**0.5)
    p = float(2 * stdtr(freedom, -abs(value) / variance**0.5))
    return Difference(value, value - half, value + half, p)


def survive_holm(p_values: Sequence[float]) -> list[bool]:
    """Which tests stay significant when Holm's method corrects for their number."""
    survives = [False] * len(p_values)
    for rank, index in enumerate(np.argsort(p_values)):
        if p_values[index] > (1 - LEVEL) / (len(p_values) - rank):
            break
        survives[index] = True
    return survives
