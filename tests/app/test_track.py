import json
import subprocess
import sys
from pathlib import Path

import pytest

import clmsm_lib
from clmsm_lib import shipped, track
from clmsm_lib.app.tracking import case_base
from clmsm_lib.data.sample import sample_processes

STEPS = ["Roots absorb water from the soil.", "The water flows to the leaf."]
TEXT = "\n".join(STEPS).encode()
AQA = ("track", "--model", "aqa")


def test_the_public_names():
    assert all(hasattr(clmsm_lib, name) for name in clmsm_lib.__all__)
    assert {"track", "Tracking", "align", "Alignment"} <= set(dir(clmsm_lib))


def test_help_and_refusals_import_nothing_heavy(tmp_path):
    (tmp_path / "steps.txt").write_bytes(TEXT)
    for arguments, status in (["--help"], 0), (["track", "steps.txt", "--model", "none"], 2):
        command = [sys.executable, "-X", "importtime", "-m", "clmsm_lib", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=False)
        imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
        assert (done.returncode, imported & {"torch", "spacy", "numpy", "typer"}) == (status, {"typer"})


def test_a_file_a_pipe_python_and_its_own_output_agree(answer):
    Path("steps.txt").write_bytes(TEXT)
    record = answer(*AQA, "steps.txt", "-e", "water")
    assert (record["steps"], record["entities"][0]["states"]) == (STEPS, ["soil", "roots", "leaf"])
    assert record == answer(*AQA, "-e", "water", stdin=TEXT)
    assert record == answer(*AQA, "-", stdin=json.dumps(record).encode("utf-16"))
    assert record == track(STEPS, "water", model="aqa").to_dict() == track(record, model="aqa").to_dict()


def test_many_procedures_print_a_line_each(clmsm):
    records = [{"id": name, "steps": STEPS, "entities": [name]} for name in ("water", "roots", "unicorn")]
    status, out, err = clmsm(*AQA, "--format", "json", stdin=json.dumps(records).encode())
    assert [json.loads(line)["entities"][0]["name"] for line in out.splitlines()] == [
        r["id"] for r in records
    ]
    assert (status, err.count("never mentions")) == (0, 1)
    assert "record 3: the text never mentions 'unicorn'" in err


def test_a_user_sees_their_own_quotes_and_the_model_straight_ones():
    curly, plain = (
        track(f"The cow{q}s milk flows into the pail.", [f"cow{q}s milk"], model="aqa") for q in "’'"
    )
    assert (curly.entities, curly.procedure.steps[0][7]) == (("cow’s milk",), "’")
    assert curly.tracks[0].states == plain.tracks[0].states == ("?", "pail")


@pytest.mark.parametrize("name", ["out.txt", "out.json", "out.tsv", "out.html"])
def test_explanations_are_in_every_format(clmsm, name):
    assert clmsm(*AQA, "-e", "water", "--explain", "--out", name, stdin=TEXT) == (0, "", "")
    written = Path(name).read_text(encoding="utf-8")
    assert "absorb(theme: " in written
    assert written.startswith(
        {"txt": "1. Roots", "json": "{", "tsv": "procedure\t", "html": "<!doc"}[name[4:]]
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere.txt"], "nowhere.txt: No such file"),
        (["empty.txt"], "empty.txt is empty"),
        (["photo.png"], "photo.png is not a text file"),
        (["steps.pdf"], "Save it as plain text"),
        ([], "Standard input is empty"),
        (["steps.txt", "--model", "bert"], "no tracker 'bert'. Choose default, aqa"),
        (["steps.txt", "--model", "."], "no tracker '.'"),
        (["steps.txt", "-e", ""], "no name"),
        (["steps.txt", "--out", "steps.txt"], "also the input"),
        (["steps.txt", "--out", "."], "is a folder"),
    ],
)
def test_bad_input_exits_2(clmsm, arguments, message):
    for name, content in (
        ("steps.txt", TEXT),
        ("empty.txt", b""),
        ("photo.png", b"\x89PNG\0\0"),
        ("steps.pdf", b"%"),
    ):
        Path(name).write_bytes(content)
    status, out, err = clmsm("track", *arguments)
    assert (status, out) == (2, "")
    assert message in err


@pytest.mark.parametrize("option", [["--model", "aqa"], ["--explain"]])
def test_without_spacy_the_remedy_is_named(clmsm, monkeypatch, option):
    monkeypatch.setitem(sys.modules, "spacy", None)
    status, _, err = clmsm("track", *option, stdin=TEXT)
    assert (status, "pip install 'spacy" in err) == (2, True)


def test_the_shipped_cases_hold_no_sentence_and_are_loaded_once(monkeypatch):
    cases = json.loads((shipped.folder("aqa") / "cases.json").read_text(encoding="utf-8"))["cases"]
    assert {key for case in cases for key in case} == {"if", "then"}
    first = track(STEPS, ["water"], model="aqa")
    monkeypatch.delattr(case_base, "read_memory")
    assert track(STEPS, ["water"], model=shipped.folder("aqa"), explain=True) == first


def test_a_correction_is_learnt(clmsm, answer):
    record = track(STEPS, ["water"], model="aqa").to_dict()
    train = ("finetune", "fixed.json", "--out", "mine", "--encoder", "tiny", "--profile", "smoke")
    keen = ("best.own_data.epochs=30", "best.own_data.optimiser.head_learning_rate=0.005")
    for states in (["-", "soil", "-"], ["?", "?", "leaf"]):  # the second replaces the first, in its folder
        record["entities"][0]["states"] = states
        Path("fixed.json").write_text(json.dumps(record))
        status, _, err = clmsm(*train, *(f"--set={each}" for each in keen))
        assert (status, "its events" in err) == (0, False), err
        (water,) = answer("track", "fixed.json", "--model", "mine", "--explain")["entities"]
        assert water["states"] == states
        assert all(0.5 < event["confidence"] <= 1 for event in water["events"])
    assert water["events"][0]["case"]["like"].startswith("flow(")


def test_finetune_names_what_it_lacks(clmsm, monkeypatch):
    monkeypatch.delenv("CLMSM_DATA", raising=False)
    Path("steps.txt").write_bytes(TEXT)
    for task, message in ("npn", "npn"), ("ropara", "no task or file"), ("steps.txt", "no labelled entities"):
        status, _, err = clmsm("finetune", task, "--out", "mine", "--profile", "smoke")
        assert (status, message in err, Path("mine").exists()) == (2, True, False), err


def test_finetune_npn_keeps_a_tracker(answer, monkeypatch, tmp_path):
    recipe = {"ingredient_list": ["salt"], "text": {"0": ["put", "salt", "in", "bowl"]}}
    recipe |= {"ingredients": {"0": [0]}, "events": {"0": {"location": ["bowl"]}}}
    Path("npn").mkdir()
    Path("npn/all.json").write_text(json.dumps([{**recipe, "id": s, "split": s} for s in ("train", "dev")]))
    monkeypatch.setenv("CLMSM_DATA", str(tmp_path))
    summary = answer(
        "finetune", "npn", "--out", "mine", "--profile", "smoke", "--set=cooking.one_pass.epochs=30"
    )
    assert summary == {"data": "NPN-Cooking", "dev": {"location_accuracy": 100}}
    assert track("put salt in bowl", ["salt"], model="mine").tracks[0].states[1] == "bowl"


def test_align_opens_what_finetune_ara_made(clmsm, answer):
    assert "sample" in answer("finetune", "ara", "--out", "mine", "--profile", "smoke")["data"]
    Path("a.txt").write_text("Chop the onion.\nFry the onion in the pan.")
    command = ("align", "a.txt", "-", "--model", "mine")
    found = answer(*command, stdin=b"Slice the onion.\nFry it.")
    assert found["alignments"]
    assert found == clmsm_lib.align(Path("a.txt"), "Slice the onion. Fry it.", model="mine").to_dict()
    for view, sign in ("text", "Fry"), ("tsv", "\t"), ("html", "<!doctype"):
        assert sign in clmsm(*command, "--format", view, stdin=b"Fry it.")[1]


def test_the_default_tracker_proposes_entities_and_reads_a_long_text_whole(shipped_base):
    assert "water" in track(STEPS).entities
    steps = [step for grid in sample_processes("train") for step in grid.procedure.steps][:99]
    (kerosene,) = track([*steps, "Pour the kerosene into the lamp."], ["kerosene"]).tracks
    assert len(kerosene.states) == 101
    assert kerosene.states[-1] == "lamp"


def test_commands_are_tracked_without_importing_transformers(shipped_base):
    program = (
        "import sys, clmsm_lib; print(clmsm_lib.track('Put the eggs in a bowl.').entities, *sys.modules)"
    )
    shown = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert shown[0] == "('eggs',)" and "torch" in shown and "transformers" not in shown
