"""The look that all figures share, and figures of training, estimates, grids and alignments."""

import textwrap
from collections.abc import Collection, Mapping, Sequence
from math import ceil
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import MaxNLocator

from clmsm_lib.data.ara import NONE, RecipePair
from clmsm_lib.metrics.intervals import Estimate, Measurement
from clmsm_lib.procedure import ABSENT, UNKNOWN, UNLABELLED, Grid, aliases
from clmsm_lib.tracking.text import is_content, keys_of

_STYLE = mpl.rc_params_from_file(Path(__file__).with_suffix(".mplstyle"), use_default_template=False)
BLUE, ORANGE, GREEN, RED, PURPLE, SKY, GREY = _STYLE["axes.prop_cycle"].by_key()["color"]
_LINE = 130  # characters of a monospaced text
_FILLS = {ABSENT: "#EEEEEE", UNKNOWN: "#FCEBC5", UNLABELLED: "white"}
_LOCATED = "#CDE7F7"
_CELL_INCHES, _STEP_INCHES, _MOST_COLUMNS = 0.85, 3.4, 10
_GOLD: dict[str, Any] = {"color": "#D0D0D0", "linewidth": 5, "solid_capstyle": "butt", "zorder": 1}
_RIGHT: dict[str, Any] = {"color": BLUE, "linewidth": 1.3}
_WRONG: dict[str, Any] = {"color": RED, "linewidth": 1.3, "linestyle": "--"}
_NO_COUNTERPART = 0.07  # the length of a link to none, where one to an action has length 1

History = Sequence[Mapping[str, float]]


def new_figure(title: str, width: float = 8, height: float = 3.5) -> Figure:
    """An empty figure. Its text is never read as mathematics, so `$` in a recipe stays a dollar sign."""
    mpl.rcParams.update(_STYLE)
    figure = Figure(figsize=(width, height), dpi=100, layout="constrained")
    figure.suptitle(title, fontsize=11)
    return figure


def add_legend(figure: Figure, handles: Sequence[Any], **options: Any) -> None:
    """A legend in one row, below the panels."""
    figure.legend(handles=handles, loc="outside lower center", ncols=len(handles), **options)


def tokens_figure(
    rows: Mapping[str, tuple[Sequence[str], Sequence[int]]], kinds: Sequence[str], title: str
) -> Figure:
    """Texts as their tokens, each on the colour of its kind. A row has tokens and indices into `kinds`."""
    colours = ["#EEEEEE", "#FBD38A", "#9FD3F2", "#BFE8D8"]
    figure = new_figure(title, 10)
    axes, y = figure.subplots(), -1.5
    for name, (tokens, own) in rows.items():
        x, y = 0, y + 1.5
        axes.text(-1, y, name, ha="right", va="center", fontsize=8, weight="bold")
        for token, kind in zip(map(str.strip, tokens), own, strict=True):
            if x + len(token) > _LINE:
                x, y = 0, y + 1
            fill = {"color": colours[kind], "pad": 1}
            axes.text(x, y, token, va="center", fontsize=8, family="monospace", bbox=fill)
            x += len(token) + 1
    axes.set(xlim=(0, _LINE), ylim=(y + 0.5, -0.5))
    axes.set_axis_off()
    figure.set_figheight(1.1 + 0.22 * y)
    add_legend(figure, [Patch(color=colours[at], label=kind) for at, kind in enumerate(kinds)])
    return figure


def attention_figure(
    views: Mapping[str, tuple[Sequence[str], Sequence[str], np.ndarray]], title: str
) -> Figure:
    """Lines from a question's tokens to a text's, by weights [question, text], and each token's share."""
    figure = new_figure(title, 9, 4.6)
    panels = figure.subplots(1, len(views))
    for axes, (name, (question, text, weights)) in zip(panels, views.items(), strict=True):
        heights = np.linspace(0, len(text) - 1, len(question) + 2)[1:-1]
        for height, token, row in zip(heights, question, weights / weights.max(), strict=True):
            axes.text(-1.03, height, token, ha="right", va="center")
            for target, weight in enumerate(row.tolist()):
                axes.plot([-1, -0.32], [height, target], color=BLUE, alpha=weight, lw=0.5 + 2 * weight)
        axes.barh(range(len(text)), weights.sum(axis=0) / weights.sum(), color=BLUE, height=0.6)
        for target, token in enumerate(text):
            axes.text(-0.3, target, token, va="center")
        axes.set(xlim=(-1.3, 1), ylim=(len(text) - 0.5, -0.5), yticks=[], xticks=[0, 0.5, 1])
        axes.set_title(f"{name} (the steps get {weights.sum(axis=1).mean():.0%} of the question's attention)")
        axes.set_xlabel("share of the attention to the steps", loc="right")
        axes.spines["left"].set_visible(False)
        axes.spines["bottom"].set_bounds(0, 1)
    return figure


def curves_figure(panels: Mapping[str, tuple[History, str]], title: str) -> Figure:
    """A panel for each (history, column). A value from every update is drawn under its running mean."""
    figure = new_figure(title, max(6, 3.1 * len(panels)), 3)
    every_axes = figure.subplots(1, len(panels), squeeze=False).flat
    for axes, (name, (history, column)) in zip(every_axes, panels.items(), strict=True):
        values = pd.Series({row["update"]: row[column] for row in history if column in row})
        if len(values) < len(history):
            axes.plot(values, "o-")
        else:
            span = max(1, len(values) // 10)
            smoothed = values.rolling(span, center=True, min_periods=1).mean()
            (line,) = axes.plot(smoothed, label=f"mean of {span}")
            axes.plot(values, color=line.get_color(), alpha=0.2, lw=0.7, label="each update")
            axes.legend(fontsize=7)
        axes.set(xlabel="update", ylabel=name)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return figure


def _draw_dots(axes: Axes, rows: Sequence[float], estimates: Collection[Estimate], **style: Any) -> Line2D:
    """A dot on its interval for each estimate, at the heights `rows`."""
    (dots,) = axes.plot([each.value for each in estimates], rows, "o", markersize=4.5, **style)
    axes.hlines(rows, [each.low for each in estimates], [each.high for each in estimates], dots.get_color())
    return dots


def forest_figure(
    panels: Mapping[str, Mapping[str, Estimate]], title: str, axis: str, zero: bool = False
) -> Figure:
    """A panel for each measure, and in it a row for each system."""
    across, rows = len(panels) if len(panels) <= 4 else 3, len(next(iter(panels.values())))
    down = ceil(len(panels) / across)
    figure = new_figure(title, max(7, 1.2 + 3 * across), 0.5 + down * (0.9 + 0.24 * rows))
    every_axes = figure.subplots(down, across, sharey=True, squeeze=False).flat
    for axes, (name, estimates) in zip(every_axes, panels.items(), strict=False):
        if zero:
            axes.axvline(0, color=GREY, lw=0.8)
        _draw_dots(axes, range(rows), estimates.values())
        axes.set_yticks(range(rows), list(estimates))
        axes.set(title=name, xlabel=axis, ylim=(rows - 0.5, -0.5))
    return figure


def standing_figure(
    ours: Mapping[str, Mapping[str, Estimate]], published: Mapping[str, Mapping[str, float]], title: str
) -> Figure:
    """For each measure, our systems with their intervals above the published figures."""
    heights = [len(ours[name]) + len(published[name]) + 1 for name in ours]
    figure = new_figure(title, 8, 0.6 + 0.55 * len(ours) + 0.2 * sum(heights))
    panels = figure.subplots(len(ours), height_ratios=heights, squeeze=False).flat
    for axes, name in zip(panels, ours, strict=True):
        own, theirs = ours[name], published[name]
        dots = _draw_dots(axes, range(len(own)), own.values(), label="ours, with 95% interval")
        rows = range(len(own), len(own) + len(theirs))
        (marks,) = axes.plot(list(theirs.values()), rows, "D", ms=4.5, label="published, on public data")
        axes.set_yticks(range(rows.stop), [*own, *theirs])
        axes.set(xlabel=name, ylim=(rows.stop - 0.5, -0.5))
        axes.grid(axis="x", alpha=0.3)
    add_legend(figure, [dots, marks])
    return figure


def distance_figure(
    systems: Mapping[str, Mapping[str, Estimate]], cells: Mapping[str, int], title: str
) -> Figure:
    """Accuracy at each distance that has any `cells`."""
    figure, distances = new_figure(title), [name for name, count in cells.items() if count]
    axes = figure.subplots()
    for shift, (name, estimates) in zip(np.linspace(-0.12, 0.12, len(systems)), systems.items(), strict=True):
        shown, at = [estimates[distance] for distance in distances], np.arange(len(distances)) + shift
        (dots,) = axes.plot(at, [each.value for each in shown], "o", label=name)
        axes.vlines(at, [each.low for each in shown], [each.high for each in shown], color=dots.get_color())
    axes.set_xticks(range(len(distances)), [f"{name}\n({cells[name]} cells)" for name in distances])
    axes.set_xlabel("steps since the text last named the location")
    axes.set(ylabel="location accuracy (%), 95% interval", ylim=(0, 100))
    axes.legend()
    return figure


def grid_figure(grids: Mapping[str, Grid], title: str) -> Figure:
    """Grids of one procedure, side by side while they fit. Cells unlike the first's are outlined."""
    first = next(iter(grids.values()))
    steps = ["(before)", *(f"{number}. {step}" for number, step in enumerate(first.procedure.steps, start=1))]
    across = min(len(grids), max(1, _MOST_COLUMNS // max(1, len(first.tracks))))
    down = ceil(len(grids) / across)
    width = _STEP_INCHES + _CELL_INCHES * across * len(first.tracks)
    figure = new_figure(title, max(7, width), 0.8 + down * (0.8 + 0.36 * len(steps)))
    panels = figure.subplots(down, across, sharey=True, squeeze=False).flatten()
    for axes, (name, grid) in zip(panels, grids.items(), strict=False):
        _draw_grid(axes, grid, first)
        axes.set_title(name)
    for axes in panels[len(grids) :]:
        axes.remove()
    labels = [textwrap.fill(step, 58, max_lines=2, placeholder=" …") for step in steps]
    panels[0].set_yticks(range(len(steps)), labels)
    keys = {"location": _LOCATED, "exists, place unknown": _FILLS[UNKNOWN], "does not exist": _FILLS[ABSENT]}
    handles = [Patch(color=colour, label=label) for label, colour in keys.items()]
    if len(grids) > 1:
        handles.append(Patch(fill=False, edgecolor=RED, label=f"differs from {next(iter(grids))}"))
    add_legend(figure, handles, fontsize=8)
    return figure


def _draw_grid(axes: Axes, grid: Grid, reference: Grid) -> None:
    expected = {track.name: track.states for track in reference.tracks}
    for column, track in enumerate(grid.tracks):
        golds = expected.get(track.name, track.states)
        for row, (state, gold) in enumerate(zip(track.states, golds, strict=True)):
            differs = UNLABELLED not in (state, gold) and _content_words(state) != _content_words(gold)
            fill, edge = _FILLS.get(state, _LOCATED), RED if differs else "none"
            axes.add_patch(Rectangle((column - 0.47, row - 0.44), 0.94, 0.88, fc=fill, ec=edge, lw=1.3))
            axes.text(column, row, _wrapped(state), ha="center", va="center", fontsize=7)
    axes.set(xlim=(-0.5, len(grid.tracks) - 0.5), ylim=(len(grid.procedure.steps) + 0.5, -0.5))
    axes.set_xticks(range(len(grid.tracks)), [_wrapped(aliases(name)[0]) for name in grid.entities])
    axes.tick_params(length=0, labeltop=True, labelbottom=False, labelsize=7.5)
    axes.spines[:].set_visible(False)


def _content_words(state: str) -> tuple[str, ...]:
    return tuple(filter(is_content, keys_of(state))) or (state,)


def _wrapped(text: str) -> str:
    return textwrap.fill(text, 13, max_lines=2, placeholder="…")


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
            axes.text(x, row, textwrap.shorten(words, 52, placeholder=" …"), ha=side, va="center")
    for source, answer in gold.links.items():
        choice, start = predicted.links[source], heights[0][source]
        for end, style in ((answer, _GOLD), (choice, _RIGHT if choice == answer else _WRONG)):
            x, y = (_NO_COUNTERPART, start) if end == NONE else (1, heights[1][end])
            axes.add_line(Line2D([0, x], [start, y], **style))
    styles = {"labelled": _GOLD, "predicted rightly": _RIGHT, "predicted wrongly": _WRONG}
    handles = [Line2D([], [], label=label, **style) for label, style in styles.items()]
    add_legend(figure, handles, title="A stub means no counterpart")
    return figure


def dish_figure(systems: Mapping[str, Mapping[str, Measurement]], title: str) -> Figure:
    """Each system's accuracy on each dish, with its interval over that dish's recipe pairs."""
    dishes = list(next(iter(systems.values())))
    figure = new_figure(title, 8, 1.3 + len(dishes) * (0.1 + 0.08 * len(systems)))
    axes = figure.add_subplot(xlabel="Accuracy (%), with 95% interval", ylim=(len(dishes) - 0.5, -0.5))
    for index, (name, measured) in enumerate(systems.items()):
        rows = [row + 0.7 * ((index + 0.5) / len(systems) - 0.5) for row in range(len(dishes))]
        dots = _draw_dots(axes, rows, [measured[dish].estimate() for dish in dishes], label=name)
        dots.set_marker(("o", "s", "D", "^", "v")[index % 5])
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
