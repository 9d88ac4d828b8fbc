import json
import os
import threading
import time
from unittest import mock

import nbformat
import pandas
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from clmsm_lib import InputError, results
from clmsm_lib.errors import NotebookError
from clmsm_lib.metrics.intervals import Estimate
from clmsm_lib.pipeline import publish, runner
from clmsm_lib.pipeline.run import Run
from clmsm_lib.report.results import Result, merge_results, read_results


@pytest.fixture(autouse=True)
def own_environment():
    """The runner sets its process's variables, for the kernels to inherit."""
    with mock.patch.dict(os.environ):
        yield


@pytest.fixture
def notebook(tmp_path):
    parameters = "divisor = 1\nprofile = None\noverrides = []"
    cells = [new_code_cell(parameters, metadata={"tags": ["parameters"]}), new_code_cell("6 // divisor")]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(new_notebook(cells=cells, metadata={"kernelspec": kernel}), tmp_path / "01_toy.ipynb")
    return tmp_path / "01_toy.ipynb"


def test_an_unknown_parameter_is_rejected(notebook):
    with pytest.raises(InputError, match="'divisr'"):
        runner.run_notebooks([notebook], "smoke", [], {"divisr": 2})


def test_a_run_passes_parameters_on_and_a_failure_names_the_notebook_the_cell_and_the_error(notebook):
    with pytest.raises(NotebookError, match=r"01_toy\.ipynb: cell \[3\]: ZeroDivisionError"):
        runner.run_notebooks([notebook], "smoke", [], {"divisor": 0})


def test_a_published_notebook_has_its_outputs_and_no_trace_of_the_run(notebook, tmp_path, smoke):
    text = publish.without_run_details(runner.execute(notebook, {"divisor": 2}, smoke))
    assert "papermill" not in text and str(tmp_path) not in text
    assert [cell["execution_count"] for cell in json.loads(text)["cells"]] == [1, 2]
    assert nbformat.reads(text, 4).cells[1].outputs[0].data["text/plain"] == "3"


def test_publishing_replaces_a_runs_own_systems_and_leaves_the_others(tmp_path, monkeypatch):
    monkeypatch.setenv("CLMSM_OUTPUTS", str(tmp_path))
    monkeypatch.setattr(publish, "reference_folder", lambda: tmp_path / "reference")
    run, file = Run.open("smoke"), tmp_path / "file"
    file.touch()
    (tmp_path / "smoke" / "figures").mkdir(parents=True)
    for systems, score, name in (
        (("a", "b"), 1, "old.tsv"),
        (("unpublished",), 0, "x.tsv"),
        (("b",), 2, "new.tsv"),
    ):
        since = time.time()
        for system in systems:
            scores = {"f1": Estimate(score, 0, 3)}
            run.record(Result("task", system, "test", "", "", "", (0,), scores, changes=name), {name: file})
        if score:
            publish.publish_run(run.outputs, since)
    assert len(read_results(run.outputs / "results.json")) == 4  # the run's own stay
    reference = tmp_path / "reference"
    assert {each.system: each.scores["f1"].value for each in read_results(reference / "results.json")} == {
        "a": 1,
        "b": 2,
    }
    assert sorted(path.parts[-2:] for path in reference.rglob("*.tsv")) == [
        ("a", "old.tsv"),
        ("b", "new.tsv"),
    ]


def test_a_run_on_the_sample_is_not_published():
    with pytest.raises(InputError, match="cannot be published"):
        runner.run_notebooks(runner.select("1"), "smoke", [], {}, publish_results=True)


def test_choosing_notebooks():
    assert [path.name[:2] for path in runner.select("7,05,2", start="03")] == ["05", "07"]
    with pytest.raises(InputError, match="no notebook '99'"):
        runner.select("99")
    with pytest.raises(InputError, match="names no notebook from 05 on"):
        runner.select("2", start="5")


def test_the_report_marks_retrained_trackers_as_not_its_own(tmp_path, monkeypatch, smoke):
    monkeypatch.setenv("CLMSM_OUTPUTS", str(tmp_path))
    monkeypatch.setattr("clmsm_lib.pipeline.run.reference_folder", lambda: tmp_path / "reference")
    for folder, systems in (("reference", ("best", "default", "aqa")), ("smoke", ("best",))):
        stored = (
            Result("propara", name, "test", folder, "", "", (0,), {"f1": Estimate(1, 0, 2)})
            for name in systems
        )
        merge_results(tmp_path / folder / "results.json", stored)
    cells = (cell.source for cell in nbformat.read(runner.select("13")[0], 4).cells)
    names = {"run": smoke, "results": results, "pd": pandas}
    exec(next(cell for cell in cells if cell.startswith("stored =")), names)
    assert sorted(names["retrained"].system) == [
        "best (stored in smoke, not this run)",
        "default (stored in reference, not this run)",
    ]


def test_new_notebooks_run_with_the_others_whatever_their_names(tmp_path, monkeypatch):
    trains = "from clmsm_lib import evaluate, pretrain\n\ndef mine(o):\n    return 2 * o.triplet_loss\n\n"
    trains += "scores = evaluate(pretrain(loss=mine, run=run))"
    opens = new_code_cell("from clmsm_lib import Run, results\nrun = Run.open()")
    cells = {
        "01_first": [opens, new_code_cell(trains)],
        "01_first-Copy1": [new_code_cell("print(1)")],
        "my idea": [opens, new_code_cell("print(*set(results(run).changes))")],
    }
    for name, own in cells.items():
        nbformat.write(new_notebook(cells=own), tmp_path / f"{name}.ipynb")
    monkeypatch.setattr(runner, "packaged", lambda _: tmp_path)
    monkeypatch.setenv("CLMSM_OUTPUTS", str(tmp_path / "outputs"))
    assert [each.stem for each in runner.select("my idea")] == ["my idea"]
    outputs = runner.run_notebooks(runner.select(), "smoke", [], {})
    assert {each.stem for each in outputs.glob("*.ipynb")} == set(cells)
    assert nbformat.read(outputs / "my idea.ipynb", 4).cells[-1].outputs[0].text.startswith("loss=mine#")


@pytest.mark.parametrize(
    ("overrides", "notebooks", "cores", "gigabytes", "gpus", "expected"),
    [
        ([], 12, 2, 8, [], 2),
        ([], 12, 1, 8, [], 1),
        ([], 12, 2, 6, [], 1),
        ([], 12, 2, 8, ["V100"], 1),
        ([], 1, 2, 8, [], 1),
        (["speed.processes=2"], 12, 2, 8, [], 1),
        (["encoder=FacebookAI/roberta-base"], 12, 2, 8, [], 1),
        (["speed.jobs=3"], 1, 2, 6, ["V100"], 3),
    ],
)
def test_choosing_the_number_of_jobs(overrides, notebooks, cores, gigabytes, gpus, expected, monkeypatch):
    monkeypatch.setattr(runner, "_cores", lambda: cores)
    monkeypatch.setattr(runner, "_memory", lambda: gigabytes * 1e9)
    monkeypatch.setattr(runner, "gpus", lambda: gpus)
    assert runner.job_count(Run.open("quick", overrides).settings, notebooks) == expected


def test_two_notebooks_run_at_once_from_both_ends_and_the_report_runs_last(monkeypatch):
    started, both = [], threading.Barrier(2)

    def execute(notebook, parameters, run):
        started.append(notebook.name[:2])
        if notebook.name[:2] in ("01", "12"):
            both.wait(60)

    monkeypatch.setattr(runner, "execute", execute)
    runner.run_notebooks(runner.select(), "smoke", ["speed.jobs=2"], {})
    assert set(started[:2]) == {"01", "12"} and started[-1] == "13"
    assert sorted(started) == [f"{number:02}" for number in range(1, 14)]
