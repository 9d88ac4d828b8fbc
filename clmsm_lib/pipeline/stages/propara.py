"""The ProPara benchmark, and how any tracker's predictions, on it or on recipes, are scored and recorded."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Protocol

from clmsm_lib.data.propara import Row, Split, grids_of, read_rows, read_split, split_of, write_actions
from clmsm_lib.data.sample import sample_processes
from clmsm_lib.metrics.intervals import Measurement
from clmsm_lib.metrics.propara import measure
from clmsm_lib.pipeline.cache import Source, Stage
from clmsm_lib.pipeline.run import Run
from clmsm_lib.procedure import Grid, Tracker
from clmsm_lib.report.results import Result


class Labelled(Hashable, Protocol):
    """A data set that trackers are scored on."""

    @property
    def label(self) -> str: ...
    def grids(self, split: str) -> Sequence[Grid]: ...
    def measure(self, split: str, seeds: Sequence[Sequence[Row]]) -> dict[str, Measurement]: ...
    def filed_under(self, split: str) -> tuple[str, str]:
        """The task and the split, as results name them."""


@dataclass(frozen=True)
class Benchmark:
    """ProPara, or the built-in sample's processes in its place."""

    source: Source

    @property
    def label(self) -> str:
        return self.source.label("ProPara")

    def split(self, name: str) -> Split:
        return _split(self.source.found, name)

    def grids(self, split: str) -> Sequence[Grid]:
        return self.split(split).grids

    def measure(self, split: str, seeds: Sequence[Sequence[Row]]) -> dict[str, Measurement]:
        return measure(self.split(split), seeds)

    def filed_under(self, split: str) -> tuple[str, str]:
        return "propara", split


@cache
def _split(folder: Path | None, name: str) -> Split:
    return read_split(folder, name) if folder else split_of(sample_processes(name))


def benchmark(run: Run) -> Benchmark:
    return Benchmark(run.source("propara"))


def write_predictions(tracker: Tracker, data: Benchmark, split: str, folder: Path) -> None:
    """Write `<split>.tsv`, where `System` looks for it."""
    grids = [tracker(*gold.query) for gold in data.split(split).grids]
    write_actions(folder / f"{split}.tsv", grids)


@dataclass(frozen=True)
class System:
    """A tracker on a data set: for each seed, a stage whose folder holds `<split>.tsv`."""

    name: str
    data: Labelled
    stages: Mapping[int, Stage]
    encoder: str
    budget: str

    def files(self, split: str) -> dict[str, Path]:
        return {f"seed{seed}.{split}.tsv": stage.path / f"{split}.tsv" for seed, stage in self.stages.items()}

    def grids(self, split: str) -> list[list[Grid]]:
        """Each seed's predictions, in the order of the gold grids."""
        procedures = [gold.procedure for gold in self.data.grids(split)]
        return [grids_of(_rows(file), procedures) for file in self.files(split).values()]

    def measure(self, split: str) -> dict[str, Measurement]:
        return dict(_measure(self.data, split, *self.files(split).values()))

    def result(self, run: Run, split: str) -> Result:
        """Score the system, with intervals, and record that among the run's outputs."""
        scores = {name: measurement.estimate() for name, measurement in self.measure(split).items()}
        task, part = self.data.filed_under(split)
        method = (self.data.label, self.encoder, self.budget, tuple(self.stages))
        return run.record(Result(task, self.name, part, *method, scores), self.files(split))


# A stage's files never change, so a notebook reads, scores and resamples them once.
_rows = cache(read_rows)


@cache
def _measure(data: Labelled, split: str, *files: Path) -> dict[str, Measurement]:
    return data.measure(split, [_rows(file) for file in files])
