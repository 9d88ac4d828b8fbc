import csv
import gzip
import io
import json
import re
import tarfile
from html import escape

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from clmsm_lib.data.procedures import REPEATS_RECIPE1M, entry_of, read_corpus, read_procedures
from clmsm_lib.data.reading import formats
from clmsm_lib.data.reading.finding import as_record
from clmsm_lib.data.records import NO_STEPS, UNREADABLE, Skipped, entry_from
from clmsm_lib.errors import InputError

RECORDS = [
    {
        "title": "Crêpes",
        "ingredients": ["flour, sifted", "milk"],
        "steps": ["Whisk; don't stop.", 'Fry "thin".'],
    },
    {"title": "Toast", "ingredients": [], "steps": ["Slice.", "Grill.", "Butter."]},
]
EXPECTED = [(record["title"], tuple(record["ingredients"]), tuple(record["steps"])) for record in RECORDS]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)


def contents(path, **options):
    return [
        record.reason if isinstance(record, Skipped) else (record.title, record.ingredients, record.steps)
        for record in read_corpus(path, **options)
    ]


def procedure_of(value, where):
    found = entry_from(as_record(value)[0], where)
    return found if isinstance(found, Skipped) else found.procedure


def table(header, spell, delimiter=","):
    text = io.StringIO()
    rows = ([spell(record["steps"]), record["title"], spell(record["ingredients"])] for record in RECORDS)
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows([header, *rows])
    return text.getvalue()


def texts(items):
    return [{"text": item} for item in items]


FILES = {
    "array.json": json.dumps(RECORDS, indent=2, ensure_ascii=False),
    "wrapped.json": json.dumps({"version": 1, "recipes": RECORDS}),
    "by id.json": json.dumps(dict(enumerate(RECORDS))),
    "lines.json": LINES,
    "array.jsonl": json.dumps(RECORDS, indent=1),
    "commas.jsonl": LINES.replace("\n", ",\n"),
    "lines.JSONL": "\n" + LINES + "\n",
    "layer1.json": json.dumps(
        [{"title": t, "ingredients": texts(i), "instructions": texts(s)} for t, i, s in EXPECTED]
    ),
    "full_dataset.csv": table(["directions", "title", "ingredients"], json.dumps),
    "RAW_recipes.csv": table(["steps", "name", "ingredients"], repr),
    "sheet.csv": "My recipes\n\n" + table([" Method", "TITLE", "Ingredients"], "\n".join, ";"),
    "piped.tsv": table(["steps", "title", "ingredients"], "|".join, "\t"),
}
SAVED = {
    "utf-8": str.encode,
    "bom and crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "windows-1252": lambda text: text.encode("cp1252"),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", FILES)
def test_every_layout_gives_the_same_procedures(tmp_path, name, saved):
    path = tmp_path / (name + ".gz" * (saved == "gzip"))
    path.write_bytes(SAVED[saved](FILES[name]))
    assert contents(path) == EXPECTED


STEPS = ["Whisk the eggs.", "Fry them & fold.", "Serve."]
OBJECTS = [{"@type": "HowToStep", "name": step[:4], "text": step} for step in STEPS]
RECIPE = {
    "@type": ["Recipe"],
    "name": "Omelette",
    "recipeIngredient": ["eggs"],
    "recipeInstructions": OBJECTS,
}
SITE = [{"@type": "WebPage", "name": "A site", "text": "Welcome."}, {"@type": "Person", "name": "Ann"}]
MARKDOWN = "# Omelette\n## Ingredients\n- eggs\n## Method\n" + "".join(f"1. {step}\n" for step in STEPS)


def omelette(steps):
    return json.dumps({"title": "Omelette", "ingredients": ["eggs"], "steps": steps})


def page(*scripts):
    data = "".join(f'<script type="application/ld+json">{script}</script>' for script in scripts)
    return f"<!doctype html><html><head>{data}</head><body><h1>A site</h1><p>Buy our book.</body></html>"


EXPORTS = {
    "graph.json": json.dumps({"@context": "https://schema.org", "@graph": [*SITE, RECIPE]}),
    "nodes.jsonld": json.dumps([*SITE, RECIPE]),
    "main.json": json.dumps({**SITE[0], "mainEntity": RECIPE}),
    "howto.json": json.dumps(
        {"@type": "HowTo", "name": "Omelette", "supply": [{"name": "eggs"}], "step": OBJECTS}
    ),
    "page.html": page("{broken", json.dumps(SITE), json.dumps({"@graph": [RECIPE]})),
    "reply.json": json.dumps({"status": 200, "content": {"recipe": RECIPE}}),
    "sections.json": omelette(
        [
            {"@type": "HowToSection", "name": "First", "itemListElement": OBJECTS[0]},
            {"@type": "HowToTip", "text": "Use a small pan."},
            {"name": "Then", "steps": [{"itemListElement": OBJECTS[1:2]}, {"item": OBJECTS[2]}]},
        ]
    ),
    "named parts.json": omelette({"Mixing": STEPS[:1], "Cooking": STEPS[1:]}),
    "by number.json": omelette(dict(enumerate(STEPS))),
    "objects.json": omelette(
        [{"step": str(n), "title": "Next", "description": s} for n, s in enumerate(STEPS)]
    ),
    "own ingredients.json": omelette([{"step": s, "ingredients": [{"name": "eggs"}]} for s in STEPS]),
    "verbs.json": omelette([{"action": s.split()[0].lower(), "description": s} for s in STEPS]),
    "any key.json": omelette([{"id": "a1", "wording": s} for s in STEPS]),
    "shuffled.json": omelette([{"position": n + 9, "text": STEPS[n]} for n in (2, 0, 1)]),
    "restarted.json": omelette([{"position": n, "text": s} for n, s in zip((1, 2, 1), STEPS, strict=True)]),
    "two lists.json": omelette("<h3>A</h3><ol><li>{}<li>{}</ol><h3>B</h3><ul><li>{}</ul>".format(*STEPS)),
    "headed list.json": omelette(["<h3>Eggs</h3><ol><li>{}<li>{}<li>{}</ol>".format(*STEPS)]),
    "escaped list.json": omelette(escape("<ol><li>{}<li>{}<li>{}</ol>".format(*STEPS))),
    "barred item.json": omelette(["|".join(STEPS)]),
    "later numbers.json": omelette([f"1. {STEPS[0]}", f"2. {STEPS[1]} 3. {STEPS[2]}"]),
    "entities.json": omelette(
        ["<p>Whisk the <b>eggs</b>.</p>", "Fry&nbsp;them &amp; fold.", "3. Serve&#46;"]
    ),
    "twice.json": omelette([escape(f"<p>{escape(step)}</p>") for step in STEPS]),
    "paragraphs.json": omelette("".join(f"<p>{step}</p>" for step in STEPS)),
    "one list.json": omelette(["<ul>" + "".join(f"<li>{step}</li>" for step in STEPS) + "</ul>"]),
    "one item.json": omelette([" ".join(STEPS)]),
    "numbers.json": omelette([f"1) {STEPS[0]} 2) {STEPS[1]}", STEPS[2]]),
    "body.jsonl": json.dumps({"body": MARKDOWN}),
    "comments.json": json.dumps({"body": MARKDOWN, "comments": texts(["I made it twice."])}),
    "content.json": json.dumps({"content": MARKDOWN.replace("# Omelette", "---\ntitle: Omelette\n---")}),
    "loose.json": f"```json\n// saved from http://a.example\n{omelette(STEPS)[:-2]},],}}\n```",
    "loose.jsonl": f"// saved today\n{omelette(STEPS)[:-1]},}}\n",
    "r.csv": 'Name,Recipe Ingredient Parts,Recipe_Instructions\nOmelette, "c(""eggs"", NA)",'
    + '"c({})"'.format(", \n".join(f'""{step}""' for step in STEPS)),
    "rows.csv": "Title;Ingredients;Step;Instruction\nOmelette;eggs;1;{}\n;;2;{}\n;;3;{}\n".format(*STEPS),
    "omelette.yaml": "name: Omelette\ningredients: [eggs]\nsteps:\n"
    + "".join(f"  - {step}\n" for step in STEPS),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_what_recipe_tools_export(tmp_path, name):
    (tmp_path / name).write_text(EXPORTS[name], encoding="utf-8")
    assert contents(tmp_path / name) == [("Omelette", ("eggs",), tuple(STEPS))]


def test_text_beside_a_title_or_beside_a_step_is_not_lost(capsys):
    assert entry_of({"title": "Eggs", "body": "Whizz eggs\nServe."}).procedure.steps == (
        "Whizz eggs",
        "Serve.",
    )
    steps = [{"step": 1, "how": "Crack the eggs."}, {"text": "Fry.", "aside": "Use a small pan."}]
    assert entry_of({"steps": steps}).procedure.steps == ("Crack the eggs.", "Fry.")
    assert "'Use a small pan.' (in the field 'aside')" in capsys.readouterr().err


def test_a_setting_names_any_other_field_and_a_record_its_group(tmp_path):
    (tmp_path / "a.csv").write_text(f'How To,Group\n"{MARKDOWN}",Eggs\n')
    with pytest.raises(InputError, match="steps_field"):
        read_procedures(tmp_path / "a.csv")
    (found,) = read_procedures(tmp_path / "a.csv", steps_field="how_to")
    assert (found.title, found.steps, found.topic) == ("Omelette", tuple(STEPS), "Eggs")


WORDS = st.lists(
    st.sampled_from("rice|naïve|5 ml|it's|1/2|salt & oil|pH 7.4|(hot)|50%|x,y".split("|")),
    min_size=1,
    max_size=4,
)
SENTENCES = st.builds(
    "{} the {} well.".format, st.sampled_from(["Add", "Whizz", "Spin"]), WORDS.map(" ".join)
)


def sheet(record, spell):
    text = io.StringIO()
    csv.writer(text).writerows(
        [record, [record["title"], spell(record["ingredients"]), spell(record["steps"])]]
    )
    return text.getvalue()


def listed(items, pattern):
    return "".join(pattern.format(item, number) for number, item in enumerate(items, start=1))


WRITERS = {
    "json": json.dumps,
    "jsonl": lambda r: json.dumps({"body": WRITERS["md"](r)}),
    "csv": lambda r: sheet(r, json.dumps),
    "python.csv": lambda r: sheet(r, repr),
    "r.csv": lambda r: sheet(r, lambda items: f"c({json.dumps(items)[1:-1]})"),
    "bars.csv": lambda r: sheet(r, "|".join),
    "lines.csv": lambda r: sheet(r, "\n".join),
    "yaml": yaml.safe_dump,
    "md": lambda r: (
        f"# {r['title']}\n## Ingredients\n"
        + listed(r["ingredients"], "- {}\n")
        + "## Method\n"
        + listed(r["steps"], "{1}. {0}\n")
    ),
    "front.md": lambda r: (
        f"+++\ntitle = {json.dumps(r['title'])}\ningredients = {json.dumps(r['ingredients'])}\n+++\n"
        + listed(r["steps"], "\n{}\n")
    ),
    "txt": lambda r: (
        f"{r['title']}\nIngredients:\n"
        + listed(r["ingredients"], "{}\n")
        + "Steps:\n"
        + listed(r["steps"], "{}\n")
    ),
    "html": lambda r: (
        f"<html><h1>{escape(r['title'])}</h1><h2>Materials</h2><ul>"
        + listed(map(escape, r["ingredients"]), "<li>{}")
        + "</ul><ol>"
        + listed(map(escape, r["steps"]), "<li>{}")
    ),
    "schema.html": lambda r: page(json.dumps({"@graph": [{**r, "steps": texts(map(escape, r["steps"]))}]})),
}


@pytest.mark.parametrize("suffix", WRITERS)
@settings(max_examples=25)
@given(WORDS, WORDS, st.lists(SENTENCES, min_size=2, max_size=12))
def test_a_random_procedure_reads_back(tmp_path_factory, suffix, title, ingredients, steps):
    record = {"title": " ".join(["Pilaf", *title]), "ingredients": ingredients, "steps": steps}
    path = tmp_path_factory.getbasetemp() / f"random.{suffix}"
    path.write_text(WRITERS[suffix](record), encoding="utf-8")
    for found in (*read_procedures(path), entry_of(path).procedure):
        assert (found.title, list(found.ingredients), list(found.steps)) == tuple(record.values())


def test_other_data_beside_a_corpus_is_passed_over_with_a_warning(tmp_path, capsys):
    (tmp_path / "layer1.json").write_text(FILES["layer1.json"])
    (tmp_path / "layer2.json").write_text(json.dumps([{"id": n, "images": []} for n in range(500)]))
    (tmp_path / "parsed.json").write_text(json.dumps([{"id": 1, "ingredients": texts(["flour", "milk"])}]))
    (tmp_path / "users.csv").write_text("user,rating\n1,5\n")
    assert contents(tmp_path) == EXPECTED
    assert re.search(r"(?s)layer2\.json.*parsed\.json.*users\.csv", capsys.readouterr().err)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.md", "- Stir.\n" * 20_001, "over 20,000 lines"),
        ("a.html", page("{}") + "<li>Stir." * 20_001, "over 20,000 lines"),
        ("a.json", omelette(OBJECTS * 7_000), "over 20,000 items"),
        ("a.toml", "steps = [", "syntax"),
    ],
    ids=["markdown", "page", "objects", "toml"],
)
def test_a_file_that_is_too_long_or_broken_is_refused_with_its_cause(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_procedures(tmp_path / name)


def test_a_warning_is_short_however_deep_the_record_lies(tmp_path, capsys):
    (deep := tmp_path / ("export-" + "0" * 60)).mkdir()
    (deep / "jam.json").write_text('{"title": "Jam", "steps": []}')
    assert contents(tmp_path) == [NO_STEPS]
    assert capsys.readouterr().err == "Left out: .../jam.json, line 1 has no steps.\n"


def test_parquet(tmp_path):
    pq.write_table(pa.Table.from_pylist(RECORDS), tmp_path / "a.parquet")
    assert contents(tmp_path / "a.parquet") == EXPECTED


def test_an_archive_is_read_in_place_and_a_cut_one_is_refused(tmp_path):
    path = tmp_path / "recipes.tar.gz"
    members = {"a/1.json": json.dumps(RECORDS[0]), "a/index.md": "# A", "../2.json": json.dumps(RECORDS[1])}
    with tarfile.open(path, "w:gz") as archive:
        for name, text in {**members, "a/3.json": "{"}.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    assert contents(path) == [*EXPECTED, UNREADABLE]
    assert list(tmp_path.iterdir()) == [path]
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="cannot be read as a whole tar archive"):
        contents(path)


def test_a_folder_counts_bad_files_and_passes_over_hidden_ones(tmp_path):
    (tmp_path / "b").mkdir()
    (tmp_path / "a.md").write_text("# Toast\n1. Slice.\n2. Grill.\n3. Butter.")
    (tmp_path / "b" / "binary.txt").write_bytes(b"\0\1")
    (tmp_path / "b" / "empty.txt").touch()
    (tmp_path / "b" / "._a.md").write_bytes(b"\0")
    (tmp_path / "photo.png").write_bytes(b"\0")
    assert contents(tmp_path) == [EXPECTED[1], UNREADABLE, UNREADABLE]


def test_storyboarding_and_schema_org_and_whole_texts():
    context = [{"step_title": "Cut", "step_text": "None"}, {"step_title": "None", "step_text": "Fold it."}]
    story = procedure_of({"title": "None", "context": context}, "here")
    assert (story.title, story.ingredients, story.steps) == ("", (), ("Cut", "Fold it."))
    section = {"name": "Dough", "itemListElement": texts(["Mix.", "Rest."])}
    assert procedure_of({"recipeInstructions": [section, "Bake."]}, "").steps == ("Mix.", "Rest.", "Bake.")
    whole = procedure_of({"text": "# Tea\n1. Boil.\n2. Pour."}, "")
    assert (whole.title, whole.steps) == ("Tea", ("Boil.", "Pour."))


def test_bad_records_are_skipped_with_their_line(tmp_path):
    path = tmp_path / "a.jsonl"
    path.write_text(
        '{"steps": ["a"\n7\n{"title": "x", "steps": NaN}\n{"steps": 3}\n{"steps": "[\'a\', b()]"}'
    )
    reasons = [UNREADABLE, UNREADABLE, NO_STEPS, UNREADABLE, UNREADABLE]
    assert list(read_corpus(path)) == [Skipped(r, f"a.jsonl, line {n}") for n, r in enumerate(reasons, 1)]


def test_recipenlg_repeats_are_skipped_only_beside_recipe1m(tmp_path):
    path = tmp_path / "full_dataset.csv"
    path.write_text("title,directions,source\nA,Mix.,Recipes1M\nB,Stir.,Gathered\nC,Mix, well,Gathered\n")
    assert contents(path, beside_recipe1m=True) == [REPEATS_RECIPE1M, ("B", (), ("Stir.",)), UNREADABLE]
    assert contents(path)[0] == ("A", (), ("Mix.",))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", b"", "is empty"),
        ("a.json", b"\0\1\2", "not a text file"),
        ("a.json", b'[\n{"steps": ["a"]},\n{"steps": oops}]', "line 3: not valid JSON"),
        ("a.json", b'[{"steps": ["a"]},\n', "line 2: not valid JSON.*premature"),
        ("a.json", b"[" * 100_000, "nested too deeply"),
        ("a.csv", b"title,author\nA,B\n", "column of steps"),
        ("a.parquet", b"PAR1", "cannot be read as Parquet"),
        ("a.docx", b"PK", "cannot be read as a Word file"),
        ("a.xlsx", b"PK", "cannot be read as an Excel file"),
        ("a.cook", b"Add @salt{1/0}.", "not valid Cooklang"),
        ("a.pdf", b"%PDF", "Save it as plain text"),
        ("a.json", None, "No such file"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_named(tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message) as error:
        contents(tmp_path / name)
    assert name in str(error.value)


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**62), 2**62) | st.floats(-1e99, 1e99) | st.text(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["steps", "title", "ingredients", "text"]), inner)
    ),
    max_leaves=8,
)


@given(st.lists(st.dictionaries(st.text(), VALUES), min_size=1, max_size=5), st.sampled_from([None, 1]))
def test_streaming_equals_loading(tmp_path_factory, values, indent):
    path = tmp_path_factory.getbasetemp() / "streamed.json"
    path.write_text(json.dumps(values, indent=indent))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(formats, "_LARGE_JSON", 5)
        assert [value for _, value in formats.values_of(path, "")] == values


@given(VALUES)
def test_any_value_is_a_procedure_or_is_skipped(value):
    record = procedure_of(value, "here")
    assert isinstance(record, Skipped) or all(isinstance(step, str) for step in record.steps)


@given(
    st.lists(
        st.text(st.characters(max_codepoint=0xFFFF, exclude_characters="\r\t")).filter(str.strip), min_size=1
    )
)
def test_python_list_literals_are_read_exactly(steps):
    assert procedure_of({"steps": repr(steps)}, "") == procedure_of({"steps": steps}, "")


@pytest.mark.parametrize(
    ("name", "title", "ingredients"),
    [
        ("recipe1m_layer1.json", "Worlds Best Mac and Cheese", 14),
        ("recipenlg_full_dataset.csv", "No-Bake Nut Cookies", 6),
        ("foodcom_RAW_recipes.csv", "arriba baked winter squash mexican style", 7),
    ],
)
def test_excerpts_of_the_papers_sources(public, name, title, ingredients):
    records = list(read_corpus(public("format-samples") / name))
    assert not any(isinstance(record, Skipped) for record in records)
    assert (records[0].title, len(records[0].ingredients)) == (title, ingredients)
    assert len(records[0].steps) > 4
