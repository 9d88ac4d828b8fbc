"""Drawings, figures and tables of analogical question answering."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from clmsm_lib.analogy.decision import Decision
from clmsm_lib.analogy.explanation import CAUSES, PLACE
from clmsm_lib.analogy.ontology import Ontology
from clmsm_lib.analogy.semantics import ISA, Form, Semantics, written
from clmsm_lib.metrics.intervals import Difference
from clmsm_lib.procedure import ABSENT
from clmsm_lib.report.figures import BLUE, GREEN, GREY, ORANGE, RED, forest_figure, new_figure
from clmsm_lib.report.tables import published, table

Point = tuple[float, float]
Ablations = Mapping[str, Mapping[str, Any]]
_HEAVIEST_PATHS = 6
_COLOURS = {"create": GREEN, "move": BLUE, "destroy": RED}


def _canvas(figure: Figure, columns: int = 1) -> list[Axes]:
    panels = list(figure.subplots(1, columns, squeeze=False)[0])
    for axes in panels:
        axes.set(xlim=(0, 1), ylim=(1, 0))
        axes.set_axis_off()
    return panels


def _box(axes: Axes, at: Point, text: str, colour: str, align: str = "center") -> None:
    outline = {"boxstyle": "round", "facecolor": "white", "edgecolor": colour}
    axes.text(*at, text, ha=align, va="center", bbox=outline, fontsize=8)


def _line(axes: Axes, start: Point, end: Point, colour: str, label: str = "", style: str = "-") -> None:
    axes.plot(*zip(start, end, strict=True), style, color=colour, linewidth=1.2)
    if label:
        _box(axes, ((start[0] + end[0]) / 2, (start[1] + end[1]) / 2), label, "white")


def _spread(count: int) -> list[float]:
    return [(at + 0.5) / count for at in range(count)]


def semantics_figure(semantics: Semantics, title: str) -> Figure:
    """A panel for each sense of the first event, with the relations that hold under it."""
    readings = [each for each in semantics.readings if each.event == semantics.readings[0].event]
    figure = new_figure(title, 9, 2.8)
    for axes, reading in zip(_canvas(figure, len(readings)), readings, strict=True):
        nouns = zip(reading.chains, _spread(len(reading.chains)), strict=True)
        places = {reading.event: (0.5, 0.25), **{noun: (x, 0.9) for noun, x in nouns}}
        _line(axes, (0.5, 0.03), places[reading.event], GREY, style=":")
        _box(axes, (0.5, 0.03), f"{ISA} {reading.sense}", ORANGE)
        for relation, near, far in reading.relations:
            if near in places and far in places:
                _line(axes, places[near], places[far], GREY, relation)
        for variable, at in places.items():
            _box(axes, at, variable, BLUE)
    return figure


def ontology_figure(ontology: Ontology, one: str, other: str) -> Figure:
    """The heaviest paths between two concepts."""
    paths = Counter({path: weight for path, weight in ontology.paths((one,)) if path[-1] == other})
    shown = paths.most_common(_HEAVIEST_PATHS)
    title = f"osw = {ontology.osw(one, other):.2g}: the heaviest {len(shown)} of {len(paths)} paths"
    figure = new_figure(f"{title} ({ontology.label})", 9, 0.8 + 0.4 * len(shown))
    (axes,) = _canvas(figure)
    for (path, weight), y in zip(shown, _spread(len(shown)), strict=True):
        xs = [0.06 + 0.76 * at / (len(path) - 1) for at in range(len(path))]
        _line(axes, (xs[0], y), (xs[-1], y), GREY)
        for x, concept in zip(xs, path, strict=True):
            _box(axes, (x, y), f"{concept} ({len(ontology.neighbours[concept])})", BLUE)
        axes.text(1, y, f"{weight:.1e}", ha="right", va="center")
    return figure


def pairing_figure(sides: Mapping[str, Sequence[Form]], pairs: Mapping[Form, Form], title: str) -> Figure:
    """Two named lists of forms, with a line for each pair. Forms without a partner are grey."""
    figure = new_figure(title, 9, 0.9 + 0.3 * max(map(len, sides.values())))
    (axes,) = _canvas(figure)
    columns = []
    layouts = (0.38, "right", list(pairs)), (0.62, "left", list(pairs.values()))
    for (name, forms), (x, align, paired) in zip(sides.items(), layouts, strict=True):
        top, *ys = _spread(len(forms) + 1)
        axes.text(x, top, name, ha=align, va="center", weight="bold")
        columns.append({form: (x, y) for form, y in zip(forms, ys, strict=True)})
        for form, at in columns[-1].items():
            _box(axes, at, written([form]), BLUE if form in paired else "lightgrey", align)
    for one, other in pairs.items():
        _line(axes, columns[0][one], columns[1][other], BLUE)
    return figure


def programme_figure(decision: Decision, title: str) -> Figure:
    """For each participant: every change on offer with its gain, and the path that the programme takes."""
    tracks = decision.grid.tracks
    figure = new_figure(title, 9, 0.6 + 1.7 * len(tracks))
    heights = {"create": (0, 1), "move": (1, 1), "destroy": (1, 0)}
    for who, axes in enumerate(figure.subplots(len(tracks), 1, sharex=True, squeeze=False)[:, 0]):
        path = [(step, float(state != ABSENT)) for step, state in enumerate(tracks[who].states)]
        for start, end in pairwise(path):
            axes.plot(*zip(start, end, strict=True), color="#FBE3B0", linewidth=9, solid_capstyle="round")
        for step, offers in enumerate(decision.offers[who]):
            for kind, candidate in offers.items():
                (start_y, end_y), gain = heights[kind], decision.gain(candidate)
                style = "-" if gain > 0 else ":"
                _line(axes, (step, start_y), (step + 1, end_y), _COLOURS[kind], style=style)
                share = {"create": 0.27, "move": 0.5, "destroy": 0.3}[kind]
                at = step + share, start_y + share * (end_y - start_y)
                _box(axes, at, f"{kind} {gain:+.1f}", _COLOURS[kind])
        for (step, height), state in zip(path, tracks[who].states, strict=True):
            axes.text(step, 1.2, state if height else "", ha="center")
        axes.set(ylim=(-0.2, 1.45), ylabel=tracks[who].name, xticks=range(len(path)))
        axes.set_yticks([0, 1], ["absent", "exists"])
    axes.set_xlabel("After step")
    return figure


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
    changes = {name: Difference(**row["change"]) for name, row in ablations.items()}
    title = f"What each part is worth in cross-validation ({data})"
    return forest_figure({"": changes}, title, "Change in document F1, with paired 95% interval", zero=True)


def mistake_figure(mistakes: Sequence[Mapping[str, str]], data: str) -> Figure:
    counts, theirs = Counter(mistake["cause"] for mistake in mistakes), published("aqa")["error_shares"]
    figure = new_figure("Why changes are missed or made up", 8, 3.2)
    axes, causes = figure.subplots(), list(dict.fromkeys([*CAUSES, *theirs]))
    ours = {cause: 100 * counts[cause] / max(len(mistakes), 1) for cause in CAUSES}
    series = (
        (ours, -0.2, BLUE, f"ours: {len(mistakes):,} mistakes, by rule ({data})"),
        (theirs, 0.2, GREY, "published: five paragraphs, by the authors"),
    )
    for shares, offset, colour, label in series:
        rows = [causes.index(cause) + offset for cause in shares]
        bars = axes.barh(rows, list(shares.values()), 0.4, color=colour, label=label)
        axes.bar_label(bars, fmt="%.0f", padding=2)
    axes.set_yticks(range(len(causes)), [f"{each} (ours only)" if each == PLACE else each for each in causes])
    axes.invert_yaxis()
    axes.set_xlabel("Share of mistakes (%)")
    figure.legend(loc="outside lower center", ncols=2)
    return figure


def mistake_table(mistakes: Sequence[Mapping[str, str]], data: str) -> pd.DataFrame:
    """The first two mistakes of each cause."""
    rows = (row for cause in CAUSES for row in [each for each in mistakes if each["cause"] == cause][:2])
    return table(rows, "cause").rename_axis(f"cause ({data})")
