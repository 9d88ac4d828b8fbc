"""`results.json`: every figure that a run reports, with its method; and the figures that others published."""

import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from clmsm_lib.metrics.intervals import Estimate
from clmsm_lib.storage import digest_of, locked, read_versioned, write_versioned

if TYPE_CHECKING:
    from pandas import DataFrame

RESULTS = "results.json"
FORMAT, VERSION = "results file", 2
_COLUMNS = "run task system split score value low high changes data encoder budget seeds precision".split()


@dataclass(frozen=True)
class Result:
    """One system on one task. `predictions` are paths relative to `results.json`.

    `changes` says how it differs from its profile's own. `recorded` is a time, in seconds since 1970.
    `precision` is what its encoder computed in. It is empty if none was trained, and in version 1.
    """

    task: str
    system: str
    split: str
    data: str
    encoder: str
    budget: str
    seeds: tuple[int, ...]
    scores: Mapping[str, Estimate]
    predictions: tuple[str, ...] = ()
    profile: str = field(default="", compare=False)
    changes: str = ""
    recorded: float = field(default=0, compare=False)
    precision: str = ""

    @property
    def key(self) -> tuple[str, str, str]:
        return self.task, self.system, self.split

    @property
    def folder(self) -> str:
        """For its predictions."""
        usual = f"predictions/{self.task}/{self.system}"
        return f"{usual}/{digest_of(self.changes)[:8]}" if self.changes else usual


def read_results(path: Path) -> list[Result]:
    def restored(record: dict) -> Result:
        scores = {name: Estimate(**estimate) for name, estimate in record["scores"].items()}
        lists = {name: tuple(record[name]) for name in ("seeds", "predictions")}
        return Result(**{**record, **lists, "scores": scores})

    return [*map(restored, read_versioned(path, FORMAT, VERSION)["results"])] if path.exists() else []


def scores_table(results: Iterable[Result]) -> "DataFrame":
    """A row for each score, with its 95% interval in `low` and `high`."""
    from pandas import DataFrame

    rows = [
        {**vars(result), "run": result.profile, "seeds": len(result.seeds), "score": name, **asdict(estimate)}
        for result in results
        for name, estimate in result.scores.items()
    ]
    return DataFrame(rows, columns=_COLUMNS)


def merge_results(path: Path, results: Iterable[Result]) -> None:
    """Add results to a file, in place of any for the same task, system, split and changes."""
    with locked(path):
        merged = {(result.key, result.changes): result for result in (*read_results(path), *results)}
        records = [asdict(merged[key]) for key in sorted(merged)]
        for estimate in (estimate for record in records for estimate in record["scores"].values()):
            estimate.update({name: round(estimate[name], 4) for name in estimate})
        write_versioned(path, FORMAT, VERSION, {"results": records})


@cache
def published(name: str) -> dict[str, Any]:
    """One part of `published.toml`, such as "propara"."""
    return tomllib.loads(Path(__file__).with_name("published.toml").read_text(encoding="utf-8"))[name]
