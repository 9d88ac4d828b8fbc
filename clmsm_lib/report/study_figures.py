"""The study at a glance: its verdicts, the main contrast against the rate, and the probes against tokens."""

import textwrap
from math import isnan
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from pandas import DataFrame

from clmsm_lib.metrics.intervals import Estimate
from clmsm_lib.report.figures import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, SKY, new_figure
from clmsm_lib.report.study import (
    BASELINE_OF,
    CLAIMS,
    CONTINUED,
    LABELS,
    PROBES,
    TASKS,
    Study,
    paper_lead,
    rate_label,
)

_COLOURS = {
    "confirmed": GREEN,
    "reversed": RED,
    "smaller": BLUE,
    "open": GREY,
    "untested": PURPLE,
    "ahead": GREEN,
    "behind": RED,
}
_LINES = {
    "recipes": ("black", "s-"),
    "recipes-continued": (GREY, "s--"),
    "clmsm": (RED, "o-"),
    "cl": (BLUE, "^-"),
    "msm": (GREEN, "v-"),
    "cascade": (SKY, "D--"),
    "random-span": (ORANGE, "P--"),
    "easy": (PURPLE, "X--"),
}


def _draw_lead(axes: Axes, row: int, lead: Estimate, colour: str, word: str) -> None:
    axes.plot([lead.low, lead.high], [row, row], color=colour)
    axes.plot(lead.value, row, "o", color=colour, ms=5, zorder=3)
    axes.text(1.01, row, word, color=colour, va="center", size=8, transform=axes.get_yaxis_transform())


def _task_panels(figure: Figure, study: Study, share_y: bool) -> dict[str, Axes]:
    """For the tasks on which variants were scored, or for all before any was."""
    scored = {cell.task for cell in study.cells if not isnan(cell.lead.value)} or set(study.rows.measure)
    tasks = [task for task in TASKS if task in scored]
    panels = dict(zip(tasks, figure.subplots(1, len(tasks), sharey=share_y, squeeze=False)[0], strict=True))
    for task, axes in panels.items():
        axes.set_title(TASKS[task] if study.passes_controls(task) else f"{TASKS[task]} (fails a control)")
    return panels


def verdict_figure(study: Study) -> Figure:
    """For each task and rival, our interval for CLMSM's lead beside the paper's lead, at the main rate."""
    rate = study.rates[0]
    figure = new_figure(
        f"CLMSM's lead over each rival, at a rate of {rate_label(rate)} ({study.scale})", 12, 4.2
    )
    cells = {(cell.rival, cell.task): cell for cell in study.cells if cell.rate == rate}
    panels = _task_panels(figure, study, share_y=True)
    for task, axes in panels.items():
        axes.axvline(0, color="black", lw=0.8)
        axes.set(xlabel="CLMSM's lead, in points", ylim=(len(CLAIMS) - 0.5, -0.5))
        for row, rival in enumerate(CLAIMS):
            axes.plot(
                paper_lead(rival, task),
                row,
                "D",
                color="black",
                mfc="none" if task == "curd" else "black",
                ms=5,
            )
            if cell := cells.get((rival, task)):
                mark = " †" if cell.survives_holm else ""
                _draw_lead(
                    axes, row, cell.lead, _COLOURS[cell.verdict], f"{cell.verdict}{mark}\n{cell.outcome}"
                )
            else:
                axes.text(
                    1.01,
                    row,
                    "not run",
                    va="center",
                    size=8,
                    style="italic",
                    transform=axes.get_yaxis_transform(),
                )
    claims = [f"{claim}\n({LABELS[rival]})" for rival, claim in CLAIMS.items()]
    figure.axes[0].set_yticks(range(len(CLAIMS)), claims, size=8)
    diamond: dict[str, Any] = {"marker": "D", "ls": "", "color": "black"}
    handles = [
        Line2D(
            [], [], marker="o", color=GREY, label="ours, with its 95% interval († survives Holm's correction)"
        ),
        Line2D([], [], **diamond, label="the paper's (published)"),
    ]
    if "curd" in panels:
        label = "the paper's on NPN-Cooking: only its sign counts"
        handles.append(Line2D([], [], **diamond, mfc="none", label=label))
    figure.legend(handles=handles, loc="outside lower center", ncols=3)
    return figure


def rate_figure(study: Study) -> Figure:
    """The main contrast at each rate, which both variants share."""
    figure = new_figure(f"CLMSM's lead over continued MLM, with its 95% interval ({study.scale})", 11, 3.4)
    rates = sorted(study.rates)
    cells = {(cell.rate, cell.task): cell for cell in study.cells if cell.rival == CONTINUED}
    for task, axes in _task_panels(figure, study, share_y=False).items():
        axes.axhline(0, color="black", lw=0.8)
        labels = []
        for column, rate in enumerate(rates):
            if cell := cells.get((rate, task)):
                axes.plot([column, column], [cell.lead.low, cell.lead.high], color=_COLOURS[cell.verdict])
                axes.plot(column, cell.lead.value, "o", color=_COLOURS[cell.verdict])
            outcome = cell.outcome if cell else "not run"
            labels.append(f"{rate_label(rate)}\n{textwrap.fill(outcome, 13)}")
        axes.set_xticks(range(len(rates)), labels)
        axes.set(xlabel="learning rate of both variants", xlim=(-0.5, len(rates) - 0.5))
    figure.axes[0].set_ylabel("CLMSM's lead, in points")
    return figure


def comparison_figure(differences: DataFrame, title: str) -> Figure:
    """The table of `compare_objective`. A loss is in other units than the scores, so it has its own panel."""
    figure = new_figure(title, 9, 4.6)
    is_loss = differences.measure.str.contains("loss")
    parts = {
        "lead, in points": differences[~is_loss],
        "difference, in nats; lower is better": differences[is_loss],
    }
    panels = figure.subplots(2, height_ratios=[len(part) for part in parts.values()])
    for axes, (unit, part) in zip(panels, parts.items(), strict=True):
        axes.axvline(0, color="black", lw=0.8)
        for row, own in enumerate(part.to_dict("records")):
            lead = Estimate(own["difference"], own["low"], own["high"])
            _draw_lead(axes, row, lead, _COLOURS[own["outcome"]], own["outcome"])
        axes.set_yticks(range(len(part)), [TASKS.get(measure, measure) for measure in part.measure])
        axes.set(xlabel=f"{unit}, with its 95% interval", ylim=(len(part) - 0.5, -0.5))
    return figure


def probes_figure(study: Study) -> Figure:
    """RECIPES goes on from the untouched encoder, and every other variant from RECIPES."""
    rate = study.rates[0]
    figure = new_figure(
        f"Probes during pre-training at {rate_label(rate)}, as means over seeds ({study.scale})", 11, 6.8
    )
    for axes, measure in zip(figure.subplots(2, 3, sharex=True).flat, PROBES, strict=True):
        own = study.at_rate(rate).query("measure == @measure")
        own = own.assign(point=own.groupby(["variant", "seed"]).cumcount())
        means = own.groupby(["variant", "point"])[["tokens", "value"]].mean()
        curves = {name: rows.to_numpy() / (1e6, 1) for name, rows in means.groupby("variant")}
        for name, (colour, style) in _LINES.items():
            before = "untouched" if name == "recipes" else "recipes"
            if not (study.measurement(name, measure, rate) and before in curves):
                continue
            start = curves[before][-1]
            x, y = [start[0], *(start[0] + curves[name][:, 0])], [start[1], *curves[name][:, 1]]
            axes.plot(x, y, style, color=colour, label=LABELS[name], ms=4, lw=1.8 if name == "clmsm" else 1)
        axes.axhline(curves[BASELINE_OF[measure]][0, 1], color="black", ls=":", label="the baseline")
        axes.set(
            title=f"{measure}\n(baseline: {BASELINE_OF[measure]})",
            ylabel="nats; lower is better" if "loss" in measure else "% right",
        )
    for axes in figure.axes[3:]:
        axes.set_xlabel("millions of tokens of recipes")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=9)
    return figure
