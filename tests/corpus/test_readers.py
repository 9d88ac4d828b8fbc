import csv
import gzip
import io
import json
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clmsm_lib.data import json_stream
from clmsm_lib.data.corpora import REPEATS_RECIPE1M, read_corpus
from clmsm_lib.data.records import NO_STEPS, UNREADABLE, Skipped, procedure_of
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
    with pytest.raises(InputError, match="not a whole tar archive"):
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
        ("a.json", b'[{"steps": ["a"]},\n', "never ends"),
        ("a.json", b"[" * 100_000, "nested too deeply"),
        ("a.csv", b"title,body\nA,B\n", "column of steps"),
        ("a.parquet", b"PAR1", "cannot be read as Parquet"),
        ("a.docx", b"PK", "format of .* is unknown"),
        ("a.json", None, "does not exist"),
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
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["steps", "title", "ingredients", "text"]), inner)
    ),
    max_leaves=8,
)


@given(st.lists(VALUES, max_size=5), st.integers(1, 40), st.sampled_from([None, 1]))
def test_streaming_equals_loading_at_any_window(tmp_path_factory, values, window, indent):
    path = tmp_path_factory.getbasetemp() / "streamed.json"
    path.write_text(json.dumps(values, indent=indent))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_stream, "_WINDOW", window)
        assert [value for _, value in json_stream.json_items(path)] == values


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
    assert procedure_of({"steps": repr(steps)}, "").steps == tuple(steps)


@pytest.mark.parametrize(
    ("name", "title", "ingredients"),
    [
        ("recipe1m_layer1.json", "Worlds Best Mac and Cheese", 14),
        ("recipenlg_full_dataset.csv", "No-Bake Nut Cookies", 6),
        ("foodcom_RAW_recipes.csv", "arriba   baked winter squash mexican style", 7),
    ],
)
def test_excerpts_of_the_papers_sources(public, name, title, ingredients):
    records = list(read_corpus(public("format-samples") / name))
    assert not any(isinstance(record, Skipped) for record in records)
    assert (records[0].title, len(records[0].ingredients)) == (title, ingredients)
    assert len(records[0].steps) > 4
