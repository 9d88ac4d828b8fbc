"""A program written against release 107e30e. It uses only what that release promised.

It must never need an edit. `107e30e.json` holds that release's settings, and its shipped models' answers.
"""

import dataclasses
import io
import json
import shutil
import sys
import tarfile
import tomllib
from importlib.metadata import entry_points
from pathlib import Path

import pytest

import clmsm_lib

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests" / "fixtures"
RELEASED = json.loads(Path(__file__).with_name("107e30e.json").read_text(encoding="utf-8"))
SMOKE = ("--profile", "smoke")
TEA = """# Tea

1. Pour the water into the kettle.
2. Put the leaves in the teapot.
3. Pour the water into the teapot.
"""
CUP = "Boil water in a pan.\nDrop the leaves into a cup.\nPour the water over them.\nAdd milk.\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("release")
    (made / "tea.md").write_text(TEA)
    (made / "cup.txt").write_text(CUP)
    records = (
        {
            "title": f"{fruit} {dish}",
            "ingredients": [fruit, "milk"],
            "steps": [f"Peel {number} {fruit}.", "Add milk.", f"Stir the {dish}.", "Serve."],
        }
        for fruit in ("apple", "pear", "plum", "peach", "mango")
        for dish in ("pie", "soup", "salad")
        for number in (2, 3)
    )
    (made / "mine.jsonl").write_text("\n".join(map(json.dumps, records)))
    return made


@pytest.fixture(scope="module")
def clmsm(folder):
    """Run the installed command in `folder`, and give its standard output."""
    (command,) = entry_points(group="console_scripts", name="clmsm")

    def call(*arguments, stdin="", status=0):
        out, err = io.StringIO(), io.StringIO()
        with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as stopped:
            patch.chdir(folder)
            patch.setenv("CLMSM_OUTPUTS", str(folder / "outputs"))
            patch.setenv("CLMSM_DATA", "")
            patch.setattr(sys, "argv", ["clmsm", *map(str, arguments)])
            for name, stream in (("stdin", io.TextIOWrapper(io.BytesIO(stdin.encode()))), ("stdout", out)):
                patch.setattr(sys, name, stream)
            patch.setattr(sys, "stderr", err)
            command.load()()
        assert (stopped.value.code or 0) == status, err.getvalue()
        return out.getvalue()

    return call


@pytest.fixture(scope="module")
def answer(clmsm):
    return lambda *arguments, **options: json.loads(clmsm(*arguments, "--format", "json", **options))


@pytest.fixture(scope="module")
def encoder(answer, folder):
    """From a user's file to an encoder, by the three commands of the manual."""
    corpus = answer("corpus", "mine.jsonl", "--out", "corpus", *SMOKE, "--set", "corpus.min_steps=2")
    assert (corpus["read"], corpus["kept"], corpus["dropped"], len(corpus["digest"])) == (30, 30, {}, 64)
    mined = answer("triplets", "corpus", "--out", "triplets", "--easy", *SMOKE, "--set", "triplets.seed=1")
    assert mined.keys() >= {"kind", "recipes", "triplets", "held_out", "no_positive", "no_negative", "corpus"}
    listed = (folder / "triplets" / "triplets.jsonl").read_text().splitlines()
    assert len(listed) == mined["triplets"] > 0
    assert json.loads(listed[0])["negative"].keys() == {"row", "id", "title"}
    options = ("--variant", "cascade", "--encoder", "tiny", "--set", "pretraining.updates=2")
    trained = answer("pretrain", "corpus", "--out", "encoder", *SMOKE, *options)
    assert trained.keys() >= {"variant", "updates", "tokens", "recipes_read", "recipes_cut"}
    assert (trained["variant"], trained["updates"]) == ("cascade", 2)
    return folder / "encoder"


def flat(values, prefix=""):
    for key, value in values.items():
        yield from flat(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


def without_confidences(value):
    """The answer, and apart from it the confidences, which another processor may round differently."""
    confidences = []

    def note(record):
        if "confidence" in record:
            confidences.append(record.pop("confidence"))
        return record

    return json.loads(json.dumps(value), object_hook=note), confidences


def holds(found, expected):
    """Keys may be added to a JSON shape."""
    if isinstance(expected, dict):
        return all(key in found and holds(found[key], each) for key, each in expected.items())
    if isinstance(expected, list):
        return len(found) == len(expected) and all(map(holds, found, expected))
    return found == expected


def test_every_setting_can_be_read_and_set(clmsm, folder):
    released = dict(flat(tomllib.loads("\n".join(RELEASED["settings"]))))
    overrides = [part for line in RELEASED["settings"] for part in ("--set", line)]
    (folder / "mine.toml").write_text("\n".join(['extends = "cpu"', *RELEASED["settings"]]))
    for options in ((*SMOKE, *overrides), ("--profile", "mine.toml")):
        assert holds(dict(flat(tomllib.loads(clmsm("settings", *options)))), released)
    for profile in ("smoke", "quick", "cpu", "paper"):
        assert dict(flat(tomllib.loads(clmsm("settings", "--profile", profile)))).keys() >= released.keys()


@pytest.mark.parametrize("question", RELEASED["answers"])
def test_the_shipped_models_give_the_same_answers(question, answer):
    from huggingface_hub import try_to_load_from_cache

    for base in ("deepset/roberta-base-squad2", "sentence-transformers/all-MiniLM-L6-v2"):
        if not try_to_load_from_cache(base, "config.json"):
            pytest.skip("needs the shipped models' base models in the Hugging Face cache")
    arguments, (expected, was) = question.split(), without_confidences(RELEASED["answers"][question])
    found, sure = without_confidences(answer(*arguments))
    if (
        arguments[0] == "track" and "cup.txt" in arguments
    ):  # a corrected result: the release moved the leaves from the cup to the pan
        assert found["entities"].pop()["states"] == ["?", "?", "cup", "cup", "cup"]
        del expected["entities"][-1]
    assert holds(found, expected)
    if arguments[0] != "track" or "--model" in arguments:  # the default tracker has been trained again
        assert sure == pytest.approx(was, abs=0.011)


def test_track_in_every_format(clmsm, folder):
    asked = ("track", "--model", "aqa", "--entity", "water")
    assert "water: moved to kettle" in clmsm(*asked, "-", "--format", "text", stdin=TEA)
    assert clmsm(*asked, "--format", "tsv", stdin=TEA).startswith("procedure\tstep\ttext\tentity\tbefore\t")
    assert clmsm(*asked, "tea.md", "--format", "html", "--out", "page") == ""
    assert (folder / "page").read_text().startswith("<!doctype html>")
    assert clmsm("track", "nowhere.md", status=2) == ""


def test_the_names_in_all(folder, encoder):
    from clmsm_lib import Alignment, Event, Grid, InputError, Procedure, Track, Tracking, align, track

    names = "Alignment Event Grid InputError Procedure Track Tracking __version__ align track"
    assert set(names.split()) <= set(clmsm_lib.__all__)
    procedure = Procedure(("Rain falls into the barrel.",), "Rain", ("rain",), "1", "weather")
    grid = Grid(procedure=procedure, tracks=(Track(name="rain", states=("?", "barrel"), confidences=(0.5,)),))
    assert grid.tracks[0].events == (Event(step=1, kind="move", before="?", after="barrel", confidence=0.5),)
    assert (grid.entities, grid.query) == (("rain",), (procedure, ("rain",)))
    result = track(text=list(procedure.steps), entities=["rain"], model="aqa", explain=True)
    assert isinstance(result, Tracking) and result.tracks == grid.tracks
    assert "barrel" in str(result) and "barrel" in result.to_html()
    assert track(result.to_dict(), model="aqa").tracks == grid.tracks
    with pytest.raises(InputError):
        track("")
    stored = shutil.copytree(FIXTURES / "aligner-v1", folder / "aligner-v1")
    shutil.copytree(encoder, stored / "encoder")
    aligned = align(a=folder / "tea.md", b=TEA, model=stored)
    assert isinstance(aligned, Alignment) and aligned.source.steps == aligned.target.steps
    assert {"source", "target", "matches", "only_in_target"} <= {f.name for f in dataclasses.fields(aligned)}
    assert aligned.to_dict().keys() >= {"alignments", "only_in_source", "only_in_target", "source", "target"}
    assert aligned.to_tsv().startswith("source_step\t") and "Tea" in aligned.to_html()


def test_the_imports_that_the_manual_shows(encoder, monkeypatch):
    from clmsm_lib.analogy.explanation import explain
    from clmsm_lib.corpus.store import Corpus
    from clmsm_lib.pipeline.run import Run
    from clmsm_lib.pipeline.stages.analogy import tracker
    from clmsm_lib.procedure import Procedure

    steps = ("Rain falls into the barrel.", "The rain turns into ice.")
    decision = tracker(Run.open("smoke")).decide(Procedure(steps), ["rain", "ice"])
    assert decision.grid.tracks[0].states[1] == "barrel"
    assert "barrel" in "\n".join(map(str, explain(decision)))
    corpus = Corpus(encoder.with_name("corpus"))
    assert corpus.steps(0)[1:] == ["Peel 2 apple.", "Add milk.", "Stir the pie.", "Serve."]
    columns = "id source title dish ingredients ingredient_step steps"
    assert corpus.dataset().column_names == columns.split()


def test_finetune_on_every_task(answer, clmsm, encoder, folder):
    def finetuned(task, *options):
        return answer("finetune", task, "--out", f"from-{task}", "--encoder", encoder, *SMOKE, *options)

    assert holds(
        finetuned("squad", "--set", "squad.questions=4"), {"data": "built-in sample", "questions": 4}
    )
    assert finetuned("propara")["dev"].keys() >= {"precision", "recall", "f1", "cat1", "macro", "micro"}
    assert (folder / "from-propara" / "test.tsv").is_file()
    assert holds(finetuned("ara"), {"data": "built-in sample"})
    assert "alignments" in answer("align", "tea.md", "cup.txt", "--model", "from-ara")
    clmsm("align", "-", "cup.txt", "--model", "from-ara", "--out", "aligned.tsv", stdin=TEA)
    assert (folder / "aligned.tsv").read_text().startswith("source_step\t")

    (folder / "data" / "npn-koala").mkdir(parents=True)
    for split in ("train", "dev", "test"):
        record = {"id": split, "entity": "egg", "gold_loc_seq": ["?", "bowl"], "gold_state_seq": ["E"]}
        record["sentence_list"] = [{"sentence": "put egg in bowl"}]
        (folder / "data" / "npn-koala" / f"{split}.json").write_text(json.dumps([record]))
    scored = finetuned("npn", "--data-dir", "data")
    assert (scored["data"], list(scored["dev"])) == ("NPN-Cooking, KOALA split", ["change_f1"])

    clmsm("track", "tea.md", "-e", "water", "--model", "aqa", "--out", "labels.json")
    taught = finetuned("labels.json", "--set", "best.own_data.epochs=1")
    assert holds(taught, {"procedures": 1, "entities": 1}) and taught["events"] > 0
    for model in ("from-propara", "from-npn", "from-labels.json"):
        assert len(answer("track", "tea.md", "-e", "water", "--model", model)["entities"][0]["states"]) == 4


def test_retrain_every_model(answer, clmsm, encoder, folder):
    member = (f"adapters.base={encoder}", "adapters.frozen_layers=1", "epochs=1", "labelled_passes=0")
    settings = [f"best.{name}.{each}" for name in ("default", "ensemble.large") for each in member]
    settings += ["best.idiomatic.labelled_passes=0", "best.ensemble.default_seeds=1", "best.ensemble.draws=2"]
    settings += [f"best.entities.base={encoder}", "best.entities.layers=1", "best.entities.epochs=1"]
    options = (*SMOKE, "--data-dir", folder, *(part for each in settings for part in ("--set", each)))
    printed = {
        "default": {"built-in sample, test", "model-labelled procedures, dev", "calibration"},
        "entities": {"built-in sample, dev", "idiomatic model-labelled procedures, test"},
        "aqa": {"data", "cases", "cross_validation", "dev", "calibration"},
    }
    for name, keys in printed.items():
        assert answer("retrain", name, "--out", f"new-{name}", *options).keys() >= keys
        assert (folder / f"new-{name}" / "MODEL_CARD.md").is_file()
    assert "accuracy_with_found_actions" in answer("retrain", "aligner", *options)
    assert "f1" in answer("retrain", "best", *options)["built-in sample, test"]
    assert clmsm("retrain", "aqa", "--publish", *options, status=2) == ""
    for model in ("new-default", "new-aqa"):
        assert answer("track", "tea.md", "-e", "water", "--model", model)["entities"][0]["name"] == "water"


def test_run_and_the_data_commands(clmsm, folder):
    assert clmsm("--version").strip() == clmsm_lib.__version__
    assert "13_report" in clmsm("run", "--profile", "paper", "--dry-run", "--data-dir", folder)
    assert "01_corpus" not in clmsm("run", *SMOKE, "--dry-run", "--from", "04", "--only", "01,05")
    assert clmsm("run", *SMOKE, "--only", "01", "--publish", status=2) == ""
    assert clmsm("run", *SMOKE, "--only", "10", "--parameter", "layr=1", status=2) == ""
    clmsm("run", *SMOKE, "--only", "01", "--set", "corpus.sample_recipes=40", "--parameter", "profile=smoke")
    assert (folder / "outputs" / "smoke" / "01_corpus.ipynb").is_file()
    listed = {line.split()[0] for line in clmsm("data", "status", "--data-dir", folder).splitlines()}
    assert listed >= {"recipes", "propara", "squad", "ara", "r2vq", "nltk_data", "npn", "foodcom", "spacy"}
    assert clmsm("data", "fetch", "spacy", "--data-dir", folder) == ""


def test_evaluate(answer, public):
    predictions = ROOT / "outputs" / "reference" / "predictions" / "propara" / "aqa" / "seed0.dev.tsv"
    scores = answer(
        "evaluate", "propara", predictions, "--split", "dev", "--data-dir", public("propara").parent
    )
    assert (scores["document"]["f1"], round(scores["sentence"]["macro"], 1)) == (65.3, 51.8)


def test_what_that_release_stored_opens(answer, folder):
    from clmsm_lib.corpus.store import Corpus

    assert Corpus(FIXTURES / "corpus-v1" / "corpus").steps(0)[-1] == "Pour."
    for name in ("encoder-v1", "answerer-v1"):
        shutil.copytree(FIXTURES / name, folder / name)
        options = ("--encoder", name, "--out", f"from-{name}", "--set", "squad.questions=2")
        assert answer("finetune", "squad", *SMOKE, *options)["questions"] == 2
    with tarfile.open(FIXTURES / "trackers-v1.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    steps = "Peel the banana.\nAdd milk."
    for model, state in {"one-pass": "-", "tslm": "-", "adapted": "peel"}.items():
        assert (
            answer("track", "-e", "milk", "--model", model, stdin=steps)["entities"][0]["states"]
            == [state] * 3
        )
    assert answer("track", "-e", "milk", "--model", FIXTURES / "case-base-v1", stdin=steps)["steps"]
