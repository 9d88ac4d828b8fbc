"""Grids as pictures."""

import textwrap
from collections.abc import Mapping

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from clmsm_lib.procedure import ABSENT, UNKNOWN, UNLABELLED, Grid, aliases
from clmsm_lib.report.style import RED, new_figure
from clmsm_lib.tracking.text import is_content, keys_of

_FILLS = {ABSENT: "#EEEEEE", UNKNOWN: "#FCEBC5", UNLABELLED: "white"}
_LOCATED = "#CDE7F7"
_CELL_INCHES, _STEP_INCHES, _MOST_COLUMNS = 0.85, 3.4, 10


def grid_figure(grids: Mapping[str, Grid], title: str) -> Figure:
    """Grids of one procedure, side by side while they fit. Cells unlike the first's are outlined."""
    first = next(iter(grids.values()))
    steps = ["(before)", *(f"{number}. {step}" for number, step in enumerate(first.procedure.steps, start=1))]
    across = min(len(grids), max(1, _MOST_COLUMNS // max(1, len(first.tracks))))
    down = -(-len(grids) // across)
    width = _STEP_INCHES + _CELL_INCHES * across * len(first.tracks)
    figure = new_figure(title, max(7, width), 0.8 + down * (0.8 + 0.36 * len(steps)))
    panels = figure.subplots(down, across, sharey=True, squeeze=False).flatten()
    for axes, (name, grid) in zip(panels, grids.items(), strict=False):
        _draw(axes, grid, first)
        axes.set_title(name)
    for axes in panels[len(grids) :]:
        axes.remove()
    labels = [textwrap.fill(step, 58, max_lines=2, placeholder=" …") for step in steps]
    panels[0].set_yticks(range(len(steps)), labels)
    keys = {"location": _LOCATED, "exists, place unknown": _FILLS[UNKNOWN], "does not exist": _FILLS[ABSENT]}
    handles = [Patch(color=colour, label=label) for label, colour in keys.items()]
    if len(grids) > 1:
        handles.append(Patch(fill=False, edgecolor=RED, label=f"differs from {next(iter(grids))}"))
    figure.legend(handles=handles, loc="outside lower center", ncols=len(handles), fontsize=8)
    return figure


def _draw(axes: Axes, grid: Grid, reference: Grid) -> None:
    expected = {track.name: track.states for track in reference.tracks}
    for column, track in enumerate(grid.tracks):
        for row, (state, gold) in enumerate(
            zip(track.states, expected.get(track.name, track.states), strict=True)
        ):
            differs = UNLABELLED not in (state, gold) and _plain(state) != _plain(gold)
            fill, edge = _FILLS.get(state, _LOCATED), RED if differs else "none"
            axes.add_patch(Rectangle((column - 0.47, row - 0.44), 0.94, 0.88, fc=fill, ec=edge, lw=1.3))
            axes.text(column, row, _wrapped(state), ha="center", va="center", fontsize=7)
    axes.set(xlim=(-0.5, len(grid.tracks) - 0.5), ylim=(len(grid.procedure.steps) + 0.5, -0.5))
    axes.set_xticks(range(len(grid.tracks)), [_wrapped(aliases(name)[0]) for name in grid.entities])
    axes.tick_params(length=0, labeltop=True, labelbottom=False, labelsize=7.5)
    axes.spines[:].set_visible(False)


def _plain(state: str) -> tuple[str, ...]:
    return tuple(filter(is_content, keys_of(state))) or (state,)


def _wrapped(text: str) -> str:
    return textwrap.fill(text, 13, max_lines=2, placeholder="…")
