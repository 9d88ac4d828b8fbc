"""Our results beside published ones: tables for notebooks, and the docs' tables from `results.json`."""

import re
import tomllib
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from clmsm_lib.metrics.intervals import Estimate
from clmsm_lib.report.results import Result, published
from clmsm_lib.report.study import PROBES, TASKS, Study

SCORE_LABELS = {
    "f1": "document F1",
    "cat1": "Cat-1",
    "cat2": "Cat-2",
    "cat3": "Cat-3",
    "macro": "sentence mean",
    "micro": "sentence micro mean",
    "change_f1": "location-change F1",
}
PAGES = ("README.md", "docs/results.md", "docs/study.md")
_BLOCK = re.compile(r"(<!-- results: ([\w -]+) -->\n).*?(<!-- end -->)", re.DOTALL)
_HEADLINES = tomllib.loads(Path(__file__).with_name("headlines.toml").read_text(encoding="utf-8"))
_LEFT_OUT = ("precision", "recall", "micro")


def score_label(name: str) -> str:
    return SCORE_LABELS.get(name, name.replace("_", " "))


def score_format(name: str) -> str:
    return ".2f" if name.endswith("loss") else ".1f"


def table(rows: Iterable[Mapping[str, object]], index: str | list[str]) -> pd.DataFrame:
    """Rows as a table that shows whole, with blanks where a row has no value."""
    pd.set_option("display.max_colwidth", None, "display.max_rows", 200, "display.max_columns", 40)
    pd.set_option("display.html.use_mathjax", False)
    return pd.DataFrame(list(rows), dtype=object).fillna("").set_index(index)


def comparison(
    ours: pd.DataFrame, theirs: Mapping[str, Mapping[str, float]], scores: Sequence[str]
) -> pd.DataFrame:
    """The rows that `evaluate` gave, with their 95% intervals and their method, and then published scores."""
    rows = []
    for (system, data, split), own in ours.groupby(["system", "data", "split"], sort=False):
        found = {row.score: Estimate(row.value, row.low, row.high) for row in own.itertuples()}
        cells = {
            score_label(name): format(found[name], score_format(name)) for name in scores if name in found
        }
        method = own.iloc[0][["encoder", "seeds", "budget", "precision"]].rename({"precision": "computed in"})
        rows.append({"source": "ours", "system": system, **cells, "data": f"{data}, {split}", **method})
    for system, row in theirs.items():
        cells = {score_label(name): f"{row[name]:g}" for name in scores if name in row}
        rows.append({"source": "published", "system": system, **cells})
    return table(rows, ["source", "system"])


def with_tables(page: str, results: Sequence[Result], study: Study) -> str:
    """Fill each `<!-- results: NAME -->` block. The name is a headline's, the study's, or a list of tasks."""
    of_study: dict[str, Callable[[], pd.DataFrame]] = {
        "study tasks": lambda: study.means([*TASKS, "ara waffles"]),
        "study probes": lambda: study.means(PROBES),
        "controls": study.control_table,
        "verdicts": study.verdict_table,
        "distances": study.distance_table,
    }

    def filled(name: str) -> str:
        if name in _HEADLINES:
            return _headline(name, results)
        if name == "findings":
            return study.findings()
        if name in of_study:
            frame = of_study[name]().fillna("").reset_index()
            return markdown(frame.rename(columns=lambda own: own[:1].upper() + own[1:]).to_dict("records"))
        return _task([each for each in results if each.task in name.split()])

    return _BLOCK.sub(lambda block: block[1] + filled(block[2]) + block[3], page)


def markdown(rows: Iterable[Mapping[Any, str]]) -> str:
    rows = list(rows)
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [columns, ["---"] * len(columns), *([row.get(column, "") for column in columns] for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) if rows else ""


def _score(result: Result, name: str) -> str:
    return format(result.scores[name], score_format(name))


def _task(results: Sequence[Result]) -> str:
    """The scores, and then each method once, with the systems that share it."""
    names = dict.fromkeys(name for each in results for name in each.scores if name not in _LEFT_OUT)
    scores = markdown(
        {
            "System": f"`{each.system}`",
            "Data": f"{each.data}, {each.split}",
            **{score_label(name): _score(each, name) if name in each.scores else "" for name in names},
        }
        for each in results
    )
    systems: dict[tuple[str, str, str], dict[str, None]] = {}
    for each in results:
        budget = f"{each.budget}; in {each.precision}" if each.precision else each.budget
        systems.setdefault((each.encoder, str(len(each.seeds)), budget), {})[f"`{each.system}`"] = None
    methods = (
        {"System": ", ".join(own), "Encoder": encoder, "Seeds": seeds, "Budget": budget}
        for (encoder, seeds, budget), own in systems.items()
    )
    return f"{scores}\n{markdown(methods)}"


def _published_beside(block: str, task: str, system: str, score: str) -> float:
    """The record, or else the score in the method's own paper."""
    if block == "best":
        return max(row.get(score, 0) for row in published(task)["records"].values())
    if system == "aqa":
        return published("aqa")["table_1"]["AQA"][score]
    return published(task)["variants"]["recipes" if system.endswith("-recipes") else "clmsm"][score]


def _headline(block: str, results: Sequence[Result]) -> str:
    """One of the README's tables, with the rows for which there is a result."""
    tested = {(each.task, each.system): each for each in results if each.split != "dev"}
    rows = []
    for title, (task, system, score) in _HEADLINES[block]["rows"].items():
        if not (ours := tested.get((task, system))):
            continue
        if block == "where":
            theirs = tested[task, "last-named-vessel"].scores[score].value
        else:
            theirs = _published_beside(block, task, system, score)
        rows.append((title, f"{theirs:.1f}", _score(ours, score), ours.encoder, str(len(ours.seeds))))
    columns = ("Test score", _HEADLINES[block]["beside"], "Ours [95% interval]", "Our encoder", "Seeds")
    return markdown(dict(zip(columns, row, strict=True)) for row in rows)
