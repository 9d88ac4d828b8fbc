"""`clmsm retrain`: making a shipped model again, or the best system, and scoring it."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from clmsm_lib import shipped
from clmsm_lib.data.propara import rows_of, split_of
from clmsm_lib.errors import InputError
from clmsm_lib.metrics.propara import evaluate
from clmsm_lib.pipeline import publish
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.runner import notebook_folder
from clmsm_lib.pipeline.stages import alignment, analogy, best, default, entities
from clmsm_lib.pipeline.stages.propara import System, benchmark
from clmsm_lib.report.results import Result
from clmsm_lib.report.tracker_card import card
from clmsm_lib.storage import check_replaceable, locked, output_folder, visible_files, write_text


def retrain(run: Run, name: str, out: Path | None, publishing: bool) -> dict[str, Any]:
    """Scores and predictions go among the run's outputs. Publishing updates the checkout with everything."""
    if name == "best" and out:
        raise InputError("The best system is several models, which stay in the cache. Leave out --out.")
    if publishing:
        publish.check(benchmark(run).source.is_sample)
    with locked(run.outputs):
        if publishing:
            publish.clear(run.outputs)
        if name == "best":
            summary = _summary([best.system(run).result(run, split) for split in ("dev", "test")])
        else:
            summary = _remake(run, *_SHIPPED[name], out, publishing)
        if publishing:
            publish.publish([], run.outputs, notebook_folder())
    return summary


def _remake(
    run: Run,
    name: str,
    kind: str,
    fill: Callable[[Run, Path], dict[str, Any]],
    out: Path | None,
    publishing: bool,
) -> dict[str, Any]:
    if out:
        check_replaceable(out, kind)  # before the training, and again after it
    with TemporaryDirectory() as made:
        summary = fill(run, Path(made))
        for target in filter(None, (out, shipped.folder(name) if publishing else None)):
            with output_folder(target, kind) as folder:
                for file in visible_files(Path(made)):  # copied without their modes, which are private
                    (folder / file.relative_to(made)).parent.mkdir(exist_ok=True)
                    shutil.copyfile(file, folder / file.relative_to(made))
    return summary


def _tracker(run: Run, folder: Path) -> dict[str, Any]:
    systems, seed = default.systems(run), run.settings.seeds[0]
    results = [system.result(run, split) for system in systems for split in default.splits(system.data)]
    calibrations = {
        f"{system.data.label}, {split}": figures
        for system in systems
        for split, figures in system.stages[seed].read(default.CALIBRATION).items()
    }
    default.tracker(run, seed).copy_product(folder)
    text = card(run.settings.best.default.adapters, results, _first_seed(*systems[:2]), calibrations)
    write_text(folder / "MODEL_CARD.md", text)
    return {**_summary(results), "calibration": calibrations}


def _first_seed(propara: System, plain: System) -> dict[str, float]:
    """Document F1 on ProPara's test split, and on each domain of the plain procedures' one."""
    scores = {
        propara.data.label: propara.data.measure("test", [rows_of(propara.grids("test")[0])])["f1"].value
    }
    gold, predicted = plain.data.grids("test"), plain.grids("test")[0]
    for domain in sorted({grid.procedure.topic for grid in gold}):
        wanted, found = (
            [grid for grid in own if grid.procedure.topic == domain] for own in (gold, predicted)
        )
        scores[f"model-labelled {domain}"] = evaluate(split_of(wanted), rows_of(found))["document"]["f1"]
    return scores


def _entities(run: Run, folder: Path) -> dict[str, Any]:
    stage = entities.proposer(run)
    stage.copy_product(folder)
    return stage.read()["scores"]


def _summary(results: Sequence[Result]) -> dict[str, Any]:
    return {
        f"{each.data}, {each.split}": {name: round(score.value, 2) for name, score in each.scores.items()}
        for each in results
    }


_SHIPPED = {
    "default": ("tracker", "tracker", _tracker),
    "entities": ("entities", "entity proposer", _entities),
    "aqa": ("aqa", "case base", analogy.write_shipped),
    "aligner": ("aligner", "aligner", alignment.write_shipped),
}
"""Each one's folder under `shipped/`, its format, and what fills the folder."""
