import pytest
from hypothesis import given
from hypothesis import strategies as st

from clmsm_lib.data.plaintext import parse_procedure, read_procedure
from clmsm_lib.data.sentences import sentences

STEPS = ("Boil the water.", "Add the leaves.", "Strain into a cup.")
INGREDIENTS = ("2 cups water", "tea leaves")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Heat to 350 degrees F. Grease a pan.", ["Heat to 350 degrees F.", "Grease a pan."]),
        ("Add 1 tsp. Tabasco. Stir!", ["Add 1 tsp. Tabasco.", "Stir!"]),
        ("Wait 5 min. or so. Spin 2 min. Pour.", ["Wait 5 min. or so.", "Spin 2 min.", "Pour."]),
        ("Add 1.5 ml (see below.) Mix.", ["Add 1.5 ml (see below.)", "Mix."]),
        ("1. Mix. 2. Bake at 180. 3) Cool.", ["Mix.", "Bake at 180.", "Cool."]),
        ("rain falls. the river rises.", ["rain falls.", "the river rises."]),
        ("Use a No. 2 tip. Pipe.", ["Use a No. 2 tip.", "Pipe."]),
        (" ", []),
    ],
)
def test_sentences(text, expected):
    assert sentences(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Boil the water.\nAdd the leaves.\nStrain into a cup.\n",
        "Boil the water. Add the leaves. Strain into a cup.",
        "Boil the water. Add the\nleaves. Strain into\na cup.",
        "\ufeffBoil the water.\r\n\r\nAdd the leaves.\r\n\r\nStrain into a cup.\r\n",
        "1. Boil the\n   water.\n2) Add the leaves.\n3. Strain into a cup.",
        "- Boil the water.\n* [x] Add the **leaves**.\n• Strain into a [cup](cups.md).",
        "Step 1: Boil the water.\nStep 2 - Add the leaves.\nSTEP 3\nStrain into a cup.",
        "(1) Boil the water.\n2 - Add the leaves.\n3.Strain into a cup.",
        "1.1 Boil the water.\n1.2 Add the leaves.\n2\tStrain into a cup.",
        "a) Boil the water.\n◦ Add the leaves.\n– Strain into a cup.",
        "1) Boil the water. 2) Add the leaves. 3) Strain into a cup.",
        "|No|Do|\n|-|-|\n| 1 | Boil the water. |\n| 2 | Add the leaves. |\n| 3 | Strain into a cup. |",
        "Tools:\n- pot\n\n1. Boil the water.\n2. Add the leaves.\n\nNote:\nHot.\n\n3. Strain into a cup.",
        "## Step 1\n\nBoil the water.\n\n## Step 2\n\nAdd the leaves.\n\n## Step 3\n\nStrain into a cup.",
    ],
)
def test_steps_however_they_are_laid_out(text):
    procedure = parse_procedure(text, title="untitled")
    assert (procedure.title, procedure.ingredients, procedure.steps) == ("untitled", (), STEPS)


NUMBERED = "1. Boil the water.\n2. Add the leaves.\n3. Strain into a cup.\n"
LISTED = "- 2 cups water\n- tea leaves\n"


@pytest.mark.parametrize(
    "text",
    [
        f"# Tea\n\nA favourite.\n\n## Ingredients\n{LISTED}\n## Method\n{NUMBERED}\n## Notes\n- Keeps a day.",
        f"# Tea\n## Ingredients\n### For the pot\n{LISTED}## Brewing\n{NUMBERED}```\n4. code\n```",
        f"---\ntitle: 'Tea'\ntags: hot\n---\n**Ingredients:**\n{LISTED}\n{NUMBERED}",
        f"Tea\n===\n\n{LISTED}\n{NUMBERED}\nEnjoy it.",
        "Tea\n\nINGREDIENTS\n2 cups water\ntea leaves\n\nDirections: " + " ".join(STEPS),
        f"# Tea\n## Ingredients (serves 2)\n{LISTED}## How to make it\n- " + "\n- ".join(STEPS),
        f"# Tea\n\nA favourite.\n\n{LISTED}\n" + " ".join(STEPS),
        f"Tea\nYou’ll need:\n{LISTED}\n- " + "\n- ".join(STEPS),
        "Tea\nIngredients: 2 cups water, tea leaves\n" + "\n".join(STEPS),
        f"# Tea\n## Ingredients\n| Qty | Of |\n|--|--|\n| 2 cups | water |\n| | tea leaves |\n\n{NUMBERED}",
        "Title: Tea\nIngredients:\n2 cups water\ntea leaves\n\n" + "\n".join(STEPS),
    ],
)
def test_title_ingredients_and_steps(text):
    procedure = parse_procedure(text)
    assert (procedure.title, procedure.ingredients, procedure.steps) == ("Tea", INGREDIENTS, STEPS)


@pytest.mark.parametrize("gap", ["\n", "\n\n"])
def test_lines_without_full_stops_stay_steps(gap):
    lines = ("Roots absorb water", "Water flows to the leaf", "Light enters the leaf")
    assert parse_procedure(gap.join(lines)).steps == lines


def test_a_step_keeps_its_sentences_and_its_sublist():
    text = "1. Mix. Then rest.\n2. Add:\n   - salt\n3. Bake."
    assert parse_procedure(text).steps == ("Mix. Then rest.", "Add: salt", "Bake.")


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        ("1. Mix.\n\nThen rest.\n\nFor the top:\n\n2. Bake.", ("Mix. Then rest.", "Bake.")),
        ("## Step 1: Mix\nAdd salt.\n\nStir.\n## Step 2\nBake.", ("Mix: Add salt. Stir.", "Bake.")),
        ("Mix.\nMethod: by hand.\nBake.", ("Mix.", "Method: by hand.", "Bake.")),
        ("Mix it\n\nBake it", ("Mix it", "Bake it")),
        ("Mix. Heat the oven to\n350. Bake.", ("Mix. Heat the oven to", "350. Bake.")),
        ("1.5 g of salt is added.\nB. subtilis grows.", ("1.5 g of salt is added.", "B. subtilis grows.")),
        ("stir " * 13 + "well\nspin it", ("stir " * 13 + "well", "spin it")),
    ],
)
def test_no_part_of_the_method_is_lost(text, steps):
    assert parse_procedure(text).steps == steps


def test_a_file_is_titled_by_its_name(tmp_path):
    path = tmp_path / "green_tea.txt"
    path.write_text(NUMBERED, encoding="utf-16")
    assert (read_procedure(path).title, read_procedure(path).steps) == ("green tea", STEPS)


PIECES = ["\n", "\n\n", "# ", "- ", "1. ", "  ", "Ingredients", "Method:", "Step 2", "```", "Mix", "it.", "*"]
PIECES += ["|", "Notes", "Ingredients: ", ", ", "2) ", "•"]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=25))
def test_any_text_parses_to_steps_that_are_not_blank(pieces):
    assert all(step.strip() for step in parse_procedure("".join(pieces)).steps)
