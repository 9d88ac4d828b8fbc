"""The ProPara benchmark, and how any tracker's predictions on it are scored and recorded."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from clmsm_lib.data.actions import grids_of, read_rows, write_actions
from clmsm_lib.data.propara import Split, read_split, split_of
from clmsm_lib.data.sample.processes import sample_processes
from clmsm_lib.metrics.intervals import Measurement
from clmsm_lib.metrics.propara import measure
from clmsm_lib.pipeline.cache import Source, Stage
from clmsm_lib.pipeline.run import Run
from clmsm_lib.procedure import Grid, Tracker
from clmsm_lib.report.results import Result


@dataclass(frozen=True)
class Benchmark:
    """ProPara, or the built-in sample's processes in its place."""

    source: Source

    @property
    def label(self) -> str:
        return self.source.label("ProPara")

    def split(self, name: str) -> Split:
        return _split(self.source.found, name)


@cache
def _split(folder: Path | None, name: str) -> Split:
    return read_split(folder, name) if folder else split_of(sample_processes(name))


def benchmark(run: Run) -> Benchmark:
    return Benchmark(run.source("propara"))


def write_predictions(tracker: Tracker, data: Benchmark, split: str, folder: Path) -> None:
    """Write `<split>.tsv`, where `System` looks for it."""
    grids = [tracker(gold.procedure, gold.entities) for gold in data.split(split).grids]
    write_actions(folder / f"{split}.tsv", grids)


@dataclass(frozen=True)
class System:
    """A tracker on the benchmark: for each seed, a stage whose folder holds `<split>.tsv`."""

    name: str
    data: Benchmark
    stages: Mapping[int, Stage]
    encoder: str
    budget: str

    def files(self, split: str) -> dict[str, Path]:
        return {f"seed{seed}.{split}.tsv": stage.path / f"{split}.tsv" for seed, stage in self.stages.items()}

    def grids(self, split: str) -> list[list[Grid]]:
        """Each seed's predictions."""
        procedures = [gold.procedure for gold in self.data.split(split).grids]
        return [grids_of(read_rows(file), procedures) for file in self.files(split).values()]

    def measure(self, split: str) -> dict[str, Measurement]:
        return measure(self.data.split(split), [read_rows(file) for file in self.files(split).values()])

    def result(self, run: Run, split: str) -> Result:
        """Score the system, with intervals, and record that among the run's outputs."""
        scores = {name: measurement.estimate() for name, measurement in self.measure(split).items()}
        seeds = tuple(self.stages)
        result = Result(
            "propara", self.name, split, self.data.label, self.encoder, self.budget, seeds, scores
        )
        return run.record(result, self.files(split))
