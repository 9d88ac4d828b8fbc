"""Our results beside published ones: tables for notebooks, and the docs' tables from `results.json`."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from clmsm_lib.metrics.intervals import Estimate
from clmsm_lib.metrics.where import MEAN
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
        method = own.iloc[0][["encoder", "seeds", "budget"]]
        rows.append({"source": "ours", "system": system, **cells, "data": f"{data}, {split}", **method})
    for system, row in theirs.items():
        cells = {score_label(name): f"{row[name]:g}" for name in scores if name in row}
        rows.append({"source": "published", "system": system, **cells})
    return table(rows, ["source", "system"])


def with_tables(page: str, results: Sequence[Result], study: Study) -> str:
    """Fill each `<!-- results: NAME -->` block. The name is one of those below, or a list of tasks."""
    special: dict[str, Callable[[], str]] = {
        "method": lambda: _headline(results, _method_rows(), "The paper (published)"),
        "best": lambda: _headline(results, _best_rows(), "The record (published)"),
        "where": lambda: _headline(results, _where_rows(results), "The last-vessel rule"),
        "study tasks": lambda: _frame(study.means([*TASKS, "ara waffles"])),
        "study probes": lambda: _frame(study.means(PROBES)),
        "verdicts": lambda: _frame(study.verdict_table()),
        "distances": lambda: _frame(study.distance_table()),
    }

    def filled(block: re.Match[str]) -> str:
        own = [each for each in results if each.task in block[2].split()]
        return block[1] + (special[block[2]]() if block[2] in special else _task(own)) + block[3]

    return _BLOCK.sub(filled, page)


def _frame(frame: pd.DataFrame) -> str:
    return markdown(
        frame.fillna("")
        .reset_index()
        .rename(columns=lambda name: name[:1].upper() + name[1:])
        .to_dict("records")
    )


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
        systems.setdefault((each.encoder, str(len(each.seeds)), each.budget), {})[f"`{each.system}`"] = None
    methods = (
        {"System": ", ".join(own), "Encoder": encoder, "Seeds": seeds, "Budget": budget}
        for (encoder, seeds, budget), own in systems.items()
    )
    return f"{scores}\n{markdown(methods)}"


Line = tuple[str, str, str, str, float]
"""A title, a task, a system, a score, and the published figure to set beside it."""


def _method_rows() -> list[Line]:
    aqa, base = published("aqa")["table_1"]["AQA"], published("propara")["variants"]["clmsm"]
    ara = published("ara")["variants"]["clmsm"]
    return [
        ("CLMSM with TSLM: ProPara sentence mean", "propara", "tslm", "macro", base["macro"]),
        (
            "CLMSM with the paper's aligner: ARA accuracy",
            "ara",
            "extended-clmsm",
            "accuracy",
            ara["accuracy"],
        ),
        ("AQA: ProPara document F1", "propara", "aqa", "f1", aqa["f1"]),
        ("AQA: ProPara sentence mean", "propara", "aqa", "macro", aqa["macro"]),
    ]


def _best_rows() -> list[Line]:
    lines = (
        ("Our ensemble: ProPara document F1", "propara", "best", "f1"),
        ("`clmsm track`: ProPara document F1", "propara", "default", "f1"),
        ("`clmsm track`: ProPara sentence mean", "propara", "default", "macro"),
        ("Our pairwise aligner: ARA accuracy", "ara", "best", "accuracy"),
    )
    return [
        (*line, max(row.get(line[3], 0) for row in published(line[1])["records"].values())) for line in lines
    ]


def _where_rows(results: Sequence[Result]) -> list[Line]:
    rules = (each for each in results if each.system == "last-named-vessel")
    return [
        (f"Our world model: {each.data}", each.task, "world", MEAN, each.scores[MEAN].value) for each in rules
    ]


def _headline(results: Sequence[Result], lines: Sequence[Line], source: str) -> str:
    ours = {(each.task, each.system): each for each in results if each.split != "dev"}
    return markdown(
        {
            "Test score": title,
            source: f"{theirs:.1f}",
            "Ours [95% interval]": _score(ours[task, system], name),
            "Our encoder": ours[task, system].encoder,
            "Seeds": str(len(ours[task, system].seeds)),
        }
        for title, task, system, name, theirs in lines
        if (task, system) in ours
    )
