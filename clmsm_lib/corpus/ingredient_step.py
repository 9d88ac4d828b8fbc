"""The list of ingredients as an extra first step (section 2.4). These 20 templates are our own."""

from collections.abc import Sequence

TEMPLATES = (
    "Gather the following: {}.",
    "You will need {}.",
    "Set out these ingredients: {}.",
    "Before you begin, find {}.",
    "Check that the pantry has {}.",
    "Put these on your shopping list: {}.",
    "Measure out the ingredients: {}.",
    "Have the following ready: {}.",
    "This dish is made from {}.",
    "Line up on the counter: {}.",
    "Start by fetching {}.",
    "Pick up these groceries: {}.",
    "The recipe calls for {}.",
    "Keep these within reach: {}.",
    "Bring to the kitchen {}.",
    "Make sure that you have {}.",
    "First, get together {}.",
    "Stock up on the following: {}.",
    "Lay out everything that goes in: {}.",
    "Here is what to prepare: {}.",
)


def ingredient_step(ingredients: Sequence[str], draw: int) -> str:
    """The ingredients in the template that `draw` picks, or nothing when there are none."""
    return TEMPLATES[draw % len(TEMPLATES)].format(", ".join(ingredients).rstrip(".")) if ingredients else ""
