"""The settings under `best`: of `clmsm retrain`, and of `clmsm finetune FILE`."""

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from clmsm_lib.config import Section, Settings, validated

SHIPPED_BASE = "deepset/roberta-base-squad2"


class TrainingPhase(Section):
    labelled_passes: NonNegativeInt = 0
    """Passes over model-labelled procedures in each epoch. They do not help the grid tracker on ProPara."""


class WorldSettings(Section):
    epochs: PositiveInt = 6
    """Of each action head, and of the linker."""
    adapter_epochs: NonNegativeInt = 1
    """With none, the encoder gets no adapters."""
    heads: PositiveInt = 3
    model_labelled: bool = True
    """Learn from the model-labelled procedures too, and not only from people's annotations."""


class TeachingRates(Section):
    learning_rate: PositiveFloat = 1e-4
    head_learning_rate: PositiveFloat = 5e-4
    """For the grid tracker's heads, and for all that the world model learns."""


class TeachingSettings(Section):
    epochs: PositiveInt = 8
    optimiser: TeachingRates = TeachingRates()


class BestSettings(Section):
    base: str = SHIPPED_BASE
    """The encoder under the grid tracker, the world model and the entity proposer."""
    default: TrainingPhase = TrainingPhase()
    """The grid tracker's training."""
    idiomatic: TrainingPhase = TrainingPhase()
    """Its second phase, on the procedures in the idiom of published text. With no passes, there is none."""
    world: WorldSettings = WorldSettings()
    own_data: TeachingSettings = TeachingSettings()
    """For `clmsm finetune FILE`."""


def best_settings(settings: Settings) -> BestSettings:
    """The defaults, with what a profile or an override has put under `best`."""
    return validated(BestSettings, settings.best, settings.name, "best.")
