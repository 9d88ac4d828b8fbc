"""Attention as a static figure, and as bertviz's interactive pages."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from clmsm_lib.report.figures import BLUE, new_figure
from clmsm_lib.storage import write_text
from clmsm_lib.tracking.attention import View


def attention_figure(views: Mapping[str, View], layer: int, head: int, title: str) -> Figure:
    """Lines from the question's tokens to the text's, and the share that each of the text's tokens gets."""
    figure = new_figure(f"{title}: layer {layer}, head {head}", 9, 4.6)
    for axes, (name, view) in zip(figure.subplots(1, len(views)), views.items(), strict=True):
        weights = view.weights[layer, head][np.ix_(view.question, view.text)]
        heights = np.linspace(0, len(view.text) - 1, len(view.question) + 2)[1:-1]
        for height, token, row in zip(heights, view.question, weights / weights.max(), strict=True):
            axes.text(-1.03, height, view.tokens[token], ha="right", va="center")
            for target, weight in enumerate(row.tolist()):
                axes.plot([-1, -0.32], [height, target], color=BLUE, alpha=weight, lw=0.5 + 2 * weight)
        shares = weights.sum(axis=0) / weights.sum()
        axes.barh(range(len(view.text)), shares, color=BLUE, height=0.6)
        for target, token in enumerate(view.text):
            axes.text(-0.3, target, view.tokens[token], va="center")
        axes.set(xlim=(-1.3, 1), ylim=(len(view.text) - 0.5, -0.5), yticks=[], xticks=[0, 0.5, 1])
        axes.set_title(f"{name} (the steps get {weights.sum(axis=1).mean():.0%} of the question's attention)")
        axes.set_xlabel("share of the attention to the steps", loc="right")
        axes.spines["left"].set_visible(False)
        axes.spines["bottom"].set_bounds(0, 1)
    return figure


def write_bertviz(views: Mapping[str, View], layer: int, head: int, folder: Path) -> None:
    """A head view and a model view of each example. The pages load their scripts from a CDN."""
    import torch
    from bertviz import head_view, model_view

    for name, view in views.items():
        layers = list(torch.from_numpy(view.weights).double().round(decimals=3)[:, None])
        # The tokens end up inside a script.
        tokens = [token.replace("<", "‹").replace(">", "›") for token in view.tokens]
        pages = {
            "head": head_view(layers, tokens, layer=layer, heads=[head], html_action="return"),
            "model": model_view(layers, tokens, display_mode="light", html_action="return"),
        }
        for kind, page in pages.items():
            file = folder / f"{name.replace(' ', '_')}_{kind}_view.html"
            write_text(file, f'<!doctype html>\n<meta charset="utf-8">\n{page.data}')
