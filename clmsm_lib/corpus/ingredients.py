"""Comparing the ingredients of a triplet's recipes, as in Figure 2. Training does not use this."""

import re

import numpy as np

from clmsm_lib.corpus.cleaning import dish_name
from clmsm_lib.corpus.store import Corpus
from clmsm_lib.procedure import Procedure

_ASIDE = re.compile(r"\([^()]*\)")
_REMARK = re.compile(r"[,;]| (?:or|for|to|as|such as|plus|with|in|at|from) ", re.IGNORECASE)
_NOT_A_NAME = re.compile(
    r"\d\w*|[¼-¾⅐-⅞]|a|of|some|g|kg|ml|c|oz|lbs?|tsp|tbsp|large|medium|small|fluid|pinch|dash|bunch"
    r"|(?:cup|teaspoon|tablespoon|ounce|pound|quart|pint|can|jar|package|stick|slice|sprig|handful|head)s?"
    r"|chopped|diced|minced|sliced|peeled|grated|shredded|cooked|skinless|boneless|fresh|freshly|finely"
)
_PART = re.compile(r"(?<=garlic) cloves?$|(?<=celery) ribs?$| (?:stalks?|leaf|leaves|halves)$")
_PLURAL = re.compile(r"(?<=o)es$|(?<=[^su])s$")


def ingredient_name(line: str) -> str:
    """`unsalted butter` for `1/2 cup (1 stick) unsalted butter, softened`. A rule of thumb."""
    for part in _REMARK.split(_ASIDE.sub("", line)):
        if name := " ".join(word for word in dish_name(part).split() if not _NOT_A_NAME.fullmatch(word)):
            return _PART.sub("", name)
    return line


def ingredients_by_kind(procedure: Procedure) -> dict[str, str]:
    """The ingredients' names, by their last word in the singular: `brown sugar` and `sugar` are one kind."""
    kinds: dict[str, str] = {}
    for name in map(ingredient_name, procedure.ingredients):
        kinds.setdefault(_PLURAL.sub("", name.rpartition(" ")[2]), name)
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
