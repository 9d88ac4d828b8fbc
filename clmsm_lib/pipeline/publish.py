"""Making a run the reference: its notebooks, figures, results and predictions, and the docs' tables."""

import json
import shutil
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from clmsm_lib.errors import InputError
from clmsm_lib.pipeline.run import reference_folder
from clmsm_lib.report.results import RESULTS, Result, merge_results, read_results
from clmsm_lib.report.study import UNITS, Study
from clmsm_lib.report.study_figures import probes_figure, rate_figure, verdict_figure
from clmsm_lib.report.tables import PAGES, with_tables
from clmsm_lib.storage import write_text


def check(on_sample: bool) -> None:
    if on_sample:
        raise InputError("A run on the built-in sample cannot be published. See `clmsm data status`.")
    if not (Path(__file__).parents[2] / "pyproject.toml").is_file():
        raise InputError("--publish updates a checkout, but this is an installed copy. Run it in a clone.")


def publish_run(outputs: Path, since: float) -> None:
    """Publish the figures and the results that a run has written into `outputs` since a moment."""
    figures = reference_folder() / "figures"
    figures.mkdir(parents=True, exist_ok=True)
    for figure in (each for each in outputs.glob("figures/*.png") if each.stat().st_mtime >= since):
        shutil.copyfile(figure, figures / figure.name)
    results = [each for each in read_results(outputs / RESULTS) if each.recorded >= since]
    publish_results(results, outputs)


def publish_results(results: Iterable[Result], outputs: Path) -> None:
    """Replace only these systems in the committed results, and rewrite the docs' tables."""
    reference = reference_folder()
    known = {each.key: each for each in read_results(reference / RESULTS)}
    for result in results:
        if result.key in known:
            for name in known[result.key].predictions:
                (reference / name).unlink(missing_ok=True)
        published = replace(result, changes="", recorded=0)
        names = tuple(f"{published.folder}/{Path(name).name}" for name in result.predictions)
        for name, own in zip(names, result.predictions, strict=True):
            (reference / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(outputs / own, reference / name)
        merge_results(reference / RESULTS, [replace(published, predictions=names)])
    _fill_pages(reference)


def publish_study(study: Study) -> None:
    """Replace the committed study with these units, and rewrite its tables and figures."""
    check(any("sample" in label for label in study.data))
    if not study.control_leads:
        raise InputError("The study's controls are not finished, so there is nothing to publish yet.")
    reference = reference_folder()
    for file in study.files:
        write_text(reference / UNITS / file.name, file.read_text(encoding="utf-8"))
    for file in set((reference / UNITS).glob("*.json")) - {
        reference / UNITS / own.name for own in study.files
    }:
        file.unlink()
    study.write(reference)
    _fill_pages(reference)


def _fill_pages(reference: Path) -> None:
    """The study's figures are drawn with the tables, so that the two always agree."""
    results, study = read_results(reference / RESULTS), Study.read(reference)
    if study.rates:
        for name, draw in (("verdicts", verdict_figure), ("rates", rate_figure), ("probes", probes_figure)):
            draw(study).savefig(reference / "figures" / f"study_{name}.png", metadata={"Software": None})
    for page in filter(Path.exists, (reference.parents[1] / name for name in PAGES)):
        write_text(page, with_tables(page.read_text(encoding="utf-8"), results, study))


def without_run_details(executed: Path) -> str:
    """A notebook without papermill's injected cell, paths and times, so that it runs again as it is."""
    notebook = json.loads(executed.read_text(encoding="utf-8"))
    notebook["metadata"].pop("papermill", None)
    cells = [
        cell for cell in notebook["cells"] if "injected-parameters" not in cell["metadata"].get("tags", [])
    ]
    for cell in cells:
        cell["metadata"] = {"tags": tags} if (tags := cell["metadata"].get("tags")) else {}
        if "clear-output" in (tags or ()):  # too large to keep, or not ours
            cell["outputs"] = []
    for count, cell in enumerate((cell for cell in cells if cell["cell_type"] == "code"), start=1):
        for part in (cell, *cell["outputs"]):
            if "execution_count" in part:
                part["execution_count"] = count
    return json.dumps({**notebook, "cells": cells}, indent=1, sort_keys=True, ensure_ascii=False) + "\n"
