"""What is committed must agree: predictions, results.json, the docs' tables and the notebooks."""

import json
import re
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name

import pandas as pd
import pytest

from clmsm_lib.app.retraining.shared import labelled_data
from clmsm_lib.data.catalog import CATALOG
from clmsm_lib.data.propara import read_rows
from clmsm_lib.metrics.propara import measure
from clmsm_lib.pipeline.cache import Source
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages import tracking
from clmsm_lib.pipeline.stages.alignment import AlignmentData
from clmsm_lib.pipeline.stages.analogy import aqa
from clmsm_lib.pipeline.stages.squad import SquadData
from clmsm_lib.pipeline.study import is_committed, units_of
from clmsm_lib.report.results import read_results
from clmsm_lib.report.study import CONTROLS, SCORES, VERDICTS, Study, read_unit
from clmsm_lib.report.tables import PAGES, with_tables

ROOT = Path(__file__).parents[2]
REFERENCE = ROOT / "outputs" / "reference"


def benchmark_of(result, source):
    """The data set on which a result was scored, and its split."""
    number = int(next(iter(re.findall(r"\d+", result.split)), 0))
    data = {
        "propara": lambda: tracking.propara(source, first=number),
        "curd": lambda: tracking.where(source),
        "xwlp": lambda: tracking.where(source, parts=["test"]),
        "openpi": lambda: tracking.where(source, parts=["test"]),
        "ara": lambda: AlignmentData(source),
        "r2vq": lambda: tracking.cooking(source, folds=number),
        "squad": lambda: SquadData(source, Run.open(result.profile).settings.squad.dev_questions),
    }.get(result.task, lambda: labelled_data(result.task))()
    return data, next(split for split, name in data.splits.items() if name == result.split)


@pytest.mark.parametrize(
    "task", ["propara", "ara", "r2vq", "curd", "xwlp", "openpi", "squad", "procedures", "idiomatic"]
)
def test_the_predictions_give_the_recorded_scores(task, public):
    source = Source(task, public(task)) if task in CATALOG else None
    results = [each for each in read_results(REFERENCE / "results.json") if each.task == task]
    results = [each for each in results if each.system != "never-answer"]  # which has no file
    assert results
    for result in results:
        data, split = benchmark_of(result, source)
        for name, found in data.measure(split, [REFERENCE / file for file in result.predictions]).items():
            assert found.value == pytest.approx(result.scores[name].value, abs=1e-3), (result.key, name)


def test_aqa_makes_its_committed_predictions_byte_for_byte(public):
    public("propara"), public("nltk_data")
    system = aqa(Run.open("cpu"))
    for split in ("dev", "test"):
        committed = REFERENCE / "predictions" / "propara" / "aqa" / f"seed0.{split}.tsv"
        assert system.files(split)[0].read_bytes() == committed.read_bytes()


def test_the_units_give_the_committed_scores_controls_and_verdicts():
    study = Study.read(REFERENCE)
    for name, found in ((SCORES, study.scores()), (VERDICTS, study.verdicts()), (CONTROLS, study.controls())):
        stored = pd.read_csv(REFERENCE / name).fillna({"encoder": ""})
        pd.testing.assert_frame_equal(stored, found, atol=0.011)
        if "rate" in stored:
            assert stored.rate.equals(found.rate)


def test_the_committed_units_are_those_of_the_cpu_profile():
    study, run = Study.read(REFERENCE), Run.open("cpu")
    assert is_committed(run), "A setting that decides the study has changed, so its units must be made again."
    assert {file.stem for file in study.files} <= {unit.name for unit in units_of(run, study.seeds)}
    assert all(re.fullmatch("[0-9a-f]{7,}", read_unit(file)["commit"]) for file in study.files)
    assert study.seeds == [0, 1, 2] and study.passes_controls("propara") and study.passes_controls("ara")
    trained = study.scores().query("measure == 'propara' and rate > 0")
    assert trained.tokens.between(6_000_000, 6_300_000).all()


def test_the_derived_sentence_labels_score_the_test_split_as_the_official_ones_do(public):
    official = tracking.propara_split(Source("propara", public("propara")), "test")
    for system in ("one-pass", "tslm", "aqa"):
        rows = read_rows(REFERENCE / "predictions" / "propara" / system / "seed0.test.tsv")
        ours, theirs = (
            measure(split, [rows])["macro"].value for split in (replace(official, names=None), official)
        )
        assert ours == pytest.approx(theirs, abs=0.5)


@pytest.mark.parametrize("page", PAGES)
def test_the_docs_show_the_recorded_scores(page):
    text, results = (ROOT / page).read_text(encoding="utf-8"), read_results(REFERENCE / "results.json")
    assert with_tables(text, results, Study.read(REFERENCE)) == text != with_tables(text, [], Study.of([]))


@pytest.mark.parametrize(
    "path", sorted((ROOT / "notebooks").glob("[01][0-9]_*.ipynb"))[:13], ids=lambda path: path.stem
)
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
    assert "Profile cpu" in shown
    assert not re.search(r"(?<![\w.])/(home|root|tmp|Users|work)/", shown)


def test_the_reports_index_names_functions_that_exist():
    cells = json.loads((ROOT / "notebooks" / "13_report.ipynb").read_text(encoding="utf-8"))["cells"]
    index = next(text for cell in cells if (text := "".join(cell["source"])).startswith("## Index"))
    names = re.findall(r"`(\w+(?:\.\w+)+)`", index)
    assert len(names) > 20
    assert all(callable(resolve_name(f"clmsm_lib.{name}")) for name in names)
