"""The world model as a tracker, and its folder."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, PositiveInt
from torch import Tensor

from clmsm_lib.app.stored import HEAD, read_manifest, save_head
from clmsm_lib.app.world.interpreter import Interpreter
from clmsm_lib.app.world.mentions import mentions_of, weights_of
from clmsm_lib.app.world.network import Ensemble, WordVectors
from clmsm_lib.app.world.sentences import sentences_of
from clmsm_lib.data.ingredients import listed_names
from clmsm_lib.procedure import Grid, Procedure
from clmsm_lib.training.devices import best_device
from clmsm_lib.training.encoders import load_weights

FORMAT = "world model"


class WorldConfig(BaseModel):
    """The encoder, and how many of its layers are read. There is a head for each fold, and one more."""

    base: str
    layers: PositiveInt
    folds: PositiveInt


class _Manifest(BaseModel):
    settings: WorldConfig
    calibration: tuple[float, float]


class WorldModel:
    """`calibration` is the slope and the intercept that turn an event's log-odds into its confidence's."""

    def __init__(self, config: WorldConfig, calibration: Sequence[float] = (1, 0)) -> None:
        self.config, self.calibration = config, list(calibration)
        self.vectors = WordVectors(config.base, config.layers)
        self.heads = Ensemble(self.vectors.encoder.table.shape[1], config.folds + 1).to(best_device()).eval()

    def is_commands(self, procedure: Procedure) -> bool:
        """Whether a text tells someone what to do. The others describe a process, such as erosion."""
        if not (text := sentences_of(procedure.steps)):
            return False
        return bool(procedure.ingredients) or float(self.vectors.style(text) @ self.heads.commands) > 0

    def read(self, procedure: Procedure) -> list[Tensor]:
        """The word vectors of each sentence."""
        return self.vectors(sentences_of(procedure.steps))

    def track(self, procedure: Procedure, entities: Sequence[str], vectors: Sequence[Tensor] = ()) -> Grid:
        """`vectors` are what `read` gives, if that is at hand."""
        text, names = sentences_of(procedure.steps), [*entities, *listed_names(procedure.ingredients)]
        chances, weights = self.heads.chances(vectors or self.vectors(text)), weights_of(names)
        world = Interpreter(names, [mentions_of(*each, weights) for each in zip(text, chances, strict=True)])
        tracks = (world.track(name, len(procedure.steps)) for name in entities)
        calibrated = (replace(each, confidences=self._calibrated(each.confidences)) for each in tracks)
        return Grid(procedure, tuple(calibrated))

    def _calibrated(self, chances: Sequence[float]) -> tuple[float, ...]:
        (slope, intercept), own = self.calibration, np.clip(chances, 0.01, 0.99)
        return tuple((1 / (1 + np.exp(-slope * np.log(own / (1 - own)) - intercept))).tolist())


def save_world(model: WorldModel, folder: Path, summary: dict[str, Any]) -> None:
    manifest = {"settings": model.config.model_dump(), "calibration": model.calibration, **summary}
    save_head(model.heads, FORMAT, manifest, folder)


def load_world(folder: Path) -> WorldModel:
    manifest = read_manifest(folder, FORMAT, _Manifest)
    model = WorldModel(manifest.settings, manifest.calibration)
    load_weights(model.heads, folder / HEAD, FORMAT)
    return model
