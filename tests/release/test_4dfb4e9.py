"""What the README and the manual of release 4dfb4e9 show must keep working, so this file needs no edits.

`4dfb4e9.md` has their Python examples, which run unchanged under the `smoke` profile. The other tests take
the calls, settings and commands from their prose.
"""

import io
import json
import re
import shutil
import sys
import tomllib
from functools import reduce
from importlib.metadata import entry_points
from pathlib import Path

import pytest

import clmsm_lib
from clmsm_lib import InputError, Run, evaluate, finetune, results, track

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests" / "fixtures"
PAGE = Path(__file__).with_name("4dfb4e9.md").read_text(encoding="utf-8")
EXAMPLES = dict(re.findall(r"## ([^\n]+)\n\n```python\n(.*?)```", PAGE, re.DOTALL))
SETTINGS = """
name = "my-trial"
encoder = "google-bert/bert-base-uncased"
seeds = [0, 1, 2]
corpus.sources = ["/data/protocols"]
corpus.steps_field = "how"
corpus.split_every_step = true
corpus.min_steps = 2
corpus.unpaired_share = 0.5
triplets.same_dish = 0.8
triplets.negatives = "same-root"
pretraining.updates = 2000
pretraining.mlm_updates = 0
pretraining.alpha = 0.5
pretraining.mlm_head = "untied"
pretraining.rate_factors.cl = 2
pretraining.optimiser.learning_rate = 5e-5
best.own_data.epochs = 2
best.own_data.optimiser.learning_rate = 5e-5
best.world.model_labelled = false
best.default.labelled_passes = 1
best.idiomatic.labelled_passes = 2
propara.trackers = ["tslm"]
cooking.trackers = ["tslm", "one-pass"]
alignment.paper_aligners = ["extended"]
alignment.paper_variants = ["clmsm"]
alignment.paper_seeds = 2
alignment.best_encoder = "my-encoder"
ablations.frozen_epochs = 2
speed.jobs = 2
speed.micro_batch_tokens = 1024
speed.precision = "bf16"
speed.compile = true
speed.processes = 4
speed.launcher = "srun torchrun"
speed.checkpoint_seconds = 30
llm.model = "my-model"
llm.endpoint = "http://localhost:8000/v1"
llm.timeout_seconds = 5
llm.retries = 1
llm.tokens_per_entity = 400
analogy.folds = 3
analogy.matching.ontology = 5
analogy.matching.overlap = 2
analogy.matching.conflicts = 0.01
analogy.ranking.correlation_weight = 5
analogy.ranking.smoothing = 2
analogy.ranking.create_threshold = 1
analogy.ranking.move_threshold = 1
analogy.ranking.destroy_threshold = 1
analogy.ranking.place_threshold = 1
analogy.common_sense.inertia = false
analogy.common_sense.collocation = false
analogy.common_sense.existence = false
analogy.common_sense.absence = false
analogy.common_sense.earlier_locations = false
analogy.common_sense.containers = false
analogy.common_sense.presence_penalty = 0
analogy.common_sense.re_existence_penalty = 0
""".strip().splitlines()
TEA = """# Green tea

1. Pour the water into the kettle.
2. Put the leaves in the teapot.
3. Pour the water into the teapot.
"""


@pytest.fixture(autouse=True)
def newcomer(tmp_path, monkeypatch):
    """A folder with one procedure in it, no data set, and no earlier results."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CLMSM_PROFILE", "smoke")
    monkeypatch.setenv("CLMSM_OUTPUTS", str(tmp_path / "outputs"))
    monkeypatch.setenv("CLMSM_DATA", str(tmp_path / "data"))
    Path("data").mkdir()
    Path("tea.md").write_text(TEA)


@pytest.fixture
def my_procedures():
    Path("my-procedures").mkdir()
    for fruit in ("apple", "pear", "plum", "peach", "mango"):
        for dish in ("pie", "soup", "salad"):
            for count in (2, 3):
                steps = f"1. Peel {count} {fruit}s.\n2. Add milk.\n3. Stir the {dish}.\n4. Serve.\n"
                text = f"# {fruit} {dish}\n\nIngredients: {fruit}, milk\n\n{steps}"
                Path(f"my-procedures/{fruit}-{dish}-{count}.md").write_text(text)


@pytest.fixture
def clmsm(monkeypatch, capsys):
    """Run a line as the installed command, and give its standard output."""
    (command,) = entry_points(group="console_scripts", name="clmsm")

    def call(line, *more, stdin="", status=0):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["clmsm", *line.split(), *map(str, more)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        with pytest.raises(SystemExit) as stopped:
            command.load()()
        out, err = capsys.readouterr()
        assert (stopped.value.code or 0) == status, err
        return json.loads(out) if "--format json" in line else out

    return call


def run_example(name):
    """The variables that an example leaves behind."""
    variables = {"__name__": "__main__"}
    exec(EXAMPLES[name], variables)
    return variables


def skip_without(base_model):
    """A shipped head fits only the weights that it learnt over, so nothing can stand in for them."""
    from huggingface_hub.constants import HF_HUB_CACHE

    if not any(Path(HF_HUB_CACHE).glob(f"models--{base_model.replace('/', '--')}/snapshots/*/*.safetensors")):
        pytest.skip(f"needs {base_model} in the Hugging Face cache")


def test_from_a_folder_to_a_scored_encoder(my_procedures, monkeypatch, capsys):
    # The example prints the results of `quick`, so the smoke settings take that name.
    Path("quick.toml").write_text('extends = "smoke"')
    monkeypatch.setenv("CLMSM_PROFILE", "quick.toml")
    left = run_example("README.md 1")
    assert re.search(r"propara +f1", capsys.readouterr().out)
    first = left["procedures"][0]
    assert (first.title, first.ingredients, first.steps[-1]) == ("apple pie", ("apple", "milk"), "Serve.")
    assert (left["corpus"].read()["kept"], left["corpus"].read()["dropped"]) == (30, {})
    assert left["triplets"].read()["triplets"] > 0
    assert left["encoder"].summary["history"] and (left["encoder"].path / "config.json").is_file()
    assert left["corpus"].path.is_dir() and left["tracker"].path.is_dir()
    assert left["tracker"].predictions("dev")[0][0].tracks
    assert len(track(TEA, ["water"], model=left["tracker"]).tracks[0].states) == 4
    scores = results("quick")
    assert set(scores.task) == {"pretraining", "propara"} and scores.value.notna().all()
    assert (scores.low <= scores.high).all()


def test_a_new_loss_and_a_new_masking_rule():
    losses = run_example("docs/changing-it.md 1")["scores"].query("score == 'masked_step_loss'")
    baseline, with_loss, with_masking = losses.changes
    assert baseline == "" and "loss=cosine_loss" in with_loss and "masking=mask_last_step" in with_masking
    assert losses.value.notna().all() and len(results().query("score == 'masked_step_loss'")) == 3


def test_another_encoder(tiny_encoder):
    from transformers import AutoTokenizer, DistilBertConfig, DistilBertForMaskedLM

    # A folder of that name stands in for the model on the Hub.
    name, tokenizer = "distilbert/distilbert-base-uncased", AutoTokenizer.from_pretrained(tiny_encoder)
    config = DistilBertConfig(vocab_size=len(tokenizer), dim=16, hidden_dim=24, n_layers=1, n_heads=2)
    DistilBertForMaskedLM(config).save_pretrained(name)
    tokenizer.save_pretrained(name)
    accuracies = run_example("docs/changing-it.md 2")["scores"].query("score == 'accuracy'")
    assert list(accuracies.system) == ["pairwise-untouched", "pairwise-clmsm"]
    assert accuracies.value.between(0, 100).all() and set(accuracies.encoder) == {Path(name).name}


def test_a_sweep(capsys):
    run = run_example("docs/changing-it.md 3")["run"]
    assert set(results(run).changes) == {"", "pretraining.alpha=0.01", "pretraining.alpha=0.5"}
    assert "masked_step_loss" in capsys.readouterr().out


def test_a_new_tracker():
    method = run_example("docs/architecture.md 1")["always_in_the_soil"]
    assert set(results().system) == {"always-in-the-soil"} and "f1" in set(results().score)
    (grids,) = finetune("propara", method=method).predictions("dev")
    assert {state for grid in grids for own in grid.tracks for state in own.states} == {"soil"}


def test_a_new_data_set():
    Path("my-grids").mkdir()
    entities = [
        {"name": "water", "states": ["?", "tray", "-"]},
        {"name": "ice", "states": ["-", "-", "tray"]},
    ]
    for split in ("train", "dev", "test"):
        steps = ["Pour the water into the tray.", "Freeze it into ice."]
        lines = [json.dumps({"id": f"{split}-{n}", "steps": steps, "entities": entities}) for n in (1, 2)]
        Path(f"my-grids/{split}.json").write_text("\n".join(lines))
    run_example("docs/architecture.md 2")
    (row,) = results().query("score == 'f1'").itertuples()
    assert (row.task, row.data, row.split) == ("mine", "my protocols", "dev") and 0 <= row.value <= 100


def test_an_explanation_by_analogy(capsys):
    rain, ice = run_example("docs/analogy.md 1")["decision"].grid.tracks
    assert rain.states[1] == "barrel" and ice.name == "ice"
    assert re.search(r"Step 1, rain: move, \? → barrel\n  like: .*\n  case: ", capsys.readouterr().out)


def test_track():
    skip_without("deepset/roberta-base-squad2")
    result = run_example("docs/tracking.md 1")["result"]
    (event,) = result.tracks[0].events
    assert result.tracks[0].states == ("?", "kettle", "kettle") and 0.5 < event.confidence <= 1
    assert result.to_dict()["entities"][0]["within"] == [[], ["kettle"], ["kettle"]]
    assert "water: moved to kettle" in str(result) and "kettle" in result.to_html()


def test_align():
    skip_without("sentence-transformers/all-MiniLM-L6-v2")
    result = run_example("docs/aligning.md 1")["result"]
    found = [(each["source"]["text"], each["target"]["text"]) for each in result.to_dict()["alignments"]]
    assert found == [("Whisk", "Beat"), ("Fry", "Cook")]
    assert (len(result.matches), len(result.only_in_source), len(result.only_in_target)) == (2, 0, 1)
    assert result.to_tsv().startswith("source_step\t") and "Whisk" in result.to_html()


def test_the_three_commands_that_adapt_an_encoder(clmsm, my_procedures):
    summary = clmsm("corpus my-procedures --out my-corpus --format json")
    assert (summary["read"], summary["kept"], summary["dropped"], len(summary["digest"])) == (30, 30, {}, 64)
    corpus = run_example("docs/your-own-data.md 1")["corpus"]
    assert corpus.steps(0)[1:] == ["Peel 2 apples.", "Add milk.", "Stir the pie.", "Serve."]
    columns = "id source title dish ingredients ingredient_step steps"
    assert corpus.dataset().column_names == columns.split()
    mined = clmsm("triplets my-corpus --out my-triplets --easy --format json")
    assert len(Path("my-triplets/triplets.jsonl").read_text().splitlines()) == mined["triplets"] > 0
    assert clmsm("pretrain my-corpus --variant msm --out my-encoder --format json")["variant"] == "msm"
    assert Path("my-encoder/model.safetensors").is_file()


def test_the_commands_that_read_track_and_teach(clmsm):
    assert clmsm("read tea.md --format json").keys() >= {"title", "ingredients", "steps", "id", "left_out"}
    rain = clmsm("track -e rain --model aqa --explain --format json", stdin="Rain falls into the barrel.")
    (event,) = rain["entities"][0]["events"]
    assert (event["step"], event["kind"], event["from"], event["to"]) == (1, "move", "?", "barrel")
    assert event["case"].keys() >= {"like", "mapping", "if", "then"}
    for suffix, start in {"html": "<!doctype html>", "tsv": "procedure\tstep\t", "json": "{"}.items():
        assert clmsm(f"track tea.md -e water --model aqa --out labels.{suffix}") == ""
        assert Path(f"labels.{suffix}").read_text().startswith(start)
    clmsm("finetune labels.json --out my-tracker --encoder tiny --set best.own_data.epochs=1")
    assert len(clmsm("track tea.md -e water --model my-tracker --format json")["entities"][0]["states"]) == 4
    assert clmsm("track nowhere.md", status=2) == ""


def test_the_commands_that_list_notebooks_and_data(clmsm):
    assert "13_report" in clmsm("run --profile paper --dry-run")
    assert "01_corpus" not in clmsm("run --dry-run --from 04 --only 01,05")
    listed = {line.split()[0] for line in clmsm("data status").splitlines()}
    assert listed >= {"recipes", "propara", "squad", "ara", "r2vq", "curd", "xwlp", "nltk_data", "npn"}


def test_every_setting_that_it_shows(clmsm):
    Path("mine.toml").write_text("\n".join(['extends = "cpu"', *SETTINGS]))
    overrides = [part for line in SETTINGS for part in ("--set", line)]
    for printed in (clmsm("settings", *overrides), clmsm("settings --profile mine.toml")):
        for key, _, value in (line.partition(" = ") for line in SETTINGS):
            assert reduce(dict.get, key.split("."), tomllib.loads(printed)) == json.loads(value), key
    with pytest.raises(InputError, match=r"pretraining\.alfa"):
        Run.open("cpu", SETTINGS).set("pretraining.alfa=1")


def test_every_public_name():
    names = """Alignment Event Grid InputError Procedure Run Track Tracking __version__ align build_corpus
        compare_encoders evaluate finetune mine_triplets pretrain read_procedures results track""".split()
    assert [name for name in names if name in clmsm_lib.__all__ and hasattr(clmsm_lib, name)] == names


def test_the_data_behind_where_questions():
    from clmsm_lib.pipeline.stages.tracking import TrackingData, where

    def cells(data):
        return {state for grid in data.grids("test") for own in grid.tracks for state in own.states}

    source = Run.open().source("curd")
    assert isinstance(where(source), TrackingData) and len(where(source, folds=5).folds) == 5
    assert "?" in cells(where(source, sparse=False)) - cells(where(source))


def test_scoring_on_public_data(clmsm, monkeypatch, public_folder):
    monkeypatch.setenv("CLMSM_DATA", str(public_folder))
    predictions = ROOT / "outputs" / "reference" / "predictions" / "propara" / "aqa" / "seed0.dev.tsv"
    scores = clmsm("evaluate propara --split dev --format json", predictions)
    assert (scores["document"]["f1"], round(scores["sentence"]["macro"], 1)) == (65.3, 51.8)
    means = evaluate("aqa", task="xwlp", split="dev").query("score == 'mean_of_kinds'")
    assert list(means.system) == ["aqa", "last-named-vessel"] and (means.low < means.high).all()


@pytest.fixture(scope="module")
def public_folder(public):
    public("xwlp")
    return public("propara").parent


def test_stored_models_serve_the_commands(clmsm, tiny_encoder):
    for name in ("encoder-v1", "answerer-v1"):
        shutil.copytree(FIXTURES / name, name)
        assert clmsm(f"finetune squad --encoder {name} --out from-{name} --format json")["questions"] > 0
    shutil.unpack_archive(FIXTURES / "trackers-v1.tar.xz", filter="data")
    for model, state in {"one-pass": "-", "tslm": "-", "adapted": "peel"}.items():
        answer = clmsm(f"track -e milk --model {model} --format json", stdin="Peel the banana.\nAdd milk.")
        assert answer["entities"][0]["states"] == [state] * 3
    cases = FIXTURES / "case-base-v1"
    answer = clmsm("track -e oil --format json --model", cases, stdin="The oil flows into the ditch.")
    assert answer["entities"][0]["states"] == ["?", "ditch"]
    shutil.copytree(FIXTURES / "aligner-v1", "aligner")
    shutil.copytree(tiny_encoder, "aligner/encoder")
    answer = clmsm("align - tea.md --model aligner --format json", stdin=TEA)
    assert answer["source"]["steps"] == answer["target"]["steps"] and answer["only_in_source"] == []
