"""The study at a glance: its verdicts, and the probes against tokens."""

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from clmsm_lib.config import VARIANTS
from clmsm_lib.report.figures import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, SKY, new_figure
from clmsm_lib.report.study import BASELINE_OF, CLAIMS, PROBES, TASKS, Study

_VERDICT_COLOURS = {"confirmed": GREEN, "reversed": RED, "smaller": BLUE, "open": GREY}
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


def verdict_figure(study: Study) -> Figure:
    """For each task and rival, our interval for CLMSM's lead beside the paper's lead."""
    tasks = dict(tuple(study.verdicts().groupby("task", sort=False)))
    figure = new_figure(f"CLMSM's lead over each rival ({study.scale})", 11, 4)
    panels = figure.subplots(1, len(tasks), sharey=True, squeeze=False)[0]
    for axes, (task, own) in zip(panels, tasks.items(), strict=True):
        axes.axvline(0, color="black", lw=0.8)
        for rival, _, paper, lead, low, high, verdict in own.to_numpy():
            row, colour = list(CLAIMS).index(rival), _VERDICT_COLOURS[verdict]
            axes.errorbar(
                lead, row, xerr=[[lead - low], [high - lead]], fmt="o", color=colour, ms=5, zorder=3
            )
            axes.plot(paper, row, "D", color="black", mfc="none" if task == "curd" else "black", ms=5)
            axes.text(1.01, row, verdict, color=colour, va="center", transform=axes.get_yaxis_transform())
        axes.set(title=TASKS[str(task)], xlabel="lead, in points")
    panels[0].set_yticks(
        range(len(CLAIMS)), [f"{claim}\n({VARIANTS[rival]})" for rival, claim in CLAIMS.items()], size=8
    )
    panels[0].set_ylim(len(CLAIMS) - 0.5, -0.5)
    handles = [
        Line2D([], [], marker="o", color=GREY, label="ours, with its 95% interval"),
        Line2D([], [], marker="D", ls="", color="black", label="the paper's (published)"),
        Line2D(
            [],
            [],
            marker="D",
            ls="",
            color="black",
            mfc="none",
            label="the paper's on NPN-Cooking: only its sign counts",
        ),
    ]
    figure.legend(handles=handles, loc="outside lower center", ncols=3)
    return figure


def probes_figure(study: Study) -> Figure:
    """RECIPES goes on from the untouched encoder, and every other variant from RECIPES."""
    figure = new_figure(f"Probes during pre-training, as means over seeds ({study.scale})", 11, 6.8)
    for axes, measure in zip(figure.subplots(2, 3, sharex=True).flat, PROBES, strict=True):
        own = study.scores().query("measure == @measure")
        own = own.assign(point=own.groupby(["variant", "seed"]).cumcount())
        means = own.groupby(["variant", "point"])[["tokens", "value"]].mean()
        curves = {name: rows.to_numpy() / (1e6, 1) for name, rows in means.groupby("variant")}
        for name, (colour, style) in ((name, line) for name, line in _LINES.items() if name in curves):
            start = curves["untouched" if name == "recipes" else "recipes"][-1]
            x, y = [start[0], *(start[0] + curves[name][:, 0])], [start[1], *curves[name][:, 1]]
            axes.plot(x, y, style, color=colour, label=VARIANTS[name], ms=4, lw=1.8 if name == "clmsm" else 1)
        axes.axhline(curves[BASELINE_OF[measure]][0, 1], color="black", ls=":", label="the baseline")
        axes.set(
            title=f"{measure}\n(baseline: {BASELINE_OF[measure]})",
            ylabel="nats; lower is better" if "loss" in measure else "% right",
        )
    for axes in figure.axes[3:]:
        axes.set_xlabel("millions of tokens of recipes")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=9)
    return figure
