"""Tables and figures of the corpus and its triplets. `label` says which data they were made from.

Ingredients are compared only for the figures, as in Figure 2. Training does not use that.
"""

import re
import textwrap
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from clmsm_lib.corpus.cleaning import dish_name
from clmsm_lib.corpus.store import Corpus
from clmsm_lib.corpus.triplets import ROLES, Triplets
from clmsm_lib.data.ingredients import listed_names
from clmsm_lib.metrics.intervals import Estimate, Measurement
from clmsm_lib.procedure import Procedure
from clmsm_lib.report.figures import BLUE, GREEN, GREY, ORANGE, RED, add_legend, new_figure
from clmsm_lib.report.tables import published

_PART = re.compile(r"(?<=garlic) cloves?$|(?<=celery) ribs?$| (?:stalks?|slices|leaf|leaves|halves)$")
_PLURAL = re.compile(r"(?<=o)es$|(?<=[^su])s$")
_COMPARED_TRIPLETS = 2000

Summary = Mapping[str, Any]


@lru_cache(maxsize=8192)  # an anchor is compared with each of its four partners
def ingredients_by_kind(procedure: Procedure) -> Mapping[str, str]:
    """The ingredients' names, by their last word in the singular: `brown sugar` and `sugar` are one kind."""
    kinds: dict[str, str] = {}
    for name in listed_names(procedure.ingredients):
        whole = _PART.sub("", dish_name(name))
        kinds.setdefault(_PLURAL.sub("", whole.rpartition(" ")[2]), name)
    return kinds


def shared_ingredients(corpus: Corpus, pairs: np.ndarray) -> np.ndarray:
    """For pairs of rows [n, 2], by dish: how many of the first's kinds the second has, and of how many."""
    totals: dict[str, np.ndarray] = {}
    for pair in pairs:
        first, second = map(corpus.procedure, pair)
        kinds = ingredients_by_kind(first).keys()
        counts = np.array([len(kinds & ingredients_by_kind(second).keys()), len(kinds)])
        totals[first.topic] = totals.get(first.topic, 0) + counts
    return np.array(list(totals.values()))


def statistics_table(summary: Summary) -> pd.DataFrame:
    """The paper's Table 7, for our corpus and as published."""
    columns = ("kept", "step_words", "ingredient_words")
    rows = {}
    for group, own in {"ours, kept": summary["sources"], "published": published("corpus")["table_7"]}.items():
        sources = {name: [counts.get(column) for column in columns] for name, counts in own.items()}
        if len(sources) > 1:
            sources["total"] = [sum(filter(None, column)) for column in zip(*sources.values(), strict=True)]
        for name, counts in sources.items():
            rows[group, name] = [f"{count:,}" if count else "–" for count in counts]
    names = ["recipes", "words in steps", "words in ingredients"]
    return pd.DataFrame(list(rows.values()), pd.MultiIndex.from_tuples(list(rows)), names)


def fate_figure(summary: Summary, label: str) -> Figure:
    counts = {"kept": summary["kept"], **summary["dropped"]}
    title = f"What became of the {summary['read']:,} records read ({label})"
    return _counts_figure(title, counts, 1, "records")


def anchors_figure(summary: Summary, label: str) -> Figure:
    counts = {
        "anchor for training": summary["triplets"],
        "anchor, held out": summary["held_out"],
        "found no positive": summary["no_positive"],
        "found no negative": summary["no_negative"],
    }
    return _counts_figure(f"The {summary['recipes']:,} recipes as anchors ({label})", counts, 2, "recipes")


def _counts_figure(title: str, counts: Mapping[str, int], used: int, unit: str) -> Figure:
    figure = new_figure(title, height=1.1 + 0.3 * len(counts))
    axes = figure.subplots()
    colours = [BLUE] * used + [GREY] * (len(counts) - used)
    axes.bar_label(axes.barh(list(counts), list(counts.values()), color=colours), fmt="{:,.0f}", padding=3)
    axes.set(xlabel=unit, xmargin=0.1)
    axes.invert_yaxis()
    return figure


def shape_figure(summary: Summary, lengths: np.ndarray, window: int, label: str) -> Figure:
    """Steps a recipe, tokens a recipe, and recipes a dish. The last bar of each holds all that lie beyond."""
    figure = new_figure(f"The shape of the corpus ({label})", width=9, height=2.9)
    steps, tokens, dishes = figure.subplots(1, 3)
    for axes, counts, most, unit in (
        (steps, summary["recipes_by_steps"], 15, "steps in the method"),
        (dishes, summary["dishes_by_recipes"], 10, "recipes of the dish"),
    ):
        values = np.minimum([int(value) for value in counts], most)
        axes.hist(values, np.arange(0.5, most + 1), weights=list(counts.values()), rwidth=0.85)
        axes.set_xticks([1, *range(5, most, 5), most], ["1", *map(str, range(5, most, 5)), f"{most}+"])
        axes.set_xlabel(unit)
    steps.set_ylabel("recipes")
    dishes.set(ylabel="dishes (log scale)", yscale="log", ylim=(0.7, None))
    dishes.yaxis.set_major_formatter("{x:,.0f}")
    dishes.minorticks_off()
    tokens.hist(np.minimum(lengths, 2 * window), np.linspace(0, 2 * window, 33))
    tokens.axvline(window, color=ORANGE)
    tokens.text(0.53, 0.9, f"{np.mean(lengths > window):.1%} are longer", transform=tokens.transAxes)
    tokens.set_xticks([0, window, 2 * window], ["0", str(window), f"{2 * window}+"])
    tokens.set(xlabel="tokens", ylabel="recipes")
    return figure


def triplet_table(corpus: Corpus, triplets: Triplets, count: int, label: str) -> pd.DataFrame:
    """The titles in the first anchors' hard and easy triplets."""
    rows = np.hstack([triplets.hard[:count], triplets.easy[:count, 1:]])
    columns = [f"anchor ({label})", *(f"{kind} {role}" for kind in ("hard", "easy") for role in ROLES[1:])]
    titles = [[corpus.procedure(row).title for row in each] for each in rows]
    return pd.DataFrame(titles, columns=columns).set_index(columns[0])


def ingredient_figure(triplet: Sequence[Procedure], label: str) -> Figure:
    """The paper's Figure 2. Each kind of ingredient has a line of its own, so that gaps show too."""
    kinds = [ingredients_by_kind(procedure) for procedure in triplet]
    every_kind = dict.fromkeys(kind for own in kinds for kind in own)
    lines = sorted(every_kind, key=lambda kind: [kind not in own for own in kinds])
    figure = new_figure(f"The ingredients of one hard triplet ({label})", 9, 1.5 + 0.2 * len(lines))
    added = {"positive": GREEN, "negative": RED}
    for axes, role, procedure, own in zip(figure.subplots(1, 3), ROLES, triplet, kinds, strict=True):
        axes.set(ylim=(len(lines), -1), xticks=[], yticks=[])
        axes.set_title(
            f"{role}\n{textwrap.fill(procedure.title, 32, max_lines=2, placeholder='…')}", loc="left"
        )
        axes.spines[:].set_visible(False)
        for kind, name in own.items():
            text = textwrap.shorten(name, 36, placeholder="…")
            colour = "black" if all(kind in each for each in kinds) else GREY
            if kind not in kinds[0]:
                text, colour = f"+ {text}", added[role]
            axes.text(0, lines.index(kind), text, color=colour, va="center")
    key = {"in all three": "black", "the anchor's, but not in all": GREY}
    key |= {f"+ added by the {role}": colour for role, colour in added.items()}
    add_legend(figure, [Patch(color=colour, label=text) for text, colour in key.items()])
    return figure


def ingredient_sharing(corpus: Corpus, triplets: Triplets) -> dict[str, Estimate]:
    """The percentage of an anchor's ingredients that each partner has too, over the first 2,000 anchors."""
    estimates = {}
    for kind, rows in (("hard", triplets.hard), ("easy", triplets.easy)):
        for column in (1, 2):
            table = shared_ingredients(corpus, rows[:_COMPARED_TRIPLETS, [0, column]])
            estimates[f"{kind} {ROLES[column]}"] = Measurement([table]).estimate()
    return estimates
