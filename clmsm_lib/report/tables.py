"""Our results beside published ones: tables for notebooks, and the docs' tables from `results.json`."""

import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from clmsm_lib.metrics.intervals import Estimate
from clmsm_lib.report.results import Result

SCORE_LABELS = {
    "f1": "document F1",
    "cat1": "Cat-1",
    "cat2": "Cat-2",
    "cat3": "Cat-3",
    "macro": "sentence mean",
    "micro": "sentence micro mean",
    "change_f1": "location-change F1",
}
PAGES = ("README.md", "docs/results.md")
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


@cache
def published(name: str) -> dict[str, Any]:
    """One part of `published.toml`, such as "propara"."""
    return tomllib.loads(Path(__file__).with_name("published.toml").read_text(encoding="utf-8"))[name]


def with_tables(page: str, results: Sequence[Result]) -> str:
    """Fill each `<!-- results: NAME -->` block. The name is `headline`, `ablations`, or tasks."""

    def filled(block: re.Match[str]) -> str:
        special = {"headline": _headline, "ablations": _ablations}.get(block[2])
        own = [each for each in results if each.task in block[2].split() and not _is_ablation(each)]
        return block[1] + (special(results) if special else _task(own)) + block[3]

    return _BLOCK.sub(filled, page)


def _is_ablation(result: Result) -> bool:
    return result.system.startswith("ablation-")


def markdown(rows: Iterable[dict[str, str]]) -> str:
    rows = list(rows)
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [columns, ["---"] * len(columns), *([row.get(column, "") for column in columns] for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) if rows else ""


def _score(result: Result, name: str) -> str:
    return format(result.scores[name], score_format(name))


def _task(results: Sequence[Result]) -> str:
    names = dict.fromkeys(name for each in results for name in each.scores if name not in _LEFT_OUT)
    return markdown(
        {
            "System": f"`{each.system}`",
            "Data": f"{each.data}, {each.split}",
            **{score_label(name): _score(each, name) if name in each.scores else "" for name in names},
            "Encoder": each.encoder,
            "Seeds": str(len(each.seeds)),
            "Budget": each.budget,
        }
        for each in results
    )


def _ablations(results: Sequence[Result]) -> str:
    shown = ("masked_step_loss", "triplet_accuracy", "f1", "macro", "location_accuracy", "accuracy")
    rows: dict[str, dict[str, str]] = {}
    for each in filter(_is_ablation, results):
        row = rows.setdefault(each.system, {"Variant": each.system.removeprefix("ablation-")})
        row |= {
            f"{each.task}: {score_label(name)}": _score(each, name) for name in shown if name in each.scores
        }
    methods = [each for each in results if each.system == "ablation-clmsm"]
    notes = "".join(
        f"- {m.task}: {m.data}, {m.split}; {m.encoder}; seeds {list(m.seeds)}; {m.budget}\n" for m in methods
    )
    return f"{markdown(rows.values())}\nCLMSM's method, which the other variants share:\n\n{notes}"


def _headline(results: Sequence[Result]) -> str:
    ours = {(each.task, each.system): each for each in results if each.split != "dev"}
    paper, records = published("propara")["paper"]["CLMSM, RoBERTa-large"], published("propara")["records"]
    aqa, ara = published("aqa")["table_1"]["AQA"], published("ara")
    lines: tuple[tuple[str, str, str, str, dict[str, float], dict[str, dict[str, float]]], ...] = (
        ("ProPara document F1, best on dev", "propara", "best", "f1", {}, records),
        ("ProPara sentence mean, best on dev", "propara", "best", "macro", paper, records),
        ("ProPara document F1, `clmsm track`", "propara", "default", "f1", {}, records),
        ("ProPara sentence mean, `clmsm track`", "propara", "default", "macro", paper, records),
        ("ProPara sentence mean, from CLMSM", "propara", "one-pass", "macro", paper, records),
        ("ProPara document F1, by analogy", "propara", "aqa", "f1", aqa, {}),
        ("ProPara sentence mean, by analogy", "propara", "aqa", "macro", aqa, {}),
        ("ARA accuracy", "ara", "best", "accuracy", ara["variants"]["clmsm"], ara["records"]),
    )
    return markdown(
        {
            "Test score": title,
            "The paper (published)": f"{theirs[name]:.1f}" if name in theirs else "",
            "The record (published)": f"{max(row.get(name, 0) for row in best.values()):.1f}" if best else "",
            "Ours [95% interval]": _score(ours[task, system], name),
            "Our encoder": ours[task, system].encoder,
        }
        for title, task, system, name, theirs, best in lines
        if (task, system) in ours
    )
