import gzip
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clmsm_lib import Grid, InputError, Procedure, Track, read_procedures
from clmsm_lib.corpus.store import Corpus
from clmsm_lib.data import procedures
from clmsm_lib.data.grids import entity_names, read_grids, record_of
from clmsm_lib.data.procedures import entries_of, entry_of

STEPS = ("Pour the café’s water into the pot.", "Boil it.")
RECORD = {"steps": list(STEPS), "entities": ["water"]}


@pytest.mark.parametrize(
    "form",
    [
        "\n".join(STEPS),
        " ".join(STEPS),
        f"1. {STEPS[0]}\r\n\r\n2.\u00a0Boil\u00a0 it.\u200b",
        "Pour the cafe\u0301’s water into the pot.\nBoil it.",
        f"\x1b[32m1. {STEPS[0]}\x1b[0m\n2. {STEPS[1]}",
        STEPS,
        iter(STEPS),
        Procedure(STEPS),
        RECORD,
        {"Directions": " ".join(STEPS)},
        {"text": "\n".join(STEPS)},
        json.dumps(RECORD, indent=2),
        json.dumps(STEPS),
        json.dumps({"procedures": [RECORD]}),
        json.dumps([{"step": number, "text": text} for number, text in enumerate(STEPS)]),
    ],
)
def test_every_form_gives_the_same_steps(form):
    assert entry_of(form).procedure.steps == STEPS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["\r\n".join(STEPS), json.dumps(RECORD, ensure_ascii=False)])
def test_every_encoding_gives_the_same_steps(tmp_path, text, encoding):
    (tmp_path / "my steps.gz").write_bytes(gzip.compress(text.encode(encoding)))
    assert entry_of(tmp_path / "my steps.gz").procedure.steps == STEPS


def test_many_procedures_each_with_their_entities():
    records = [{**RECORD, "id": 0}, {"steps": ["Stir."], "title": "Soup", "entities": [{"name": "soup"}]}]
    joined = "\n".join(json.dumps(each, indent=1) for each in records)
    for text in (json.dumps(records), "\n\n".join(map(json.dumps, records)), joined):
        found = [
            (each.procedure.id, each.procedure.title, entity_names(each.fields["entities"], ""))
            for each in entries_of(text)
        ]
        assert found == [("0", "", ("water",)), ("", "Soup", ("soup",))]
        with pytest.raises(InputError, match="2 procedures"):
            entry_of(text)


@pytest.mark.parametrize(
    ("form", "message"),
    [
        (" \n", "empty"),
        ("# A title\n\n---", "no steps"),
        ("Stir." * 400 + "\0", "not text"),
        ("tea.md", r"Path\('tea.md'\)"),
        (b"Stir.", "bytes is no procedure"),
        ([], "no steps"),
        ('{"steps": ["Stir."]}\n\n{"steps": [1]}', "line 3: a field is no text"),
        ('{"steps": ["Stir."]}\n{"steps":\n["Stir." "Pour."]}', "line 3: not valid JSON"),
        ('[{"steps": ["Stir."]}, \n{"name": "x"}]', "record 2 has no steps"),
        ("[" * 40 + "]" * 40, "nested over 32"),
        ("- " * 50 + "Stir.", "nested too deeply"),
        ("[" * 200_000, "nested too deeply"),
        ("Stir.\n" * 1001, "over 1,000 steps"),
        ("Stir.\n" + "Stir " * 1001, "step 2 has over 5,000"),
        (["Stir " * 900] * 50, "over 200,000"),
        ("Stir.\n" * 1_000_000, "Split it"),
        ({**RECORD, "entities": [f"salt {number}" for number in range(201)]}, "over 200 entities"),
        ({**RECORD, "entities": ["x" * 201]}, "over 200 characters"),
        ({**RECORD, "entities": [" "]}, "no name"),
    ],
    ids=lambda value: str(value)[:20].replace("\0", ""),
)
def test_bad_input_is_refused_with_its_cause(form, message):
    with pytest.raises(InputError, match=message):
        entity_names(entry_of(form).fields.get("entities", ()), "")


def test_the_limit_on_a_file_counts_what_is_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(procedures, "MAX_FILE_CHARACTERS", 1000)
    (tmp_path / "steps.txt.gz").write_bytes(gzip.compress(b"Stir.\n" * 500))
    with pytest.raises(InputError, match="over 1,000 characters"):
        entry_of(tmp_path / "steps.txt.gz")


def test_every_command_reads_a_folder_the_same_way(clmsm, answer):
    Path("mine/deeper").mkdir(parents=True)
    Path("mine/a.md").write_text(
        "# Jam\nWarm a jar first.\n\n1. Crush the plums.\n2. Boil them.\n## Tips\nIt keeps."
    )
    Path("mine/deeper/b.csv").write_text("name,how\nToast,Slice the bread.|Grill it.\n")
    expected = [["Crush the plums.", "Boil them."], ["Slice the bread.", "Grill it."]]
    for command in (["read"], ["track", "-e", "bread", "--model", "aqa"]):
        status, out, err = clmsm(*command, "mine", "--steps-field", "how", "--format", "json")
        assert (status, [json.loads(line)["steps"] for line in out.splitlines()]) == (0, expected)
    assert "a.md: left out 'Warm a jar first.'" in err
    answer("corpus", "mine", "--out", "c", "--set", "corpus.min_steps=2", "--set", "corpus.steps_field=how")
    assert [Corpus(Path("c")).steps(row) for row in (0, 1)] == expected
    assert [list(each.steps) for each in read_procedures("mine", "how")] == expected


def test_read_shows_what_was_understood_and_what_was_left_out(clmsm):
    status, out, _ = clmsm(
        "read", stdin=b"# Jam\nServes 4\nIngredients: plums\n1. Crush.\n2. Boil.\n\nEnjoy!"
    )
    assert (status, out.splitlines()) == (
        0,
        [
            *("Title: Jam", "Ingredients:", "  - plums", "Steps:", "  1. Crush.", "  2. Boil.", "Left out:"),
            *("  Serves 4  (a detail)", "  Ingredients:  (a heading)", "  Enjoy!  (outside the steps)"),
        ],
    )
    status, out, err = clmsm("read", stdin=b"# Jam\n## Notes\nIt keeps.")
    assert (status, out) == (2, "") and "'It keeps.', is under 'Notes'" in err
    assert "Standard input has no steps" in err


KEYS = st.sampled_from(["steps", "text", "entities", "name", "states", "events", "step", "kind", "to", "id"])
VALUES = st.recursive(
    st.none() | st.integers(0, 2) | st.sampled_from(["", "-", "Stir.", "move", "\ud800a"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
)


@given(VALUES | st.fixed_dictionaries({"steps": st.just(["Stir."]), "entities": st.lists(VALUES)}))
def test_any_json_is_read_or_refused(tmp_path_factory, value):
    path = tmp_path_factory.getbasetemp() / "any.json"
    path.write_text(json.dumps(value))
    try:
        records = [record_of(grid) for grid in read_grids(path)]
    except InputError as error:
        assert "any.json" in str(error)
    else:
        path.write_text(json.dumps(records, ensure_ascii=False), encoding="utf-8")
        assert [record_of(grid) for grid in read_grids(path)] == records


def read_back(folder, *entities):
    path = folder / "labelled.json"
    path.write_text(json.dumps({"steps": ["Stir."] * 3, "entities": entities}))
    return read_grids(path)[0].tracks


def entity(*states):
    return record_of(Grid(Procedure(("Stir.",) * 3), (Track("ice", states),)))["entities"][0]


@given(st.tuples(*[st.sampled_from(["-", "?", "pot", "cup"])] * 4))
def test_a_grid_comes_back_from_its_states_or_its_events(tmp_path_factory, states):
    folder, record = tmp_path_factory.getbasetemp(), entity(*states)
    assert read_back(folder, record) == (Track("ice", states),)
    if record["events"]:
        assert read_back(folder, {"name": "ice", "events": record["events"]}) == (Track("ice", states),)


def test_states_overrule_events_with_a_warning_unless_only_the_states_were_corrected(tmp_path, capsys):
    record, corrected = entity("-", "pot", "pot", "-"), entity("-", "pot", "cup", "-")
    (track,) = read_back(tmp_path, {**record, "states": corrected["states"]})
    assert track.states == ("-", "pot", "cup", "-") and not capsys.readouterr().err
    for states in (["-", "?", "?", "-"], ["?", "pot", "pot", "?"], ["cup", "pot", "-", "-"]):
        read_back(tmp_path, {**record, "states": states})
        assert not capsys.readouterr().err
    read_back(tmp_path, {**entity("?", "?", "pot", "pot"), "states": ["-", "-", "pot", "pot"]})
    assert not capsys.readouterr().err
    for changes in (
        {"events": corrected["events"]},
        {"events": entity("-", "pot", "-", "-")["events"]},
        {"states": corrected["states"], "within": None},
    ):
        read_back(tmp_path, {**record, **changes})
        assert "line 1, entity 'ice': its events and its states differ" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("entities", "message"),
    [
        (["ice"], "no labelled entities"),
        ([{"name": "ice", "states": ["?"] * 3}], "3 steps need a list of 4 states"),
        ([{"name": "ice", "states": ["?", None, "?", "?"]}], "None is no state"),
        ([entity("?", "?", "?", "?")] * 2, "same name"),
        ([{"name": "ice", "events": [{"step": 4, "kind": "create"}]}], "from 1 to 3"),
        ([{"name": "ice", "events": [{"step": 1, "kind": "create", "from": "pot"}]}], "is no create"),
        ([{"name": "ice", "events": [{"step": 1, "to": "-"}, {"step": 2, "to": "pot"}]}], "contradicts"),
    ],
)
def test_bad_labels_are_refused(tmp_path, entities, message):
    with pytest.raises(InputError, match=message):
        read_back(tmp_path, *entities)
