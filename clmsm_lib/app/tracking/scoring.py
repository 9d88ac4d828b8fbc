"""`evaluate(..., task="curd")`: scoring stored trackers, as they are, on where-questions."""

from collections.abc import Iterable
from functools import partial

from clmsm_lib.app.tracking.trackers import locate_tracker, track_with
from clmsm_lib.data import catalog
from clmsm_lib.data.propara import rows_of
from clmsm_lib.errors import InputError
from clmsm_lib.pipeline.cache import Source
from clmsm_lib.pipeline.stages.tracking import WHERE_READERS, unrecorded, where
from clmsm_lib.pipeline.systems import PathLike, System, name_of
from clmsm_lib.procedure import Tracker
from clmsm_lib.progress import bar
from clmsm_lib.report.results import Result
from clmsm_lib.tracking.baselines import last_named_vessel


def where_results(models: Iterable[PathLike], task: str, split: str, intervals: bool) -> list[Result]:
    """Each model's scores, and then the baseline's."""
    if task not in WHERE_READERS:
        raise InputError(f"{task!r} has no where-questions. Choose from {', '.join(WHERE_READERS)}.")
    data = where(Source(task, catalog.fetch(task)), parts=[split])
    if not (golds := data.grids(split)):
        raise InputError(f"{data.label} has no questions in a split {split!r}. Choose train, dev or test.")
    trackers: list[tuple[str, Tracker]] = []
    for model in models:
        folder = locate_tracker(model)
        name = model.name if isinstance(model, System) else "default" if model == "default" else folder.name
        trackers.append((name, partial(track_with, folder)))
    trackers.append((name_of(last_named_vessel), last_named_vessel(data.grids("train"))))
    results = []
    for name, track in trackers:
        rows = rows_of([track(*gold.query) for gold in bar(golds, name)])
        results.append(unrecorded(data, name, split, data.score(split, golds, [rows]), intervals))
    return results
