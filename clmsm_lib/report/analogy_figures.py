"""Figures and tables of how well analogical question answering does, and where it fails."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from clmsm_lib.analogy.validation import CAUSES, PLACE
from clmsm_lib.metrics.intervals import Difference
from clmsm_lib.report.published.analogy import ERROR_SHARES
from clmsm_lib.report.style import BLUE, GREY, new_figure
from clmsm_lib.report.tables import table

Ablations = Mapping[str, Mapping[str, Any]]


def ablation_table(ablations: Ablations, data: str) -> pd.DataFrame:
    rows = (
        {
            data: name,
            "F1, cross-validation": f"{row['f1']:.1f}",
            "change in it [95% interval]": f"{Difference(**row['change']):+.1f}",
            "sentence mean, cross-validation": f"{row['macro']:.1f}",
            "F1, dev": f"{row['dev_f1']:.1f}",
        }
        for name, row in ablations.items()
    )
    return table(rows, data)


def ablation_figure(ablations: Ablations, data: str) -> Figure:
    figure = new_figure(f"What each part is worth in cross-validation ({data})", 7, 3.6)
    axes = figure.subplots()
    for name, row in ablations.items():
        change = Difference(**row["change"])
        axes.plot([change.low, change.high], [name, name], color=BLUE)
        axes.plot(change.value, name, "o", color=BLUE)
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.invert_yaxis()
    axes.set_xlabel("Change in document F1, with paired 95% interval")
    return figure


def mistake_figure(mistakes: Sequence[Mapping[str, str]], data: str) -> Figure:
    counts = Counter(mistake["cause"] for mistake in mistakes)
    figure = new_figure("Why changes are missed or made up", 8, 3.2)
    axes, causes = figure.subplots(), list(dict.fromkeys([*CAUSES, *ERROR_SHARES]))
    ours = {cause: 100 * counts[cause] / max(len(mistakes), 1) for cause in CAUSES}
    series = (
        (ours, -0.2, BLUE, f"ours: {len(mistakes):,} mistakes, by rule ({data})"),
        (ERROR_SHARES, 0.2, GREY, "published: five paragraphs, by the authors"),
    )
    for shares, offset, colour, label in series:
        rows = [causes.index(cause) + offset for cause in shares]
        axes.bar_label(
            axes.barh(rows, list(shares.values()), 0.4, color=colour, label=label), fmt="%.0f", padding=2
        )
    axes.set_yticks(range(len(causes)), [cause + " (ours only)" * (cause == PLACE) for cause in causes])
    axes.invert_yaxis()
    axes.set_xlabel("Share of mistakes (%)")
    figure.legend(loc="outside lower center", ncols=2)
    return figure


def mistake_table(mistakes: Sequence[Mapping[str, str]], data: str) -> pd.DataFrame:
    """The first two mistakes of each cause."""
    rows = (row for cause in CAUSES for row in [each for each in mistakes if each["cause"] == cause][:2])
    return table(rows, "cause").rename_axis(f"cause ({data})")
