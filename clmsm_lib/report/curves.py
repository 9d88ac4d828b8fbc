"""Training curves."""

from collections.abc import Mapping, Sequence

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from clmsm_lib.report.style import new_figure

History = Sequence[Mapping[str, float]]


def curves_figure(panels: Mapping[str, tuple[History, str]], title: str) -> Figure:
    """A panel for each (history, column). A value from every update is drawn under its running mean."""
    figure = new_figure(title, max(6, 3.1 * len(panels)), 3)
    for axes, (name, (history, column)) in zip(
        figure.subplots(1, len(panels), squeeze=False).flat, panels.items(), strict=True
    ):
        values = pd.Series({row["update"]: row[column] for row in history if column in row})
        if len(values) < len(history):
            axes.plot(values, "o-")
        else:
            span = max(1, len(values) // 10)
            (line,) = axes.plot(
                values.rolling(span, center=True, min_periods=1).mean(), label=f"mean of {span}"
            )
            axes.plot(values, color=line.get_color(), alpha=0.2, lw=0.7, label="each update")
            axes.legend(fontsize=7)
        axes.set(xlabel="update", ylabel=name)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return figure
