"""Our drawing of one update of CLMSM, which the paper has as its Figure 1."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from clmsm_lib.report.figures import BLUE, GREY, ORANGE, new_figure

_READ, _HIDDEN, _SHARED, _VECTOR = "#EEEEEE", "#FBD38A", "#BFE8D8", "#9FD3F2"
_RECIPES = {  # by role: which dish it is, and whether each of its steps is hidden
    "anchor": ("a dish", (False, True, False, False)),
    "positive": ("the same dish", (False, False, True, True)),
    "negative": ("a similar dish", (False, False, False, True)),
}
Point = tuple[float, float]


def update_figure() -> Figure:
    figure = new_figure("One update of CLMSM", 10, 3.9)
    axes = figure.add_subplot(xlim=(0, 20), ylim=(0, 7.4))
    axes.set_axis_off()
    for height, (role, (dish, steps)) in zip((6.1, 3.7, 1.3), _RECIPES.items(), strict=True):
        axes.text(0.1, height + 0.7, f"{role}: {dish}", weight="bold")
        for number, is_hidden in enumerate(steps):
            label, fill = ("hidden", _HIDDEN) if is_hidden else (f"step {number + 1}", _READ)
            _box(axes, (0.7 + 1.3 * number, height), (1.2, 0.9), label, fill)
        _arrow(axes, (5.3, height), (6.1, height), GREY)
        outputs = (("its vector", _VECTOR, BLUE, 0.45, 5.6), ("hidden tokens", _HIDDEN, ORANGE, -0.45, 1.8))
        for label, fill, colour, shift, loss in outputs:
            _arrow(axes, (8.3, height + shift), (9.1, height + shift), GREY)
            _box(axes, (10.2, height + shift), (2.2, 0.75), label, fill)
            _arrow(axes, (11.3, height + shift), (13.2, loss + (height - 3.7) / 5), colour)
    _box(axes, (7.2, 3.7), (2.2, 6.6), "one encoder\nreads all\nthree recipes", _SHARED)
    _box(axes, (15, 5.6), (3.6, 1.9), "Triplet loss (1)\nIs the positive nearer\nthan the negative?", _VECTOR)
    _box(axes, (15, 1.8), (3.6, 1.9), "Masked-step loss (2)\nWhat did the hidden\nsteps say?", _HIDDEN)
    _arrow(axes, (16.8, 5.6), (18.3, 4.5), BLUE)
    _arrow(axes, (16.8, 1.8), (18.3, 2.9), ORANGE)
    _box(axes, (18.5, 3.7), (2.8, 1.5), "Loss (3) =\n(1) + α × (2)", _READ)
    return figure


def _box(axes: Axes, centre: Point, size: Sequence[float], label: str, fill: str) -> None:
    (x, y), (width, height) = centre, size
    axes.add_patch(Rectangle((x - width / 2, y - height / 2), width, height, color=fill))
    axes.text(x, y, label, ha="center", va="center")


def _arrow(axes: Axes, start: Point, end: Point, colour: str) -> None:
    axes.annotate("", end, start, arrowprops={"arrowstyle": "->", "color": colour})
