"""The settings under `best`: of `clmsm retrain`, and of `clmsm finetune FILE`."""

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveInt,
)

from clmsm_lib.config import Optimiser, Section, Settings, TrackerSettings, merged, validated
from clmsm_lib.tracking.adapters import Adapters
from clmsm_lib.tracking.decoding import Decoding


class Course(Section):
    """Training on ProPara, with its workers' answers, and on model-labelled procedures."""

    epochs: PositiveInt = 3
    propara_passes: PositiveInt = 2
    """In each epoch."""
    labelled_passes: NonNegativeInt = 1
    """Over the model-labelled procedures, in each epoch."""
    optimiser: Optimiser = Optimiser(learning_rate=3.5e-4, head_learning_rate=7e-4, warmup=0.06)


class Member(Course):
    """A one-pass tracker with adapters, which is one of the best system's members."""

    adapters: Adapters = Adapters()


class ProposalSettings(Section):
    base: str = Adapters().base
    layers: PositiveInt = 5
    epochs: PositiveInt = 4
    optimiser: Optimiser = Optimiser(learning_rate=1.5e-3, warmup=0.05)
    threshold: float = -1
    """The log-odds above which a phrase is proposed."""


class WorldSettings(Section):
    base: str = ""
    """Empty for the grid tracker's, `best.default.adapters.base`, so that `track` needs one base model."""
    layers: PositiveInt = 5
    """The most of its lowest layers that are read."""
    epochs: PositiveInt = 7
    optimiser: Optimiser = Optimiser(learning_rate=3e-3, warmup=0.05, weight_decay=0.05)
    folds: int = Field(default=3, ge=2)
    """It has a head for each fold of its cross-validation, and one that learns from all of them."""
    model_labelled: bool = True
    """Learn from the model-labelled procedures too, and not only from CURD and X-WLP."""


class Ensemble(Section):
    default_seeds: PositiveInt = 3
    """Members that are trained as `best.default` says."""
    large: Member = Member(
        adapters=Adapters(base="FacebookAI/roberta-large", frozen_layers=9),
        labelled_passes=0,
        optimiser=Optimiser(learning_rate=3e-4, head_learning_rate=7e-4, warmup=0.06),
    )
    draws: PositiveInt = 96
    """Grids that are drawn from each member."""


class BestSettings(Section):
    """Of `clmsm retrain`, and of `clmsm finetune FILE`."""

    default: Member = Member(labelled_passes=0)
    """The model-labelled procedures do not help it on ProPara."""
    idiomatic: Course = Course(
        epochs=1,
        propara_passes=1,
        labelled_passes=0,
        optimiser=Optimiser(learning_rate=2.5e-4, head_learning_rate=7e-4, warmup=0.05),
    )
    """A second phase, on the procedures in the idiom of published text, unless `labelled_passes` is 0."""
    decoding: Decoding = Decoding(move_bonus=0.5, unknown_penalty=1)
    entities: ProposalSettings = ProposalSettings()
    world: WorldSettings = WorldSettings()
    ensemble: Ensemble = Ensemble()
    own_data: TrackerSettings = TrackerSettings(
        epochs=8, optimiser=Optimiser(learning_rate=1e-4, head_learning_rate=5e-4, warmup=0.1)
    )
    """For `clmsm finetune FILE`."""


def best_settings(settings: Settings) -> BestSettings:
    """The defaults, with what a profile or an override has put under `best`."""
    return validated(BestSettings, merged(BestSettings().model_dump(), settings.best), settings.name, "best.")
