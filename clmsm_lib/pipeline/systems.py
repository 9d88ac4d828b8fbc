"""What the public functions give back: an encoder, or a system that has been trained on a task."""

import inspect
import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Protocol

from clmsm_lib.errors import InputError
from clmsm_lib.metrics.intervals import Measurement
from clmsm_lib.pipeline.cache import Input, Source, Stage
from clmsm_lib.pipeline.keys import object_digest
from clmsm_lib.pipeline.run import Run
from clmsm_lib.report.results import Result
from clmsm_lib.storage import manifest_of

PathLike = str | os.PathLike[str]
Method = str | Callable[..., Any]
"""A kind of tracker or aligner, or any function from training examples to one."""


class Benchmark(Hashable, Protocol):
    """A data set, with the way in which predictions on it are stored and scored."""

    @property
    def task(self) -> str: ...
    @property
    def label(self) -> str: ...
    @property
    def splits(self) -> Mapping[str, str]:
        """What results call each split. The first is the one to choose designs by."""

    def file(self, split: str) -> str: ...
    def read(self, split: str, file: Path) -> Any: ...
    def measure(self, split: str, files: Sequence[Path]) -> dict[str, Measurement]: ...


@dataclass(frozen=True, repr=False)
class System:
    """A method on a benchmark: for each seed, a stage whose folder holds its predictions.

    `changes` says how it differs from what the profile alone would make. `describe_model` gives the stage
    of the first seed's model, if the method keeps one.
    """

    run: Run
    name: str
    data: Benchmark
    stages: Mapping[int, Stage]
    encoder: str = "none"
    budget: str = "none"
    changes: tuple[str, ...] = ()
    describe_model: Callable[[], Stage] | None = None

    def __repr__(self) -> str:
        return f"System({self.name} on {self.data.label})"

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def model(self) -> Stage:
        if self.describe_model is None:
            raise InputError(f"{self.name} on {self.data.label} keeps predictions, and no model.")
        return self.describe_model()

    @property
    def path(self) -> Path:
        """The trained model's folder."""
        return self.model.path

    @property
    def first(self) -> Stage:
        return next(iter(self.stages.values()))

    def files(self, split: str) -> list[Path]:
        if split not in self.data.splits:
            raise InputError(f"{self.data.label} has no split {split!r}. It has {list(self.data.splits)}.")
        return [stage.path / self.data.file(split) for stage in self.stages.values()]

    def predictions(self, split: str = "test") -> list[Any]:
        """Each seed's, in the order of the gold answers."""
        return [self.data.read(split, file) for file in self.files(split)]

    def measure(self, split: str = "test") -> dict[str, Measurement]:
        return dict(_measured(self.data, split, *self.files(split)))

    def result(self, split: str) -> Result:
        """Score the system, with intervals, and record that among the run's outputs."""
        scores = {name: measurement.estimate() for name, measurement in self.measure(split).items()}
        changes = ", ".join(sorted({*self.run.changes, *self.changes}))
        precisions = {name for stage in self.stages.values() for name in stage.precisions}
        result = Result(
            task=self.data.task,
            system=self.name,
            split=self.data.splits[split],
            data=self.data.label,
            encoder=self.encoder,
            budget=self.budget,
            seeds=tuple(self.stages),
            scores=scores,
            changes=changes,
            precision=", ".join(sorted(precisions)),
        )
        suffix = self.data.file(split).removeprefix("predictions.")
        names = (f"seed{seed}.{suffix}" for seed in self.stages)
        return self.run.record(result, dict(zip(names, self.files(split), strict=True)))


@cache
def _measured(data: Benchmark, split: str, *files: Path) -> dict[str, Measurement]:
    """A stage's files never change, so they are scored and resampled once."""
    return data.measure(split, files)


@dataclass(frozen=True, repr=False)
class Encoder:
    """A variant of the model named `base`. `held_out` probes it on dishes that pre-training never saw.

    `counts` is the probes' baseline, which only counts words.
    """

    weights: Input
    base: str
    variant: str = "untouched"
    budget: str = "no pre-training"
    changes: tuple[str, ...] = ()
    held_out: System | None = None
    counts: System | None = None

    def __repr__(self) -> str:
        return f"Encoder({', '.join((f'{self.variant} from {self.name}', *self.changes))})"

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def name(self) -> str:
        """For a table: without its owner or its path."""
        return Path(self.base).name

    @property
    def path(self) -> Path:
        """A folder that `AutoModel.from_pretrained` loads."""
        return self.weights.path

    @property
    def summary(self) -> dict[str, Any]:
        """Its budget, its settings and the history of its losses."""
        return manifest_of(self.path)


def name_of(method: Method, choices: Sequence[str] = ()) -> str:
    """What results call a method, which is one of `choices` or a function."""
    if not isinstance(method, str):
        return getattr(method, "__name__", type(method).__name__).replace("_", "-")
    if method not in choices:
        raise InputError(f"There is no method {method!r} for this task. Choose from {', '.join(choices)}.")
    return method


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def change_by(role: str, function: object) -> str:
    """How a result names a caller's function. The digest tells two functions of one name apart."""
    name = getattr(function, "__name__", type(function).__name__)
    return f"{role}={name}#{object_digest(function)[:8]}"


def fitted_system(run: Run, data: Benchmark, method: Callable[..., Any], stage: Stage) -> System:
    """The system of a function that needs no encoder: one of our baselines, or a caller's own."""
    is_baseline = getattr(method, "__module__", "").startswith("clmsm_lib.") and inspect.isfunction(method)
    changes = () if is_baseline else (change_by("method", method),)
    return System(run, name_of(method), data, {0: stage}, changes=changes)


def named_paths(*given: object) -> list[str | Path]:
    """The inputs that a user named, and that an output must spare."""
    paths: list[str | Path] = []
    for each in given:
        if isinstance(each, Encoder):
            paths.append(each.base)
        elif isinstance(each, Source):
            paths.append(each.path)
        elif isinstance(each, str | Path):
            paths.append(each)
    return paths
