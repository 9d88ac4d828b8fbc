"""Our results as tables, beside published ones."""

from collections.abc import Iterable, Mapping, Sequence

import pandas as pd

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
    results: Iterable[Result], published: Mapping[str, Mapping[str, float]], scores: Sequence[str]
) -> pd.DataFrame:
    """Our scores with their 95% intervals and their method, and then the published ones."""
    ours = [
        {
            "source": "ours",
            "system": result.system,
            **{
                score_label(n): format(result.scores[n], score_format(n))
                for n in scores
                if n in result.scores
            },
            "data": f"{result.data}, {result.split}",
            "encoder": result.encoder,
            "seeds": len(result.seeds),
            "budget": result.budget,
        }
        for result in results
    ]
    theirs = [
        {
            "source": "published",
            "system": system,
            **{score_label(n): f"{row[n]:g}" for n in scores if n in row},
        }
        for system, row in published.items()
    ]
    return table([*ours, *theirs], ["source", "system"])
