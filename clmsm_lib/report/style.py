"""The look that all figures share."""

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

BLUE, ORANGE, GREEN, RED, PURPLE, SKY, GREY = (
    "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#7F7F7F",
)  # fmt: skip
"""Okabe and Ito's colours, which colour-blind readers can tell apart."""


def new_figure(title: str, width: float = 8, height: float = 3.5) -> Figure:
    """An empty figure. Its text is never read as mathematics, so `$` in a recipe stays a dollar sign."""
    mpl.rcParams.update(
        {
            "axes.prop_cycle": cycler(color=[BLUE, ORANGE, GREEN, RED, PURPLE, SKY, GREY]),
            "axes.spines.right": False,
            "axes.spines.top": False,
            "axes.titlesize": 10,
            "font.size": 9,
            "legend.frameon": False,
            "text.parse_math": False,
        }
    )
    figure = Figure(figsize=(width, height), dpi=100, layout="constrained")
    figure.suptitle(title, fontsize=11)
    return figure
