"""Making a run the reference: its notebooks, figures, results and predictions, and the docs' tables."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

from clmsm_lib.errors import InputError
from clmsm_lib.pipeline.run import REFERENCE, RESULTS
from clmsm_lib.report.results import merge_results, read_results
from clmsm_lib.report.tables import PAGES, with_tables
from clmsm_lib.storage import write_text


def check(on_sample: bool) -> None:
    if on_sample:
        raise InputError("A run on the built-in sample cannot be published. See `clmsm data status`.")
    if not (Path(__file__).parents[2] / "pyproject.toml").is_file():
        raise InputError("--publish updates a checkout, but this is an installed copy. Run it in a clone.")


def clear(outputs: Path) -> None:
    """Forget what earlier runs reported, so that only this run's own systems are published."""
    (outputs / RESULTS).unlink(missing_ok=True)
    shutil.rmtree(outputs / "figures", ignore_errors=True)


def publish(executed: Sequence[Path], outputs: Path, notebooks: Path) -> None:
    """Replace this run's systems in `reference`, beside `outputs`, and leave the others."""
    reference = outputs.with_name(REFERENCE)
    results = read_results(outputs / RESULTS) if (outputs / RESULTS).exists() else []
    known = read_results(reference / RESULTS) if (reference / RESULTS).exists() else []
    replaced = {result.key for result in results}
    for name in (name for result in known if result.key in replaced for name in result.predictions):
        (reference / name).unlink(missing_ok=True)
    figures = [path.relative_to(outputs) for path in sorted(outputs.glob("figures/*.png"))]
    for path in (*figures, *(Path(name) for result in results for name in result.predictions)):
        (reference / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(outputs / path, reference / path)
    merge_results(reference / RESULTS, results)
    for page in filter(Path.exists, (reference.parents[1] / name for name in PAGES)):
        write_text(page, with_tables(page.read_text(encoding="utf-8"), read_results(reference / RESULTS)))
    for notebook in executed:
        write_text(notebooks / notebook.name, without_run_details(notebook))


def without_run_details(executed: Path) -> str:
    """A notebook without papermill's injected cell, paths and times, so that it runs again as it is."""
    notebook = json.loads(executed.read_text(encoding="utf-8"))
    notebook["metadata"].pop("papermill", None)
    cells = [
        cell for cell in notebook["cells"] if "injected-parameters" not in cell["metadata"].get("tags", [])
    ]
    for cell in cells:
        cell["metadata"] = {"tags": tags} if (tags := cell["metadata"].get("tags")) else {}
    for count, cell in enumerate((cell for cell in cells if cell["cell_type"] == "code"), start=1):
        for part in (cell, *cell["outputs"]):
            if "execution_count" in part:
                part["execution_count"] = count
    return json.dumps({**notebook, "cells": cells}, indent=1, sort_keys=True, ensure_ascii=False) + "\n"
