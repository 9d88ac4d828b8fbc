"""From the study's units to its scores, and to a verdict on each of the paper's claims."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from clmsm_lib.config import VARIANTS
from clmsm_lib.metrics.accuracy import DISTANCES, FAR
from clmsm_lib.metrics.intervals import Difference, Estimate, Measurement, percentage, ratio
from clmsm_lib.metrics.propara import sentence_score
from clmsm_lib.metrics.where import mean_of_kinds
from clmsm_lib.report.results import published
from clmsm_lib.storage import read_versioned, write_text

UNITS, SCORES, VERDICTS, RATES = "study", "study.csv", "verdicts.csv", "rates.csv"
"""The folder of the units, the two tables that are computed from them, and the search for rates."""
FORMAT, VERSION = "study unit", 1
BASELINES = "baselines"
BASELINE_OF = {
    "masked step loss": "counts",
    "true step": "word overlap",
    "triplet accuracy": "tf-idf",
    "same dish": "tf-idf",
    "nearest action, same verb": "same word",
    "nearest action, another verb": "same word",
    "propara": "no change",
    "curd": "last vessel",
    "npn": "last vessel",
    "ara": "most common pair",
    "ara waffles": "most common pair",
}
PROBES = tuple(BASELINE_OF)[:6]
TASKS = {"propara": "ProPara", "ara": "ARA", "curd": "CURD", "npn": "NPN-Cooking"}
CLAIMS = {
    "recipes": "Its objectives beat plain MLM on recipes",
    "recipes-continued": "They beat an equal amount of further MLM (our control)",
    "cl": "Both objectives beat triplets alone",
    "msm": "Both objectives beat masked steps alone",
    "cascade": "Training both together beats training one after the other",
    "random-span": "Whole steps beat random spans",
    "easy": "Hard triplets beat easy ones",
}
"""By the rival that CLMSM is said to beat."""
_IN_THE_PAPER = {
    "propara": ("propara", "macro"),
    "ara": ("ara", "accuracy"),
    "curd": ("npn", "location_accuracy"),
    "npn": ("npn", "location_accuracy"),
}
_STATISTICS: dict[str, Callable[[np.ndarray], float]] = {
    "masked step loss": ratio,
    "propara": lambda table: sentence_score(table)["macro"],
    "curd": mean_of_kinds,
}


def read_unit(file: Path) -> dict[str, Any]:
    return read_versioned(file, FORMAT, VERSION)


def write_unit(file: Path, unit: Mapping[str, Any]) -> None:
    """On one line, and with whole numbers as such, since many of these are kept in git."""

    def plain(table: np.ndarray) -> list[Any]:
        return (table.astype(int) if (table % 1 == 0).all() else table.round(3)).tolist()

    content = {"format": FORMAT, "format_version": VERSION, **unit}
    write_text(file, json.dumps(content, separators=(",", ":"), default=plain) + "\n")


def paper_lead(rival: str, task: str) -> float:
    """The paper has no continued MLM, so that control is held to its lead over RECIPES."""
    part, score = _IN_THE_PAPER[task]
    rows = published(part)["variants"]
    return round(rows["clmsm"][score] - rows[rival.removesuffix("-continued")][score], 2)


def verdict(lead: Difference, paper: float, same_data: bool = True) -> str:
    """From the 95% interval of CLMSM's lead. On other data than the paper's, only its sign carries over."""
    if not lead.low <= 0 <= lead.high:
        return "confirmed" if (lead.low > 0) == (paper > 0) else "reversed"
    return "smaller" if same_data and not lead.low <= paper <= lead.high else "open"


@dataclass(frozen=True, eq=False)
class Study:
    """`rows` has the columns of `study.csv`, and each row's `table` of scores by group of items."""

    rows: pd.DataFrame
    data: tuple[str, ...]
    files: Sequence[Path]

    @classmethod
    def of(cls, files: Sequence[Path]) -> "Study":
        units, rows = [read_unit(file) for file in files], []
        for unit in units:
            for point in unit["points"]:
                for measure, table in point["tables"].items():
                    variant = BASELINE_OF[measure] if unit["variant"] == BASELINES else unit["variant"]
                    value = _STATISTICS.get(measure, percentage)(table := np.array(table))
                    rows.append(
                        (unit["encoder"], variant, unit["seed"], point["tokens"], measure, value, table)
                    )
        found = pd.DataFrame(rows, columns="encoder variant seed tokens measure value table".split())
        data = tuple(dict.fromkeys(label for unit in units for label in unit["data"]))
        return cls(found.sort_values(list(found.columns[:5]), ignore_index=True), data, files)

    @classmethod
    def read(cls, outputs: Path) -> "Study":
        """All the units among a run's outputs."""
        return cls.of(sorted((outputs / UNITS).glob("*.json")))

    @property
    def scale(self) -> str:
        """What every figure of the study must be read with."""
        own = self.rows[self.rows.variant == "clmsm"]
        seeds = own.seed.nunique()
        tokens = own.groupby("seed").tokens.max().mean() / 1e6
        return (
            f"{own.encoder.iloc[0]}, {tokens:.2g} million tokens a variant, {seeds} seed{'s' * (seeds > 1)}"
        )

    def scores(self) -> pd.DataFrame:
        return self.rows.drop(columns="table").round({"value": 3})

    def measurement(self, name: str, measure: str, seeds: Sequence[int] | None = None) -> Measurement:
        """Of a variant or an encoder, at the end of its training."""
        last = self._last(name, measure)
        return Measurement([last[seed] for seed in seeds or last], _STATISTICS.get(measure, percentage))

    def _last(self, name: str, measure: str) -> dict[int, np.ndarray]:
        own = self.rows[
            (self.rows.measure == measure) & self.rows[["variant", "encoder"]].eq(name).any(axis=1)
        ]
        return dict(zip(own.seed, own.table, strict=True))  # a seed's rows rise in tokens

    @cache  # noqa: B019 (a process holds few studies)
    def lead(self, name: str, rival: str, measure: str) -> Difference | None:
        """Paired over the items, and over the seeds that both have."""
        if not (seeds := sorted(self._last(name, measure).keys() & self._last(rival, measure).keys())):
            return None
        return self.measurement(name, measure, seeds).minus(self.measurement(rival, measure, seeds))

    def verdicts(self) -> pd.DataFrame:
        rows = [
            (rival, task, paper, lead.value, lead.low, lead.high, verdict(lead, paper, task != "curd"))
            for rival in CLAIMS
            for task in TASKS
            if (lead := self.lead("clmsm", rival, task))
            for paper in [paper_lead(rival, task)]
        ]
        return pd.DataFrame(rows, columns="rival task paper difference low high verdict".split()).round(2)

    def verdict_table(self) -> pd.DataFrame:
        """A row for each claim, and for each task its verdict and CLMSM's lead."""
        rows: dict[str, dict[str, str]] = defaultdict(dict)
        for rival, task, _, lead, low, high, found in self.verdicts().to_numpy():
            rows[f"{CLAIMS[rival]} (`{rival}`)"][TASKS[task]] = f"{found}: {Estimate(lead, low, high):+.1f}"
        return pd.DataFrame(rows).T.rename_axis("claim")

    def distance_table(self) -> pd.DataFrame:
        """The case study's claim: TSLM's accuracy, by the steps since the text last named the location."""
        rows = {
            distance: {
                **{
                    VARIANTS[name]: f"{self.measurement(name, measure).value:.1f}"
                    for name in ("recipes", "clmsm")
                },
                "CLMSM's lead": f"{lead:+.1f}",
            }
            for distance in (*DISTANCES, FAR)
            for measure in [f"distance {distance}"]
            if (lead := self.lead("clmsm", "recipes", measure))
        }
        return pd.DataFrame(rows).T.rename_axis("steps since it was named")

    def differences(self, encoders: Sequence[str]) -> pd.DataFrame:
        """Each encoder less the first, on every measure."""
        first, measures = encoders[0], [name for name in BASELINE_OF if name in set(self.rows.measure)]
        rows = [
            (
                name,
                measure,
                *(self.measurement(each, measure).value for each in (name, first)),
                *asdict(lead).values(),
            )
            for name in encoders[1:]
            for measure in measures
            if (lead := self.lead(name, first, measure))
        ]
        return pd.DataFrame(rows, columns="encoder measure value first difference low high p".split())

    def means(self, measures: Sequence[str]) -> pd.DataFrame:
        """A row for each variant, with its mean over seeds at the end of training; then the baselines."""
        rows: dict[str, dict[str, str]] = defaultdict(dict)
        for measure in measures:
            for label, name in (
                *((label, name) for name, label in VARIANTS.items()),
                ("baseline", BASELINE_OF[measure]),
            ):
                if self._last(name, measure):
                    text = format(
                        self.measurement(name, measure).value, ".2f" if "loss" in measure else ".1f"
                    )
                    rows[label][TASKS.get(measure, measure)] = text + f" ({name})" * (label == "baseline")
        return pd.DataFrame(rows).T.rename_axis("variant")

    def write(self, outputs: Path) -> None:
        write_text(outputs / SCORES, self.scores().to_csv(index=False))
        write_text(outputs / VERDICTS, self.verdicts().to_csv(index=False))
