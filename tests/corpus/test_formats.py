"""Saved pages, other programs' exports, office files, and tables with a step a row."""

import csv
import io
import json
import logging
import zipfile
from html import escape

import openpyxl
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from clmsm_lib import InputError, read_procedures
from clmsm_lib.data.procedures import entries_of

TITLE, THINGS = "Dal", ("200 g lentils", "1 onion")
STEPS = A, B, C = ("Wash the lentils.", "Brown the onion.", "Simmer both until soft.")


def read(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return [(each.title, each.ingredients, each.steps) for each in read_procedures(folder / name)]


def each(pattern, items):
    return "".join(pattern.format(item, number) for number, item in enumerate(items, start=1))


def page(data=None, body="", head=""):
    script = f'<script type="application/ld+json">{json.dumps(data)}</script>' if data else ""
    return f"<!doctype html><html><head>{head}{script}</head><body>{body}</body></html>"


def lists(things, steps):
    things, steps = each("<li>{}</li>", map(escape, things)), each("<li>{}</li>", map(escape, steps))
    return f"<h2>Ingredients</h2><ul>{things}</ul><h2>Steps</h2><ol>{steps}</ol>"


def recipe(steps=STEPS, things=THINGS, name=TITLE):
    about = {"@context": "https://schema.org", "@type": "Recipe", "name": name}
    return {**about, "recipeIngredient": things, "recipeInstructions": steps}


def how_to(text, **more):
    return {"@type": "HowToStep", "text": text, **more}


def draft(text, *entities):
    """Draft.js, as protocols.io saves it: each `_` is a blank that stands for an entity."""
    offsets = [at for at, letter in enumerate(text) if letter == "_"]
    spans = [{"key": key, "offset": at, "length": 1} for key, at in enumerate(offsets)]
    blocks = [{"text": text.replace("_", " "), "entityRanges": spans}]
    return json.dumps({"blocks": blocks, "entityMap": {k: {"data": x} for k, x in enumerate(entities)}})


def chained(steps):
    """protocols.io's steps, which name their order and are not saved in it."""
    return [{"guid": f"G{n + 1}", "previous_guid": n and f"G{n}", **x} for n, x in enumerate(steps)][::-1]


SECTION = {"@type": "HowToSection", "name": "At the stove", "itemListElement": [how_to(B), how_to(C)]}
KNOWN_SITE = '<link rel="canonical" href="https://www.allrecipes.com/recipe/1/dal/">'
MICRODATA = (
    '<p>Sign in</p><div itemscope itemtype="https://schema.org/Recipe"><b itemprop="name">Dal</b>'
    + each('<span itemprop="recipeIngredient">{}</span>', THINGS)
    + each('<p itemprop="recipeInstructions">{}</p>', STEPS)
    + "</div><p>Rate it.</p>"
)
ONE_RECIPE = {
    "known site.html": page(recipe([how_to(A, name="Washing"), SECTION]), head=KNOWN_SITE),
    "changed site.html": page(body="<h1>Dal</h1>" + lists(THINGS, STEPS), head=KNOWN_SITE),
    "microdata.html": page(body=MICRODATA),
    "empty data.html": page(recipe(""), "<h1>Dal</h1>" + lists(THINGS, STEPS)),
    "retold.html": page([{"@type": "HowTo", "name": "Dal", "step": [how_to("Cook it all.")]}, recipe()]),
    "menu.html": page({"@graph": [[{"@type": "SiteNavigationElement", "name": "Top"}], recipe()]}),
    "twice.html": page(body=("<h1>Dal</h1>" + lists(THINGS, STEPS)) * 2),
    "references.json": {
        "@graph": [
            recipe([{"@id": "#a"}, {"@id": "#rest"}]),
            {**SECTION, "@id": "#rest", "itemListElement": [{"@id": "#b"}, how_to(C)]},
            how_to(B, **{"@id": "#b"}),
            how_to(A, **{"@id": "#a"}),
        ]
    },
    "values.json": recipe(
        {"@list": [how_to({"@value": step, "@language": "en"}) for step in STEPS]},
        [{"@value": thing} for thing in THINGS],
        {"@value": TITLE},
    ),
    "empty fields.json": recipe([how_to(A), how_to(""), None, how_to(None), SECTION], [*THINGS, "", None]),
    "one item.json": recipe(things=["\n".join(THINGS)]),
    "one cell.json": recipe(things=", ".join(THINGS)),
    "groups.json": recipe(
        things={"Pot": [{"name": "lentils", "amount": 200, "unit": "g"}], "Pan": THINGS[1:]}
    ),
    "guide.json": {
        "Title": TITLE,
        "Materials": THINGS,
        "Steps": [
            {"Images": ["https://example.org/a b.png"], "Lines": [{"Text": word} for word in step.split()]}
            for step in STEPS
        ],
    },
    "tandoor.json": {
        "name": TITLE,
        "steps": [
            {"instruction": "", "ingredients": [{"food": None, "note": "For the pot", "is_header": True}]},
            {
                "instruction": A,
                "ingredients": [{"food": {"name": "lentils"}, "unit": {"name": "g"}, "amount": 200.0}],
            },
            {"instruction": B, "ingredients": [{"food": {"name": "onion"}, "unit": None, "amount": 1.0}]},
            {"name": "The end", "instruction": C, "ingredients": []},
        ],
    },
    "one step.json": {
        "name": TITLE,
        "steps": [{"instruction": f"{A}\n\n{B}\n\n{C}\n\n### Source\nA friend.", "ingredients": THINGS}],
    },
    "components.json": {
        "title": TITLE,
        "materials": [{"name": thing, "vendor": {"name": "A shop"}} for thing in THINGS],
        "steps": chained(
            {
                "components": [
                    {"type_id": 6, "source": {"title": "Day one"}},
                    {"type_id": 1, "source": {"description": f"<p>{step}</p>"}},
                ]
            }
            for step in STEPS
        ),
    },
    "dal.cook": "---\ntitle: Dal\n---\n-- a comment\n"
    + f"Wash the @lentils{{200%g}}.\n\nBrown the @onion{{1}}.\n\n{C}",
    "two columns.mmf": "MMMMM----- Recipe via Meal-Master (tm) v8.05\n\n      Title: Dal\n      Yield: 2\n\n"
    + f"{'    200 g  lentils':41}      1    onion\n\n  Wash the\n  lentils.\n"
    + f"MMMMM-----Then-----\n  {B}\n  \n  {C}\n\nMMMMM\nPosted on a Monday.\n",
}


@pytest.mark.parametrize("name", ONE_RECIPE)
def test_one_recipe_however_it_is_saved(tmp_path, name):
    content = ONE_RECIPE[name]
    text = content if isinstance(content, str) else json.dumps(content)
    assert read(tmp_path, name, text) == [(TITLE, THINGS, STEPS)]


def test_reading_a_page_does_not_configure_logging(tmp_path, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    read(tmp_path, "a.html", ONE_RECIPE["known site.html"])
    assert logging.root.handlers == []


@pytest.mark.parametrize("target", ["#absent", "#loop"])
def test_a_reference_that_leads_nowhere_is_named(tmp_path, target):
    loop = {**SECTION, "@id": "#loop", "itemListElement": [{"@id": "#loop"}] * 9}
    with pytest.raises(InputError, match=f"refers to {target}"):
        read(tmp_path, "a.json", json.dumps({"@graph": [recipe([how_to(A), {"@id": target}]), loop]}))


def test_protocols_io_keeps_quantities_apart_from_the_text(tmp_path):
    steps = [
        draft("Add _ of _.", {"amount": "5", "unit": 2}, {"name": "lysis buffer"}),
        draft("Keep it at _ for _.", {"temperature": "4", "unit": 10}, {"duration": 600}),
    ]
    record = {"units": [{"id": 2, "name": "mL"}], "steps": chained({"step": step} for step in steps)}
    ((_, _, found),) = read(tmp_path, "a.json", json.dumps({"payload": record}))
    assert found == ("Add 5 mL of lysis buffer.", "Keep it at 4 °C for 10 min.")


def test_mealmaster_spells_out_units_and_joins_long_lines(tmp_path):
    table = f"{'      1 cn tomatoes, with':41}      2 ts cumin\n{'           -their juice':41}      1 pn salt"
    ((_, found, _),) = read(tmp_path, "a.txt", f"----- Meal-Master\n Title: Dal\n\n{table}\n\n  {A}\n-----")
    assert found == ("1 can tomatoes, with their juice", "2 tsp cumin", "1 pinch salt")


def test_a_colon_in_yaml_is_a_part_of_its_step(tmp_path):
    text = "ingredients:\n  rice: 1 cup\n  salt:\n"
    text += "steps:\n- Wash it: twice.\n- Boil: 5 min\n- Add these:\n  - oil\n  - dill"
    steps = ("Wash it: twice.", "Boil: 5 min", "Add these: oil, dill")
    assert read(tmp_path, "a.yaml", text) == [("a", ("rice: 1 cup", "salt"), steps)]


@pytest.mark.parametrize(
    ("cell", "things"),
    [
        (
            "1 leek, finely sliced, 1,5 l stock (beef, or veal)",
            "1 leek, finely sliced|1,5 l stock (beef, or veal)",
        ),
        ("oil,salt,dill", "oil|salt|dill"),
        ("2 eggs, large; salt", "2 eggs, large|salt"),
        ("flour, sifted", "flour, sifted"),
    ],
)
def test_a_cell_of_ingredients_is_split_at_commas_but_keeps_its_remarks(cell, things):
    assert "|".join(entries_of({"ingredients": cell, "steps": STEPS})[0].procedure.ingredients) == things


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("Dish,Step No.,Text\nDal,2,{B}\nJam,1,{C}\nDal,1,{A}", "Dal:AB Jam:C"),
        ("procedure,step,text\nDal,1,{A}\nDal,2,{B}\nJam,3,{C}", "Dal:AB Jam:C"),
        ("recipe_id,title,step,text\n7,Dal,1,{A}\n8,Dal,1,{C}\n7,Dal,2,{B}", "Dal:AB Dal:C"),
        ("title,step,text\nDal,1,{A}\n,2,{B}\nDal,1,{C}", "Dal:AB Dal:C"),
        ("title,step,text\nDal,1,{A}\nJam,1,{C}\nDAL ,,{B}\nDal,3,", "Dal:AB Jam:C"),
        ("title,step\nDal,{A}\nJam,{C}\nDal,{B}", "Dal:AB Jam:C"),
        ("Step #,title,text\n1,Wash,{A}\n2,Brown,{B}", "Wash:AB"),
    ],
)
def test_each_row_goes_to_its_own_procedure(tmp_path, table, expected):
    letters = dict(zip(STEPS, "ABC", strict=True))
    found = read(tmp_path, "a.csv", table.format(A=A, B=B, C=C))
    assert " ".join(f"{title}:{''.join(map(letters.get, steps))}" for title, _, steps in found) == expected


def test_a_named_column_holds_the_step_of_each_row(tmp_path):
    (tmp_path / "a.csv").write_text(f"step,how\n1,{A}\n2,{B}")
    assert [found.steps for found in read_procedures(tmp_path / "a.csv", steps_field="how")] == [(A, B)]


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


def word(title, things, steps):
    styled = '<w:p><w:pPr><w:pStyle w:val="{}"/></w:pPr><w:r><w:t>{}</w:t></w:r></w:p>'.format
    body = [styled("Title", escape(title)), styled("Heading1", "Ingredients")]
    body += [styled("Normal", escape(thing)) for thing in things]
    body += [styled("Heading1", "Method"), *(styled("Normal", escape(step)) for step in steps)]
    space = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    return zipped(
        {"word/document.xml": f'<w:document xmlns:w="{space}"><w:body>{"".join(body)}</w:body></w:document>'}
    )


def rows(procedures):
    """A row for each step, sorted by the steps' numbers."""
    cells = [
        [number, title, step, "\n".join(things) if number == 1 else None]
        for title, things, steps in procedures
        for number, step in enumerate(steps, start=1)
    ]
    return [["Step", "Recipe", "Instruction", "Ingredients"], *sorted(cells, key=lambda row: row[0])]


def as_csv(procedures):
    csv.writer(text := io.StringIO()).writerows(rows(procedures))
    return text.getvalue()


def excel(procedures):
    book = openpyxl.Workbook()
    book.active.append(["A sheet with no steps"])
    sheet = book.create_sheet()
    for row in [["My recipes"], [], *rows(procedures)]:
        sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def copy_me_that(title, things, steps):
    subheader = '<ol><div class="instruction_subheader">First</div>'
    notes = '<div id="recipeNotes_header">Notes</div><div id="recipeNotes">It keeps well.</div>'
    body = lists(things, steps).replace("h2>", "div>").replace("<ol>", subheader)
    return (
        f'<div class="recipe"><div id="name">{escape(title)}</div><div>Servings: 2</div>{body}{notes}</div>'
    )


def mealmaster(title, things, steps):
    body = each("           {}\n", things) + each("\n  {}\n", steps)
    return f"---------- Recipe via Meal-Master (tm)\n\n      Title: {title}\n\n{body}\n-----\n\n"


def cooklang(title, things, steps):
    return f">> title: {title}\n\n" + "\n\n".join(steps).replace(
        "well.", each("@{}{{}} ", things) + "well.", 1
    )


def record(title, things, steps):
    return {"title": title, "ingredients": list(things), "steps": list(steps)}


def protocol(title, things, steps):
    materials = [{"name": thing} for thing in things]
    return {"title": title, "materials": materials, "steps": chained({"step": draft(x)} for x in steps)}


MANY = {
    "rows.csv": as_csv,
    "rows.xlsx": excel,
    "documents.yaml": lambda given: yaml.safe_dump_all(record(*x) for x in given),
    "records.toml": lambda given: "".join(
        "[[recipes]]\n" + each("{0[0]} = {0[1]}\n", [(k, json.dumps(v)) for k, v in record(*x).items()])
        for x in given
    ),
    "graph.html": lambda given: page({"@graph": [recipe(s, t, title) for title, t, s in given]}),
    "copymethat.html": lambda given: page(body="".join(copy_me_that(*x) for x in given)),
    "mealmaster.txt": lambda given: "".join(mealmaster(*x) for x in given),
    "protocols.json": lambda given: json.dumps({"items": [protocol(*x) for x in given]}),
}
WORDS = st.sampled_from("rice|naïve|5 ml|it's|1/2 lime|salt & oil|pH 7.4|x y".split("|"))
SENTENCES = st.builds("{} {} well.".format, st.sampled_from(["Add the", "Whizz", "Dice"]), WORDS)
PROCEDURES = st.tuples(
    WORDS.map("Pilaf {}".format),
    st.lists(WORDS, min_size=1, max_size=4, unique=True).map(tuple),
    st.lists(SENTENCES, min_size=2, max_size=11).map(tuple),
)


@pytest.mark.parametrize("name", MANY)
@settings(max_examples=15)
@given(st.lists(PROCEDURES, min_size=1, max_size=3, unique_by=lambda procedure: procedure[0]))
def test_random_procedures_read_back(tmp_path_factory, name, procedures):
    assert read(tmp_path_factory.getbasetemp(), name, MANY[name](procedures)) == procedures


@settings(max_examples=15)
@given(PROCEDURES)
def test_a_random_procedure_reads_back_from_word_and_cooklang(tmp_path_factory, procedure):
    folder, (title, things, steps) = tmp_path_factory.getbasetemp(), procedure
    assert read(folder, "a.docx", word(*procedure)) == [procedure]
    first = steps[0].replace("well.", f"{' '.join(things)} well.")
    assert read(folder, "a.cook", cooklang(*procedure)) == [(title, things, (first, *steps[1:]))]


@pytest.mark.parametrize(("name", "limit"), [("a.docx", "10,000,000"), ("a.xlsx", "50,000,000")])
def test_an_office_file_that_unpacks_past_the_limit_is_refused(tmp_path, name, limit):
    with pytest.raises(InputError, match=f"{name} unpacks to over {limit}"):
        read(tmp_path, name, zipped({"a.xml": b" " * 50_000_001}))
