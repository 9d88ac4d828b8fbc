"""Scoring a stored tracker on data that it does not learn from."""

import os
from collections.abc import Iterable, Sequence
from functools import cache, partial
from pathlib import Path

from clmsm_lib import shipped
from clmsm_lib.app.labelled import labelled_file, labelled_grids
from clmsm_lib.data import catalog
from clmsm_lib.errors import InputError
from clmsm_lib.pipeline.cache import Source, Stage
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages import tracking
from clmsm_lib.pipeline.stages.tracking import TrackingData, one_by_one, unrecorded
from clmsm_lib.pipeline.systems import PathLike, System
from clmsm_lib.procedure import BatchTracker, Grid, Query
from clmsm_lib.report.results import Result
from clmsm_lib.storage import WORLD, manifest_of

_SHIPPED = {"default": "tracker", "aqa": "aqa"}


def labelled(name: str) -> TrackingData:
    """One of the two sets of model-labelled procedures."""
    label = "idiomatic " * (name == "idiomatic") + "model-labelled procedures"
    source = Source(name, labelled_file("train", name))
    return TrackingData(
        name, label, source, lambda: [{each: labelled_grids(each, name) for each in ("train", "dev", "test")}]
    )


def applied(data: TrackingData, model: Source) -> Stage:
    """The predictions of a stored tracker or case base, which learns nothing from this data."""

    @cache
    def stored() -> BatchTracker:
        if manifest_of(model.path).get("format") == "case base":
            from clmsm_lib.analogy.tracker import load_case_base

            return one_by_one(load_case_base(model.path).track)
        from clmsm_lib.tracking.stored import load_tracker

        return load_tracker(model.path).track_all

    def build(folder: Path) -> None:
        def track_all(queries: Sequence[Query]) -> list[Grid]:
            return stored()(queries)

        if (model.path / WORLD).is_dir():
            from clmsm_lib.app.world.tracker import load_world

            track_all = partial(load_world(model.path / WORLD).track_all, otherwise=track_all)
        data.predict(lambda _: track_all, folder)

    return data.stage("applied", build, model, code=("app",))


def as_trained(model: PathLike, data: TrackingData, *, run: Run | None = None) -> System:
    """A tracker on data that it does not learn from: "default", "aqa", a folder, or what `finetune` gave."""
    is_shipped = isinstance(model, str) and model in _SHIPPED
    folder = shipped.folder(_SHIPPED[str(model)]) if is_shipped else Path(model).expanduser().resolve()
    if (about := manifest_of(folder)).get("format") not in ("tracker", "case base"):
        raise InputError(
            f"There is no tracker {os.fspath(model)!r}. "
            f"Choose {', '.join(_SHIPPED)}, or a tracker's folder that `clmsm finetune` made."
        )
    name = model.name if isinstance(model, System) else str(model) if is_shipped else folder.name
    base = f"{Path(about['adapters']['base']).name}, adapters" if "adapters" in about else "as stored"
    stages = {about.get("seed", 0): applied(data, Source(name, folder))}
    return System(run or Run.open(), name, data, stages, base, "no further training")


def where_results(models: Iterable[PathLike], task: str, split: str, intervals: bool) -> list[Result]:
    from clmsm_lib.tracking.baselines import last_named_vessel

    if task not in tracking.WHERE_READERS:
        raise InputError(f"{task!r} has no where-questions. Choose {' or '.join(tracking.WHERE_READERS)}.")
    data = tracking.where(Source(task, catalog.fetch(task)), parts=[split])
    if not data.grids(split):
        raise InputError(f"{data.label} has no questions in a split {split!r}. Choose train, dev or test.")
    systems = [
        *(as_trained(model, data) for model in models),
        tracking.fitted(Run.open(), data, last_named_vessel),
    ]
    return [unrecorded(data, each.name, split, each.measure(split), intervals) for each in systems]
