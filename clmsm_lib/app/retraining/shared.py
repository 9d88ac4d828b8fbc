"""What the retraining of each model needs: its base, the model-labelled data, predictions, and a card."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from clmsm_lib.app.labelled import FOLDER, labelled_grids
from clmsm_lib.app.settings import best_settings
from clmsm_lib.app.views import template
from clmsm_lib.config import TINY
from clmsm_lib.data.propara import rows_of
from clmsm_lib.pipeline.cache import NamedModel, Source, Stage
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages.encoders import named_encoder
from clmsm_lib.pipeline.stages.tracking import TrackingData
from clmsm_lib.procedure import BatchTracker, Grid
from clmsm_lib.report.results import Result
from clmsm_lib.report.tables import score_label
from clmsm_lib.storage import write_text

_LABELS = {"procedures": "model-labelled procedures", "idiomatic": "idiomatic model-labelled procedures"}


def base_model(run: Run) -> NamedModel:
    """`best.base`. A manifest must name it, so the built-in tiny encoder goes by its folder."""
    name = best_settings(run.settings).base
    return NamedModel(str(named_encoder(name).path) if name == TINY else name)


def labelled_data(name: str) -> TrackingData:
    """One of the two sets of model-labelled procedures."""
    fold = {split: labelled_grids(split, name) for split in ("train", "dev", "test")}
    return TrackingData(name, _LABELS[name], Source(name, FOLDER), lambda: [fold])


def predictions(data: TrackingData, name: str, load: Callable[..., BatchTracker], *models: Stage) -> Stage:
    """The predictions of the tracker that `load` makes from the models' folders."""

    def build(folder: Path) -> None:
        track_all = load(*(model.path for model in models))
        data.predict(lambda _: track_all, folder)

    return data.stage(name, build, *models, code=("app",))


def f1_on_test(data: TrackingData, golds: Sequence[Grid], track_all: BatchTracker) -> float:
    return data.score("test", golds, [rows_of(track_all([gold.query for gold in golds]))])["f1"].value


def summary_of(results: Sequence[Result]) -> dict[str, Any]:
    return {
        f"{each.data}, {each.split}": {name: round(score.value, 2) for name, score in each.scores.items()}
        for each in results
    }


def write_card(folder: Path, name: str, **values: Any) -> None:
    write_text(folder / "MODEL_CARD.md", template(f"cards/{name}.md").render(label=score_label, **values))
