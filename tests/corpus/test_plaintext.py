"""Procedures as people type them: plain text, Markdown and HTML."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clmsm_lib import InputError, read_procedures
from clmsm_lib.data.plaintext import sentences
from clmsm_lib.data.procedures import entry_of
from clmsm_lib.data.reading.layout import parse_procedure

STEPS = ("Rinse the rice.", "Add the stock.", "Simmer until dry.")
INGREDIENTS = ("2 cups stock", "brown rice")
A, B, C = STEPS
LINES, PROSE = "\n".join(STEPS), " ".join(STEPS)
NUMBERED, BULLETS = f"1. {A}\n2. {B}\n3. {C}\n", f"- {A}\n- {B}\n- {C}\n"
LISTED = "- 2 cups stock\n- brown rice\n"


def read(text):
    found = entry_of(text).procedure
    return found.title, found.ingredients, found.steps


@pytest.mark.parametrize(
    "parts",
    [
        "Heat to 350 degrees F.|Grease a pan.",
        "Add 1 tsp. Tabasco.|Stir!",
        "Add 1 T. Dijon and 2 Tbsp. oil.|Melt 1 Tbs. Crisco.",
        "Fold in 8 oz. Cool Whip.|Pour in 4 fl. oz.|Stir it.",
        "Wait 5 min. or so.|Spin 2 min.|Pour.",
        "Spin 5 min. (or more) at ca. 900 g.|Use kit Cat. 12.",
        "Add 1.5 ml (see below.)|Mix.",
        "rain falls.|the river rises.",
        "Beat 1 lge. egg.|Fold it in.",
        "Dice 1 med. Spanish onion and 2 lg. Roma tomatoes.|Roast at 400 deg. F. until soft.",
        "Use a No. 2 tip.|Grow E. coli in it.",
    ],
)
def test_sentences(parts):
    assert sentences(parts.replace("|", " ")) == parts.split("|")


def test_numbers_between_sentences_are_left_out():
    assert sentences("1. Mix 5 min. 2. Bake at 180. 3) Cool.") == ["Mix 5 min.", "Bake at 180.", "Cool."]


@pytest.mark.parametrize(
    "text",
    [
        LINES,
        PROSE,
        "Rinse the rice. Add the\nstock. Simmer until\ndry.",
        f"\ufeff{A}\r\n\r\n{B}\r\n\r\n{C}\r\n",
        f"    {A}\n    {B}\n    {C}",
        f"{LINES}\n---\n",
        f"```text\n{NUMBERED}```\n",
        f"> {A}\n> {B}\n> {C}",
        f"1. Rinse the\n   rice.\n2) {B}\n3. Simmer until\ndry.",
        f"1. {A}\n1. {B}\n1. {C}",
        f"- {A}\n* [x] Add the **stock**.\n• Simmer until [dry](dry.md).",
        f"Step 1: {A}\nStep 2 - {B}\nSTEP 3\n{C}",
        f"**Step 1**\n\n{A}\n\n**Step 2:** {B}\n\n**Step 3.** {C}",
        f"(1) {A}\n2 - {B}\n3.{C}",
        f"1.1 {A}\n1.2 {B}\n2\t{C}",
        f"a) {A}\n◦ {B}\n– {C}",
        f"1) {A} 2) {B} 3) {C}",
        f"1.{A}2.{B} 3.{C}",
        f"1\ufe0f\u20e3 {A}\n2\ufe0f\u20e3 {B}\n3\ufe0f\u20e3 {C}",
        f"✅ {A}\n✅ {B}\n👉 {C}",
        f"{A}\n\nCOOKING\n{B}\n{C}",
        f"|No|Do|\n|-|-|\n| 1 | {A} |\n| 2 | {B} |\n| 3 | {C} |",
        f"Tools:\n- pot\n\n1. {A}\n2. {B}\n\nNote:\nHot.\n\n3. {C}",
        f"- {A}\n\nTip:\nUse a sieve.\n\n- {B}\n- {C}",
        f"- {A}\n\n### Note\nUse a sieve.\n\n- {B}\n- {C}",
        f"1. {A}\n\n> **Note:** Use a sieve.\n\n2. {B}\n\n## Tips\n- Use less.\n\n3. {C}",
        f"- {A}\n\nNotes:\nIt foams.\n\n- {B}\n- {C}",
        f"- **Washing**\n  - {A}\n- **Cooking**\n  - {B}\n  - {C}",
        f"{A}\n\n**Warning:** It is hot.\n\n{B}\n\n{C}",
        f"{A}\nNote:\nUse a sieve.\n{B}\n{C}",
        f"1. {A}\n\n   ![A sieve](sieve.png)\n\n2. {B}\n<!-- 9. Wait. -->\n3. {C}",
        f"## Step 1\n\n{A}\n\n## Step 2\n\n{B}\n\n## Step 3\n\n{C}",
        f"1. Washing\n   1. {A}\n2. Cooking\n   1. {B}\n   2. {C}",
        f"For the rice:\n{A}\n\nTo finish:\n{B}\n{C}",
        f"<ol>\n  <li><p>{A}</p></li>\n\n  <li>Add the <b>stock</b>.\n  <li>{C}\n</ol>",
        f"<p>{A}<br>{B}</p><p>Simmer&nbsp;until dry&#46;</p>",
    ],
)
def test_steps_however_they_are_laid_out(text):
    assert read(text) == ("", (), STEPS)


@pytest.mark.parametrize(
    "text",
    [
        f"Pilaf of the day\n{LINES}",
        f"Pilaf of the day\n\n{PROSE}",
        f"Pilaf of the day:\n{NUMBERED}",
        f"**Pilaf of the day**\n{LINES}",
        f"Title: Pilaf of the day\n{LINES}",
        f"+++\ntitle = 'Pilaf of the day'\ndraft = false\n[extra]\nx = 1\n+++\n{LINES}",
        f"---\n# a comment\ntitle: >\n  Pilaf of\n  the day\ntags: [a, b]\n---\n\n{NUMBERED}",
        f"---\ntitle: Pilaf of the day\nmethod: stovetop\n---\n# Pilaf\n{NUMBERED}",
        f"---\ntitle: Pilaf of the day\ndirections:\n{BULLETS}---\nA favourite.",
        f"---\ntitle: Pilaf of the day\nlayout: a: b\n---\n{LINES}",
        f"---\ntitle: Pilaf of the day\nlayout: post\n...\n{LINES}",
        f"# Pilaf of the day\n## Steps\n{NUMBERED}## Substitutes\n1. Use barley.\n## Other ways\n1. Bake it.",
        f"# Pilaf of the day\n## Washing\n{A}\n## Procedure\n1. {B}\n2. {C}\n## Make ahead\n- Chill it.",
        f"[Home](index.md)\n\n# Pilaf of the day\n\nServes 4\n\n{LINES}",
        f"# Pilaf of the day\n## Washing\n1. {A}\n## Procedure\n1. {B}\n## At the end\n1. {C}",
        f"# Pilaf of the day\n## Washing\n- {A}\n## Procedure\n- {B}\n## Cooking\n- {C}",
        f"# Pilaf of the day\nA favourite.\n## Washing\n{A}\n## Cooking\n{B}\n\n{C}",
        f"# Pilaf of the day\n## 1. Washing\n1. {A}\n## 2. Cooking\n1. {B}\n2. {C}",
        f"# Pilaf of the day\n## Method\n1. {A}\n2. {B}\n## To finish\n{C}",
        f"# Pilaf of the day\n## Method\n### Day one\n{A}\n### Day two\n- {B}\n- {C}",
        f"# Pilaf of the day\n## Method\n{NUMBERED}## Twists\n- Use barley.\n## Storage\n1. Chill it.",
        f"# Pilaf of the day\n## Why\n- It is quick.\n## Method\n{BULLETS}## Top tips\n- Use less.",
    ],
)
def test_title_and_steps(text):
    assert read(text) == ("Pilaf of the day", (), STEPS)


PAGE = f"""<!DOCTYPE html><html><head><title>A site</title><style>p {{ color: red }}</style></head><body>
<nav><ul><li><a href="/">Home</a><li>Log in</ul></nav><script>if (a < b) go("<li>Stop.")</script>
<h1>Pilaf</h1><p>A favourite.<h2>Ingredients</h2><ul><li>2 cups <a href="/s">stock</a><li>brown rice</ul>
<h2>Method</h2><ol><li>{A}</li><li><div>{B}</div></li><li>Simmer
 until dry.</li></ol><footer><p>Follow us.</p></footer></body></html>"""


@pytest.mark.parametrize(
    "text",
    [
        f"# Pilaf\n\nA favourite.\n\n## Ingredients\n{LISTED}\n## Method\n{NUMBERED}\n## Notes\n- It keeps.",
        f"# Pilaf\n## Ingredients\n### For the pot\n{LISTED}## Cooking\n{NUMBERED}```\n4. code\n```",
        f"---\ntitle: 'Pilaf'\ntags: hot\n---\n**Ingredients:**\n{LISTED}\n{NUMBERED}",
        f"---\ntitle: Pilaf\ningredients:\n{LISTED}---\n{LINES}",
        f"Pilaf\n===\n\n{LISTED}\n{NUMBERED}\nEnjoy it.",
        f"Pilaf\n\nINGREDIENTS\n2 cups stock\nbrown rice\n\nDirections: {PROSE}",
        f"Pilaf\nINGREDIENTS\n{LISTED}METHOD\n{NUMBERED}",
        f"Pilaf\n\n2 cups stock\nbrown rice\n\n{LINES}",
        f"# Pilaf\n## Ingredients (serves 2)\n{LISTED}## How to make it\n{BULLETS}",
        f"# Pilaf\n\nA favourite.\n\n{LISTED}\n{PROSE}",
        f"# Pilaf\n\n{LISTED}\n## Steps\n{BULLETS}",
        f"Pilaf\nYou’ll need:\n{LISTED}\n{BULLETS}",
        f"Pilaf\nIngredients: 2 cups stock, brown rice\n{LINES}",
        f"# Pilaf\n## Ingredients\n| Qty | Of |\n|--|--|\n| 2 cups | stock |\n| | brown rice |\n\n{NUMBERED}",
        f"Title: Pilaf\nIngredients:\n2 cups stock\nbrown rice\n\n{LINES}",
        f"# Pilaf\n## 🥕 Ingredients 🥕\n{LISTED}## 👩‍🍳 Steps:\n{BULLETS}## 💡 Tips\n- Use less.",
        f"# Pilaf\n## 1. Materials and reagents\n{LISTED}## 2. Equipment\n- pot\n## 3. Protocol\n{NUMBERED}",
        f"# Pilaf\nPrep time: 5 min\n**Cooking:** 1 hour\nYield: 2 bowls\n\nIngredients:\n{LISTED}\n{LINES}",
        f"# Pilaf\n- Preparation: 5 min\n## Ingredients\n1. 2 cups stock\n2. brown rice\n\n{NUMBERED}",
        f"# Pilaf\n## Ingredients\nWet:\n- 2 cups stock\n\n*For the pot:*\n- brown rice\n## Method\n{LINES}",
        f"# Pilaf\n## Base\n- 2 cups stock\n\n1. {A}\n## Pot\n- brown rice\n\n1. {B}\n2. {C}",
        f"# Pilaf\n# Ingredients\n{LISTED}# Cooking instructions\n{LINES}",
        f"Pilaf\n\nPreparation: ten minutes\nResting: 5 min\n\nIngredients:\n{LISTED}\n{LINES}",
        f"# Pilaf\n## Ingredients\n*Wet*\n- 2 cups\n  stock\n- Dry:\n  - brown rice\n## Method\n{LINES}",
        f"Pilaf\nPreparation time 5 minutes\nPortions: 2\nIngredients:\n{LISTED}\n{LINES}",
        f"# Pilaf\n## Ingredients\nWet\n- 2 cups stock\n\nDry\n- brown rice\n## Method\n{LINES}",
        f"# Pilaf\n## Ingredients\nGather these first:\n{LISTED}\nAny rice will do.\n## Method\n{LINES}",
        f"# Pilaf\n## Ingredients\n1. 2 cups stock\n   - It may be cold.\n1. brown rice\n## Method\n{LINES}",
        f"Pilaf\nIngredients\n2 cups stock\n\nbrown rice\n\n{PROSE}",
        f"# Pilaf\n{LISTED}## Equipment\n- pot\n\n{NUMBERED}",
        f"# Pilaf\n## Ingredients\n- Wet\n  - 2 cups stock\n- Dry\n  - brown rice\n## Method\n{LINES}",
        f"# Pilaf\n## Ingredients\n- 2 cups stock\n  - cold\n- brown rice\n## Method\n{LINES}",
        PAGE,
    ],
)
def test_title_ingredients_and_steps(text):
    assert read(text) == ("Pilaf", INGREDIENTS, STEPS)


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        ("Roots absorb water\nWater flows up\nLight enters", None),
        ("Rain falls.\nWater Freezes.\nIce melts.", None),
        ("Add DNA.\nSpin the tube.\nNote: it foams.\nPour it off.", None),
        ("Whizz the nuts\nAdd the milk.\nStir.", None),
        ("Mix.\nMethod: by hand.\nBake.", None),
        ("Mix 2*5 ml with 3*4 ml.\nKeep x<y and pH>7.\nAdd <enzyme> to salt&pepper&notes.", None),
        ("1.5 g of salt is added.\nB. subtilis grows.", None),
        ("Set up the reaction:\nSpin at 4 C\nPour it off.", None),
        ("Roots absorb water from the soil around the plant\nWater flows up", None),
        (
            "Rain falls.\nIt collects:\n- in pools\n- in lakes\nIt dries.",
            "Rain falls.|It collects: in pools, in lakes|It dries.",
        ),
        ("Mix it\n\nBake it", "Mix it|Bake it"),
        ("- Roots absorb water\n- Water flows up", "Roots absorb water|Water flows up"),
        ("- whizz nuts\n- add milk", "whizz nuts|add milk"),
        (
            "1. Mix. Then rest.\n2. Add:\n   - salt\n   - oil\n3. Bake.",
            "Mix. Then rest.|Add: salt, oil|Bake.",
        ),
        (
            "Heat it.\n\nAdd these:\n\n- Salt\n- Olive oil\n- Dill\n\nStir.",
            "Heat it.|Add these: Salt, Olive oil, Dill|Stir.",
        ),
        (
            "Heat it.\n\nAdd the rest\n\n- oil\n- dill\n- salt\n- rye",
            "Heat it.|Add the rest: oil, dill, salt, rye",
        ),
        ("Heat it.\n\nAdd:\n\n1. salt\n2. oil\n\nStir.", "Heat it.|Add: salt, oil|Stir."),
        (
            "Heat it.\n\nMeanwhile, do the leek:\n\n- Wash it.\n- Trim it.\n- Chop it.\n\nStir.",
            "Heat it.|Meanwhile, do the leek: Wash it. Trim it. Chop it.|Stir.",
        ),
        ("Add these:\n- salt\n- oil\n\nStir.", "Add these: salt, oil|Stir."),
        ("1. Mix.\n\nThen rest.\n\nWait.\n\nFor the top:\n\n2. Bake.", "Mix. Then rest. Wait.|Bake."),
        ("1. Mix.\n2. Bake.\n   Let it cool.\n   Slice it.", "Mix.|Bake. Let it cool. Slice it."),
        ("1. Mix the flour with\n   Dijon.\n2. Bake it\n   well.", "Mix the flour with Dijon.|Bake it well."),
        ("## Step 1: Mix\nAdd salt.\n\nStir.\n## Step 2\nBake.", "Mix: Add salt. Stir.|Bake."),
        ("Mix. Heat the oven to\n350. Bake.", "Mix.|Heat the oven to 350.|Bake."),
        (
            "Mix it. Knead it for\nan hour.\n\nBake it. Let it\ncool.",
            "Mix it. Knead it for an hour.|Bake it. Let it cool.",
        ),
    ],
)
def test_no_part_of_the_method_is_lost(text, steps):
    assert read(text) == ("", (), tuple(steps.split("|") if steps else text.split("\n")))


@pytest.mark.parametrize(
    ("text", "lost"),
    [
        (f"Soak the rice overnight.\n\n{NUMBERED}", "Soak the rice overnight."),
        (f"{NUMBERED}\nFluff with a fork.", "Fluff with a fork."),
        (f"1. {A}\n\nNote:\nNever stir.\n\n2. {B}", "Never stir."),
        (f"1. {A}\n```\nmake rice\n```\n2. {B}", "make rice"),
        (f"# Pilaf\n## Method\n{NUMBERED}## Afterwards\n- Scrub the pot.", "Scrub the pot."),
        (f"Rice Preparation.\n{LINES}", "Rice Preparation."),
        (f"# Pilaf\nA favourite.\n\nServes 2\n## Method\n{NUMBERED}## Notes\nUse less.", None),
    ],
)
def test_text_that_could_be_a_step_is_left_out_with_a_warning(text, lost, capsys):
    assert lost not in read(text)[2]
    warning = capsys.readouterr().err
    assert repr(lost) in warning if lost else not warning


@pytest.mark.parametrize("title", ["Cooking a pilaf", "Our best pilaf yet!"])
def test_a_title_may_look_like_a_sentence(title):
    assert read(f"{title}\n{LINES}") == (title, (), STEPS)


@pytest.mark.parametrize("verb", ["Add", "Dice", "Whizz"])
@pytest.mark.parametrize(
    "layout",
    [
        "Pilaf\n\nIngredients\n2 cups stock\nbrown rice\n\n{0}\n{1}",
        "Pilaf\n\nIngredients\n2 cups stock\nbrown rice\n\n{0}\n\n{1}",
        "Pilaf\n\n2 cups stock\nbrown rice\n\n{0}\n{1}",
        "Pilaf\nIngredients\n2 cups stock\nbrown rice\n{0}\n{1}",
        f"# Pilaf\n## Ingredients\n{LISTED}\n- {{0}}\n- {{1}}",
        f"# Pilaf\n**Ingredients**\n{LISTED}\n**Cooking**\n1. {{0}}\n2. {{1}}",
        f"# Pilaf\n## Ingredients\n{LISTED}\n{{0}}\n{{1}}",
        f"# Pilaf\n## Ingredients\n{LISTED}1. {{0}}\n2. {{1}}",
        f"# Pilaf\n## Ingredients\n{LISTED}## Cooking\n- {{0}}\n- {{1}}",
        f"Pilaf\nIngredients:\n{LISTED}Method:\n{{0}}\n{{1}}",
    ],
)
def test_the_layout_decides_what_is_a_step_whatever_its_verb(layout, verb):
    steps = (f"{verb} rice", f"{verb} stock")
    assert read(layout.format(*steps)) == ("Pilaf", INGREDIENTS, steps)


def test_an_ingredient_may_start_like_a_command():
    things = ("2 tubes", "Wash buffer: 5 ml", "Pipette tips", "Spin column")
    for bullet in ("", "- "):
        listed = "".join(f"{bullet}{thing}\n" for thing in things)
        assert read(f"# Pilaf\n## Materials\n{listed}## Method\n{NUMBERED}") == ("Pilaf", things, STEPS)


def test_steps_that_nothing_parts_from_the_ingredients_are_refused_with_the_cause():
    with pytest.raises(InputError, match="'Whizz well', is among the ingredients"):
        read("Relish\nIngredients\n2 onions\nvinegar\nBlitz everything\nWhizz well")


@pytest.mark.parametrize(
    "other",
    [
        "## Who wrote it\nAnn Lee (2020)",
        "## Printing this protocol\nSee the handbook.",
        "## Kinds\n* Grains\n  * Rice",
        "## Description\nIt is quick.\n### Labware\n* 2 pots",
        "# Theory\nThe rice takes up the stock.",
    ],
)
def test_other_sections_give_neither_steps_nor_ingredients(other):
    assert read(f"# Pilaf\n{other}\n# Washing\n1. {A}\n# Cooking\n1. {B}\n2. {C}") == ("Pilaf", (), STEPS)


def test_a_second_list_of_ingredients_gets_a_warning():
    part = f"Ingredients:\n{LISTED}Method:\n{NUMBERED}"
    _, left_out = parse_procedure(f"Pilaf\n{part}\n{part}")
    assert [line.could_be_step for line in left_out if "another procedure" in line.reason] == [True]


def test_broken_front_matter_is_refused_and_not_taken_for_steps():
    with pytest.raises(InputError, match="front matter"):
        read(f"+++\ntitle = Pilaf\n+++\n{LINES}")


def test_two_procedures_in_one_text_are_refused():
    with pytest.raises(InputError, match="'Toast' begins a second procedure"):
        read(f"# Pilaf\n{NUMBERED}\n# Toast\n1. Slice.\n2. Grill.")
    with pytest.raises(InputError, match="'Toast' begins a second procedure"):
        read(f"# Pilaf\n## Method\n{NUMBERED}\n# Toast\n## Method\n1. Slice.\n2. Grill.")


def test_a_file_is_titled_by_its_name(tmp_path):
    (tmp_path / "brown_rice.txt").write_text(NUMBERED, encoding="utf-16")
    (found,) = read_procedures(tmp_path / "brown_rice.txt")
    assert (found.title, found.steps) == ("brown rice", STEPS)


def test_laboratory_protocols_have_a_title_and_a_step_a_line(public):
    paths = sorted(public("xwlp").glob("*/*.txt"))
    lines = [path.read_text(encoding="utf-8").strip().count("\n") for path in paths]
    right = sum(
        len(read_procedures(path)[0].steps) == count for path, count in zip(paths, lines, strict=True)
    )
    assert right >= 0.97 * len(paths) > 0


MARKS = ["\n", "\n\n", "# ", "- ", "1. ", "  ", "Ingredients", "Method:", "Step 2", "```", "*", "|", "Notes"]
MARKS += ["Ingredients: ", "Note:", ", ", "2) ", "•", "<li>", "<h2>", "> ", ":", ".", "---"]


@given(st.lists(st.sampled_from(MARKS) | st.sampled_from([" Mix the ", " rice "]), max_size=25))
def test_any_word_is_kept_or_listed_as_left_out(pieces):
    text = "".join(
        f"{piece}w{at}x " if piece[1:2].isalpha() and piece[0] == " " else piece
        for at, piece in enumerate(pieces)
    )
    found, left_out = parse_procedure(text)
    seen = " ".join((found.title, *found.ingredients, *found.steps, *(line.text for line in left_out)))
    words = {f"w{at}x" for at in range(25) if f"w{at}x" in text}
    assert all(found.steps) and ("```" in text or all(word in seen for word in words))
