"""What is committed must agree: predictions, results.json, the docs' tables and the notebooks."""

import json
import re
from pathlib import Path

import pytest

from clmsm_lib.data.ara import read_ara, read_predictions
from clmsm_lib.data.propara import read_rows, read_split
from clmsm_lib.metrics.accuracy import alignment_tally
from clmsm_lib.metrics.intervals import Measurement
from clmsm_lib.metrics.propara import measure
from clmsm_lib.pipeline.cache import Source
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages import pretraining, squad
from clmsm_lib.pipeline.stages.cooking import Cooking
from clmsm_lib.pipeline.stages.default import IDIOMATIC, PLAIN
from clmsm_lib.report.results import read_results
from clmsm_lib.report.tables import PAGES, with_tables

ROOT = Path(__file__).parents[2]
REFERENCE = ROOT / "outputs" / "reference"


def rescore_propara(folder, result, files):
    seeds = [read_rows(file) for file in files]
    split = read_split(folder, result.split.partition("-")[0])
    return measure(split.part(row.paragraph for row in seeds[0]) if "first" in result.split else split, seeds)


def rescore_procedures(_, result, files):
    data = {each.name: each for each in (PLAIN, IDIOMATIC)}[result.task]
    return data.measure(result.split, [read_rows(file) for file in files])


def rescore_ara(folder, _, files):
    gold = read_ara(folder)
    return {"accuracy": Measurement([alignment_tally(gold, read_predictions(file, gold)) for file in files])}


def rescore_r2vq(folder, result, files):
    data = Cooking(Source("r2vq", folder), int(result.split.split()[0]))
    return data.measure("test", [read_rows(file) for file in files])


def rescore_pretraining(_, __, files):
    return pretraining.measure(json.loads(files[0].read_bytes()))


def rescore_squad(_, result, files):
    return squad.measure(squad.questions(Run.open(result.profile), "dev"), json.loads(files[0].read_bytes()))


@pytest.mark.parametrize(
    ("task", "rescore"),
    [
        ("propara", rescore_propara),
        ("ara", rescore_ara),
        ("r2vq", rescore_r2vq),
        ("pretraining", rescore_pretraining),
        ("squad", rescore_squad),
        ("procedures", rescore_procedures),
        ("idiomatic", rescore_procedures),
    ],
)
def test_the_predictions_give_the_recorded_scores(task, rescore, public):
    folder = None if rescore in (rescore_procedures, rescore_pretraining) else public(task)
    results = [each for each in read_results(REFERENCE / "results.json") if each.task == task]
    results = [each for each in results if each.system != "never-answer"]  # which has no file
    assert results
    for result in results:
        for name, found in rescore(folder, result, [REFERENCE / file for file in result.predictions]).items():
            assert found.value == pytest.approx(result.scores[name].value, abs=1e-3), (result.key, name)


def test_the_ablations_share_one_method():
    """Publishing some variants leaves the others, which may come from a run of another size."""
    results = [each for each in read_results(REFERENCE / "results.json") if "ablation-" in each.system]
    methods = {(each.task, each.split, each.data, each.encoder, each.seeds) for each in results}
    assert sorted(task for task, *_ in methods) == ["ara", "pretraining", "propara", "r2vq"]


@pytest.mark.parametrize("page", PAGES)
def test_the_docs_show_the_recorded_scores(page):
    text, results = (ROOT / page).read_text(encoding="utf-8"), read_results(REFERENCE / "results.json")
    assert with_tables(text, results) == text != with_tables(text, [])


@pytest.mark.parametrize("path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_is_executed_small_and_clean(path):
    cells = [
        cell for cell in json.loads(path.read_text(encoding="utf-8"))["cells"] if cell["cell_type"] == "code"
    ]
    tags = [tag for cell in cells for tag in cell["metadata"].get("tags", [])]
    outputs = [output for cell in cells for output in cell["outputs"]]
    assert path.stat().st_size < 1_000_000
    assert tags.count("parameters") == 1 and "nbval-check-output" in tags
    assert all(cell["execution_count"] for cell in cells)
    assert not [each for each in outputs if each["output_type"] == "error" or each.get("name") == "stderr"]
    shown = json.dumps([each.get("text") or each["data"].get("text/plain") for each in outputs])
    assert not re.search(r"(?<![\w.])/(home|root|tmp|Users|work)/", shown)
