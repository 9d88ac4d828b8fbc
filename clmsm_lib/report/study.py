"""From the study's units to its scores, and to a verdict on each of the paper's claims."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from itertools import compress, product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from clmsm_lib.config import VARIANTS
from clmsm_lib.metrics.accuracy import DISTANCES, FAR
from clmsm_lib.metrics.intervals import Difference, Measurement, percentage, ratio, survive_holm
from clmsm_lib.metrics.propara import sentence_score
from clmsm_lib.metrics.where import mean_of_kinds
from clmsm_lib.report.results import published
from clmsm_lib.storage import read_versioned, write_text

UNITS, SCORES, VERDICTS, CONTROLS = "study", "study.csv", "verdicts.csv", "controls.csv"
"""The folder of the units, and the three tables that are computed from them."""
FORMAT, VERSION = "study unit", 2
BASELINES, RANDOM, CONTINUED = "baselines", "random", "recipes-continued"
LABELS = {RANDOM: "random weights", **VARIANTS}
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
    CONTINUED: "Its objectives beat an equal amount of further MLM",
    "recipes": "Its objectives beat plain MLM on recipes",
    "cl": "Both objectives beat triplets alone",
    "msm": "Both objectives beat masked steps alone",
    "cascade": "Training both together beats training one after the other",
    "random-span": "Whole steps beat random spans",
    "easy": "Hard triplets beat easy ones",
}
"""By the rival that CLMSM is said to beat."""
_AT_EVERY_RATE = (RANDOM, "untouched", "recipes", *BASELINE_OF.values())
"""What comes before the variants, so that a variant at any rate may be compared with it."""
_NOT_SCORED = Difference(np.nan, np.nan, np.nan, np.nan)
_COLUMNS = ("encoder", "variant", "rate", "seed", "tokens", "measure", "value", "table")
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


def rate_label(rate: float) -> str:
    return np.format_float_scientific(rate, trim="-", exp_digits=1)


@dataclass(frozen=True)
class Cell:
    """CLMSM against one rival, on one task and at one rate."""

    rival: str
    task: str
    rate: float
    paper: float
    lead: Difference
    verdict: str
    survives_holm: bool = False

    @property
    def outcome(self) -> str:
        """Which variant won. The verdict alone does not say, since the paper's CLMSM sometimes loses."""
        if self.verdict in ("confirmed", "reversed"):
            return f"{LABELS['clmsm' if self.lead.value > 0 else self.rival]} wins"
        return "no verdict" if self.verdict == "untested" else "neither wins"

    def __str__(self) -> str:
        if self.verdict == "untested":
            return "untested" if np.isnan(self.lead.value) else f"untested: {self.lead:+.1f}"
        mark = " †" if self.survives_holm else ""
        return f"{self.verdict}, {self.outcome}: {self.lead:+.1f}{mark}"


@dataclass(frozen=True, eq=False)
class Study:
    """Finished units. `rows` has the columns of `study.csv`, and each row's `table` of scores by group.

    `design` holds the settings that made the units. Units of the first format record no design and no rate,
    so they give scores, and no verdicts.
    """

    rows: pd.DataFrame
    data: tuple[str, ...]
    design: Mapping[str, Any]
    files: Sequence[Path] = ()

    @classmethod
    def of(cls, files: Sequence[Path]) -> "Study":
        return replace(cls.of_units([read_unit(file) for file in files]), files=files)

    @classmethod
    def of_units(cls, units: Sequence[Mapping[str, Any]]) -> "Study":
        rows = []
        for unit in units:
            for point in unit["points"]:
                for measure, listed in point["tables"].items():
                    variant = BASELINE_OF[measure] if unit["variant"] == BASELINES else unit["variant"]
                    table = np.array(listed)
                    value = _STATISTICS.get(measure, percentage)(table)
                    trained = unit["encoder"], variant, unit.get("rate") or np.nan, unit["seed"]
                    rows.append((*trained, point["tokens"], measure, value, table))
        found = pd.DataFrame(rows, columns=_COLUMNS).sort_values(list(_COLUMNS[:6]), ignore_index=True)
        data = tuple(dict.fromkeys(label for unit in units for label in unit["data"]))
        return cls(found, data, next((unit["design"] for unit in units if "design" in unit), {}))

    @classmethod
    def read(cls, outputs: Path) -> "Study":
        """All the units among a run's outputs."""
        return cls.of(sorted((outputs / UNITS).glob("*.json")))

    @property
    def rates(self) -> list[float]:
        """Every variant runs at the first, and the main contrast at all."""
        return self.design.get("ablations.rates", [])

    @property
    def seeds(self) -> list[int]:
        """Those of the untouched encoder, which comes first. A verdict waits for all of them."""
        untouched = self.rows[self.rows.variant == "untouched"]
        return sorted(set((untouched if len(untouched) else self.rows).seed))

    @property
    def scale(self) -> str:
        """What every figure of the study must be read with."""
        parts = list(dict.fromkeys(filter(None, self.rows.encoder)))
        trained = self.rows[~self.rows.variant.isin(_AT_EVERY_RATE)]
        if len(trained):
            parts.append(f"{trained.tokens.max() / 1e6:.2g} million tokens a variant")
        return ", ".join([*parts, "1 seed" if len(self.seeds) == 1 else f"{len(self.seeds)} seeds"])

    def scores(self) -> pd.DataFrame:
        return self.rows.drop(columns="table").round({"value": 3})

    def at_rate(self, rate: float | None) -> pd.DataFrame:
        """The rows that may be compared with each other."""
        return self.rows[(self.rows.rate == rate) | self.rows.variant.isin(_AT_EVERY_RATE)]

    def measurement(self, name: str, measure: str, rate: float | None = None) -> Measurement | None:
        """Of a variant, a baseline or an encoder, at the end of its training, if it has all the seeds."""
        rows = self.at_rate(rate)
        rows = rows[(rows.measure == measure) & ((rows.variant == name) | (rows.encoder == name))]
        last = dict(zip(rows.seed, rows.table, strict=True))  # a seed's rows rise in tokens
        if last and name == BASELINE_OF.get(measure):  # which is the same whatever the seed
            last = dict.fromkeys(self.seeds, last[0])
        if not last or any(seed not in last for seed in self.seeds):
            return None
        return Measurement([last[seed] for seed in self.seeds], _STATISTICS.get(measure, percentage))

    def lead(self, name: str, rival: str, measure: str, rate: float | None = None) -> Difference | None:
        """Paired over the items and the seeds."""
        ours, theirs = self.measurement(name, measure, rate), self.measurement(rival, measure, rate)
        return ours.minus(theirs) if ours and theirs else None

    @cached_property
    def control_leads(self) -> dict[str, dict[str, Difference]]:
        """For each task, the untouched encoder's lead over the task's baseline and over random weights."""
        leads: dict[str, dict[str, Difference]] = defaultdict(dict)
        for task in TASKS:
            for weaker in (BASELINE_OF[task], RANDOM):
                if lead := self.lead("untouched", weaker, task):
                    leads[task][weaker] = lead
        return dict(leads)

    def passes_controls(self, task: str) -> bool:
        leads = self.control_leads.get(task, {}).values()
        return len(leads) == 2 and all(lead.low > 0 for lead in leads)

    def fails_a_control(self, task: str) -> bool:
        return any(lead.low <= 0 for lead in self.control_leads.get(task, {}).values())

    def controls(self) -> pd.DataFrame:
        rows = [
            (task, weaker, "untouched", lead.value, lead.low, lead.high)
            for task, leads in self.control_leads.items()
            for weaker, lead in leads.items()
        ]
        return pd.DataFrame(rows, columns="task weaker stronger difference low high".split()).round(2)

    def control_table(self) -> pd.DataFrame:
        rows: dict[str, dict[str, str]] = defaultdict(dict)
        for task, leads in self.control_leads.items():
            for weaker, lead in leads.items():
                column = "lead over random weights" if weaker == RANDOM else "lead over the baseline"
                rows[TASKS[task]][column] = f"{lead:+.1f}"
            rows[TASKS[task]]["gives verdicts"] = "yes" if self.passes_controls(task) else "no"
        return pd.DataFrame(rows).T.rename_axis("task")

    @property
    def contrasts(self) -> list[tuple[str, float]]:
        """Each rival and rate of the design, whether or not it has been run. The main contrast is first."""
        main = [(rival, rate) for rival in (CONTINUED, "recipes") for rate in sorted(self.rates)]
        return main + [(rival, rate) for rival in list(CLAIMS)[2:] for rate in self.rates[:1]]

    @cached_property
    def cells(self) -> list[Cell]:
        """Those that have been run. On a task that fails a control, a cell is `untested` even unscored.

        One seed says nothing of how another would fare, so it leaves a cell open. Holm's correction is over
        the cells whose task passed its controls.
        """
        cells = []
        for rival, rate in self.contrasts:
            leads = {task: self.lead("clmsm", rival, task, rate) for task in TASKS}
            for task, lead in leads.items():
                paper = paper_lead(rival, task)
                if lead and self.passes_controls(task):
                    word = verdict(lead, paper, task != "curd") if len(self.seeds) > 1 else "open"
                    cells.append(Cell(rival, task, rate, paper, lead, word))
                elif lead or (self.fails_a_control(task) and any(leads.values())):
                    cells.append(Cell(rival, task, rate, paper, lead or _NOT_SCORED, "untested"))
        tested = [cell for cell in cells if cell.verdict != "untested" and len(self.seeds) > 1]
        survivors = list(compress(tested, survive_holm([cell.lead.p for cell in tested])))
        return [replace(cell, survives_holm=cell in survivors) for cell in cells]

    def verdicts(self) -> pd.DataFrame:
        rows = [
            (cell.rival, cell.task, cell.rate, cell.paper, *astuple(cell.lead)[:3], cell.verdict)
            for cell in self.cells
        ]
        found = pd.DataFrame(rows, columns="rival task rate paper difference low high verdict".split())
        return found.round(dict.fromkeys(("difference", "low", "high"), 2))

    def verdict_table(self) -> pd.DataFrame:
        """A row for each claim and rate, and for each task its verdict, the winner and CLMSM's lead."""
        found = {(cell.rival, cell.rate, cell.task): str(cell) for cell in self.cells}
        tasks = [task for task in TASKS if task in set(self.rows.measure)]
        rows = {
            f"{CLAIMS[rival]} (`{rival}`), at {rate_label(rate)}": {
                TASKS[task]: found.get((rival, rate, task), "not run") for task in tasks
            }
            for rival, rate in self.contrasts
        }
        return pd.DataFrame(rows).T.rename_axis("claim")

    def findings(self) -> str:
        """The main contrast in sentences, as a list in Markdown, and what the study cannot say."""
        main, lines = [cell for cell in self.cells if cell.rival == CONTINUED], []
        for task in self.control_leads:
            if self.fails_a_control(task):
                lines.append(f"{TASKS[task]} fails a control, so it gives no verdict.")
            elif cells := [cell for cell in main if cell.task == task]:
                said = (f"{cell.outcome} at {rate_label(cell.rate)} ({cell.lead:+.1f})" for cell in cells)
                lines.append(f"On {TASKS[task]}, of CLMSM and continued MLM, {'; '.join(said)}.")
        done = {(cell.rival, cell.rate) for cell in self.cells}
        if missing := len(self.contrasts) - len(done):
            lines.append(f"Of the study's {len(self.contrasts)} comparisons, {missing} have not been run.")
        return "".join(f"- {line}\n" for line in lines)

    def distance_table(self) -> pd.DataFrame:
        """The case study's claim: TSLM's accuracy, by the steps since the text last named the location."""
        rows = {}
        for distance, rate in product((*DISTANCES, FAR), self.rates[:1]):
            theirs, ours = (
                self.measurement(name, f"distance {distance}", rate) for name in ("recipes", "clmsm")
            )
            if ours and theirs:
                rows[distance] = f"{theirs.value:.1f}", f"{ours.value:.1f}", f"{ours.minus(theirs):+.1f}"
            else:
                rows[distance] = "", "", "not run"
        found = pd.DataFrame.from_dict(rows, "index", columns=["RECIPES", "CLMSM", "CLMSM's lead"])
        return found.rename_axis("steps since it was named")

    def differences(self, names: Sequence[str], rate: float | None = None) -> pd.DataFrame:
        """Each encoder or variant less the first, on every measure."""
        rows = []
        for name, measure in product(names[1:], BASELINE_OF):
            ours, first = self.measurement(name, measure, rate), self.measurement(names[0], measure, rate)
            if ours and first:
                rows.append((name, measure, ours.value, first.value, *astuple(ours.minus(first))))
        return pd.DataFrame(rows, columns="encoder measure value first difference low high p".split())

    def outcomes(self, name: str, rival: str, rate: float) -> pd.DataFrame:
        """One variant less another on every measure, with a word for it. One seed settles nothing."""
        found = (
            self.differences([rival, name], rate).drop(columns="encoder").rename(columns={"first": "rival"})
        )
        is_better = (found.difference > 0) != found.measure.str.contains("loss")
        is_open = (found.low <= 0) & (found.high >= 0) | (len(self.seeds) == 1)
        return found.assign(outcome=np.select([is_open, is_better], ["open", "ahead"], "behind"))

    def means(self, measures: Sequence[str]) -> pd.DataFrame:
        """A row for each variant and rate, with its mean at the end of training; then the baselines."""
        last = self.rows.drop_duplicates(["variant", "rate", "seed", "measure"], keep="last")
        rows: dict[str, dict[str, str]] = defaultdict(dict)
        for name, measure in product((*LABELS, BASELINES), measures):
            is_baseline = name == BASELINES
            own = last[
                (last.variant == (BASELINE_OF[measure] if is_baseline else name)) & (last.measure == measure)
            ]
            for rate, values in own.groupby(own.rate.fillna(0)).value:
                mean, column = (
                    format(values.mean(), ".2f" if "loss" in measure else ".1f"),
                    TASKS.get(measure, measure),
                )
                if is_baseline:
                    rows["baseline"][column] = f"{mean} ({BASELINE_OF[measure]})"
                elif len(values) >= len(self.seeds):
                    rows[f"{LABELS[name]}, at {rate_label(rate)}" if rate else LABELS[name]][column] = mean
        found = pd.DataFrame.from_dict(rows, "index").reindex(list(rows))
        return found.fillna("").rename_axis("variant")

    def write(self, outputs: Path) -> None:
        for name, table in (
            (SCORES, self.scores()),
            (VERDICTS, self.verdicts()),
            (CONTROLS, self.controls()),
        ):
            write_text(outputs / name, table.to_csv(index=False))
