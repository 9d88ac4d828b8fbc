"""The CLMSM paper's pre-training corpus: its Table 7, and the count in section 2.4."""

TABLE_7 = {
    "Recipe1M+": (1_029_720, 137_364_594, 54_523_219),
    "RecipeNLG": (1_643_098, 147_281_977, 73_655_858),
    "Food.com": (179_217, 23_774_704, 3_834_978),
    "Storyboarding": (33_720, 26_243_714, None),
}
"""Recipes, words in their steps, and words in their ingredients, before the four-step filter."""

AFTER_STEP_FILTER = 2_537_065
