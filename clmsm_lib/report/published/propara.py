"""Published scores on ProPara's test set, under the scorers' names."""


def _sentence(cat1: float, cat2: float, cat3: float, macro: float) -> dict[str, float]:
    return {"cat1": cat1, "cat2": cat2, "cat3": cat3, "macro": macro}


PRIOR_SYSTEMS = {
    "Rule-based": _sentence(57.14, 20.33, 2.4, 26.62),
    "Feature-based": _sentence(58.64, 20.82, 9.66, 29.71),
    "ProLocal": _sentence(62.7, 30.5, 10.4, 34.53),
    "ProGlobal": _sentence(63.0, 36.4, 35.9, 45.1),
    "EntNet": _sentence(51.6, 18.8, 7.8, 26.07),
    "QRN": _sentence(52.4, 15.5, 10.9, 26.27),
    "KG-MRC": _sentence(62.9, 40.0, 38.2, 47.03),
    "NCET": _sentence(73.7, 47.1, 41.0, 53.93),
    "DYNAPRO": _sentence(72.4, 49.3, 44.5, 55.4),
}
"""As quoted in Table 3 of the CLMSM paper."""

VARIANTS = {
    "recipes": _sentence(71.33, 34.11, 30.86, 45.43),
    "clmsm": _sentence(69.92, 39.35, 33.89, 47.72),
    "cl": _sentence(67.8, 35.62, 33.61, 45.68),
    "msm": _sentence(67.09, 36.83, 34.03, 45.98),
    "cascade": _sentence(67.94, 36.85, 35.94, 46.91),
    "random-span": _sentence(65.4, 28.57, 38.25, 44.07),
    "easy": _sentence(68.22, 35.7, 32.1, 45.34),
}
"""Table 3's rows for RoBERTa-base."""

PAPER = {
    "RECIPES, RoBERTa-base": VARIANTS["recipes"],
    "CLMSM, RoBERTa-base": VARIANTS["clmsm"],
    "RECIPES, RoBERTa-large": _sentence(74.58, 47.53, 38.37, 53.49),
    "CLMSM, RoBERTa-large": _sentence(77.26, 54.86, 38.34, 56.82),
}

RECORDS = {
    "TSLM, RoBERTa-large": {"f1": 68.6, **_sentence(78.81, 56.80, 40.9, 58.83)},
    "KOALA": {"f1": 70.4},
    "CGLI": {"f1": 72.4, **_sentence(80.27, 60.52, 48.27, 63.02)},
    "MeeT, two T5-large models": {"f1": 73.1},
}
"""Stronger results that the paper omits, from each system's repository."""

BREAKDOWN = {
    "RECIPES, RoBERTa-large": {"absent": 77.59, "known": 67.68, "partial": 48.39, "exact": 36.17},
    "CLMSM, RoBERTa-large": {"absent": 81.37, "known": 70.1, "partial": 49.04, "exact": 37.62},
}
"""Section 4.5.4."""

TREE_PARAGRAPH = "A seedling is grown in the ground"
"""How the paragraph of Table 5 begins."""

TREE_PREDICTIONS = {
    "CLMSM, RoBERTa-large": {
        "seedling": ("-", "ground", "ground", "ground", "ground", "", "-"),
        "root system": ("-", "-", "ground", "ground", "ground", "ground", "ground"),
        "tree": ("-", "-", "-", "ground", "ground", "ground", "-"),
        "material for new growth": ("-", "-", "-", "-", "-", "-", "tree"),
    },
    "RECIPES, RoBERTa-large": {
        "seedling": ("-", "ground", "-", "-", "-", "-", "-"),
        "root system": ("-", "-", "seed", "tree", "ground", "ground", "ground"),
        "tree": ("-", "-", "-", "ground", "ground", "ground", "-"),
        "material for new growth": ("-", "-", "-", "-", "-", "", "tree"),
    },
}
"""Table 5. The two empty cells could not be read from our copy of the paper."""
