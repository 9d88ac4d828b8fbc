"""Published scores on NPN-Cooking's test set."""

PRIOR_SYSTEMS = {"NPN-Model": 51.3, "KG-MRC": 51.6, "DYNAPRO": 62.9}
"""Location accuracy, as quoted in Table 2 of the CLMSM paper."""

VARIANTS = {
    "recipes": 63.8,
    "clmsm": 64.62,
    "cl": 65.13,
    "msm": 65.35,
    "cascade": 63.99,
    "random-span": 63.46,
    "easy": 63.68,
}
"""Table 2's rows for RoBERTa-base."""

CHANGE_F1 = {"MeeT": 66.0}
"""Location-change F1 on the KOALA split, which does not compare with location accuracy."""
