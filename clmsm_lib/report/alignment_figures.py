"""Pictures of aligned recipes, and of how aligners fare."""

from collections.abc import Mapping, Sequence
from textwrap import shorten

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from clmsm_lib.data.ara import NONE, RecipePair
from clmsm_lib.metrics.intervals import Measurement
from clmsm_lib.report.style import BLUE, GREY, ORANGE, RED, new_figure

_GOLD = {"color": "#D0D0D0", "linewidth": 5, "solid_capstyle": "butt", "zorder": 1}
_RIGHT = {"color": BLUE, "linewidth": 1.3}
_WRONG = {"color": RED, "linewidth": 1.3, "linestyle": "--"}
_NO_COUNTERPART = 0.07  # the length of a link to none, where one to an action has length 1


def alignment_figure(gold: RecipePair, predicted: RecipePair, title: str) -> Figure:
    """The two recipes' actions, in capitals and with the words after them, joined by both sets of links."""
    rows = max(len(gold.source.actions), len(gold.target.actions))
    figure = new_figure(title, 10, 1.4 + 0.27 * rows)
    axes = figure.add_subplot(xlim=(-1.6, 2.6), ylim=(rows, -1.6))
    axes.set_axis_off()
    heights = []
    for graph, x, side in ((gold.source, -0.03, "right"), (gold.target, 1.03, "left")):
        heights.append({action.id: row for row, action in enumerate(graph.actions)})
        axes.text(x, -1.1, graph.name, ha=side, va="center", weight="bold")
        for row, (action, (_, end)) in enumerate(zip(graph.actions, graph.clauses, strict=True)):
            words = f"{graph.phrase(action).upper()} {graph.text(action.end, end)}".replace(" .", ".")
            axes.text(x, row, shorten(words, 52, placeholder=" …"), ha=side, va="center")
    for source, answer in gold.links.items():
        choice, start = predicted.links[source], heights[0][source]
        for end, style in ((answer, _GOLD), (choice, _RIGHT if choice == answer else _WRONG)):
            x, y = (_NO_COUNTERPART, start) if end == NONE else (1, heights[1][end])
            axes.add_line(Line2D([0, x], [start, y], **style))  # type: ignore[arg-type]
    styles = {"labelled": _GOLD, "predicted rightly": _RIGHT, "predicted wrongly": _WRONG}
    handles = [Line2D([], [], label=label, **style) for label, style in styles.items()]  # type: ignore[arg-type]
    figure.legend(handles=handles, loc="outside lower center", ncols=3, title="A stub means no counterpart")
    return figure


def dish_figure(systems: Mapping[str, Mapping[str, Measurement]], title: str) -> Figure:
    """Each system's accuracy on each dish, with its interval over that dish's recipe pairs."""
    dishes = list(next(iter(systems.values())))
    figure = new_figure(title, 8, 1.3 + len(dishes) * (0.1 + 0.08 * len(systems)))
    axes = figure.add_subplot(xlabel="Accuracy (%), with 95% interval", ylim=(len(dishes) - 0.5, -0.5))
    for index, (name, measured) in enumerate(systems.items()):
        estimates = [measured[dish].estimate() for dish in dishes]
        rows = np.arange(len(dishes)) + 0.7 * ((index + 0.5) / len(systems) - 0.5)
        (dots,) = axes.plot([each.value for each in estimates], rows, "osD^v"[index % 5], ms=4, label=name)
        axes.hlines(rows, [e.low for e in estimates], [e.high for e in estimates], dots.get_color(), lw=1)
    axes.set_yticks(range(len(dishes)), [dish.replace("_", " ") for dish in dishes])
    figure.legend(loc="outside lower center", ncols=3)
    return figure


def curve_figure(systems: Mapping[str, Sequence[Sequence[tuple[float, float]]]], title: str) -> Figure:
    """Accuracy by epoch on the training dishes and on the selection dish: mean and range over folds."""
    figure = new_figure(title, 8, 3)
    panels = figure.subplots(1, len(systems), sharey=True, squeeze=False)[0]
    for axes, (name, curves) in zip(panels, systems.items(), strict=True):
        values = np.array(curves)
        epochs = np.arange(1, values.shape[1] + 1)
        for column, (label, colour) in enumerate((("training dishes", GREY), ("selection dish", ORANGE))):
            own = values[:, :, column]
            axes.plot(epochs, own.mean(0), ".-", color=colour, label=label)
            axes.fill_between(epochs, own.min(0), own.max(0), color=colour, alpha=0.2, linewidth=0)
        axes.set(title=name, xlabel="Epoch")
        axes.locator_params("x", integer=True, min_n_ticks=1)
    panels[0].set_ylabel("Accuracy (%)")
    panels[0].legend(title="Mean and range over folds")
    return figure
