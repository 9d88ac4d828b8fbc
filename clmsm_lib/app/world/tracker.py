"""The world model as a tracker: its folder, its training, and the choice between it and a grid tracker."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor

from clmsm_lib.app.settings import WorldSettings
from clmsm_lib.app.world.ingredients import listed_names
from clmsm_lib.app.world.labels import Labels
from clmsm_lib.app.world.mentions import mentions_of, weights_of
from clmsm_lib.app.world.network import Committee, WordVectors
from clmsm_lib.app.world.play import Play
from clmsm_lib.app.world.sentences import sentences_of
from clmsm_lib.config import Speed
from clmsm_lib.procedure import BatchTracker, Grid, Procedure, Query
from clmsm_lib.storage import MANIFEST, read_versioned, write_versioned
from clmsm_lib.training.devices import best_device
from clmsm_lib.training.encoders import load_weights
from clmsm_lib.training.schedule import examples_of, of_like_length

FORMAT, VERSION = "world model", 1
_HEAD = "head.safetensors"
_SENTENCES_AN_UPDATE = 24


class WorldModel:
    """`calibration` is the slope and the intercept that turn an event's log-odds into its confidence's."""

    def __init__(self, settings: WorldSettings, calibration: Sequence[float] = (1, 0)) -> None:
        self.settings, self.calibration = settings, calibration
        self.vectors = WordVectors(settings.base, settings.layers)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            self.heads = Committee(self.vectors.encoder.table.shape[1], settings.folds + 1)
        self.heads.to(best_device()).eval()

    def suits(self, procedure: Procedure) -> bool:
        """Whether a text tells someone what to do. The others describe a process, such as erosion."""
        if not (text := sentences_of(procedure.steps)):
            return False
        return bool(procedure.ingredients) or float(self.vectors.style(text) @ self.heads.commands) > 0

    def track(self, procedure: Procedure, entities: Sequence[str], read: Sequence[Tensor] = ()) -> Grid:
        """`read` are the sentences' word vectors, if they are at hand."""
        text, listed = sentences_of(procedure.steps), listed_names(procedure.ingredients)
        chances, weights = self.heads.chances(read or self.vectors(text)), weights_of([*entities, *listed])
        play = Play(
            [*entities, *listed], [mentions_of(*each, weights) for each in zip(text, chances, strict=True)]
        )
        tracks = (play.followed(name, len(procedure.steps)) for name in entities)
        return Grid(procedure, tuple(replace(own, confidences=self._sure(own.confidences)) for own in tracks))

    def track_all(self, queries: Sequence[Query], otherwise: BatchTracker) -> list[Grid]:
        """The texts that it does not suit go to another tracker, which is not called if there are none."""
        taken = [self.suits(procedure) for procedure, _ in queries]
        left = [query for query, own in zip(queries, taken, strict=True) if not own]
        others = iter(otherwise(left) if left else ())
        return [
            self.track(*query) if own else next(others) for query, own in zip(queries, taken, strict=True)
        ]

    def _sure(self, chances: Sequence[float]) -> tuple[float, ...]:
        (slope, intercept), own = self.calibration, np.clip(chances, 0.01, 0.99)
        return tuple((1 / (1 + np.exp(-slope * np.log(own / (1 - own)) - intercept))).tolist())

    def learn(
        self,
        examples: Sequence[tuple[Tensor, Labels]],
        member: int,
        speed: Speed,
        folder: Path,
        least: int = 0,
    ) -> None:
        """Train one head in place, on sentences' vectors and labels, for at `least` so many updates."""
        from clmsm_lib.training.loop import Task, Update, train

        groups = of_like_length([len(vectors) for vectors, _ in examples], _SENTENCES_AN_UPDATE, member)

        def update(number: int, *_: int) -> Update:
            batch = [examples[at] for at in groups[examples_of(number, len(groups), 1, member)[0]]]
            return Update([batch], sum(len(vectors) for vectors, _ in batch))

        updates = max(least, self.settings.epochs * len(groups))
        task = Task(
            f"head-{member + 1}", self.heads.members[member], update, updates, len(groups), seed=member
        )
        train(task, self.settings.optimiser, speed, folder)

    def learn_style(self, commands: Sequence[Procedure], processes: Sequence[Procedure]) -> None:
        """Users also give a step or two, so each text counts once whole and once by its opening."""
        from clmsm_lib.metrics.calibration import logistic_weights

        texts = [sentences_of(each.steps) for each in (*commands, *processes)]
        table = torch.stack([self.vectors.style(own) for text in texts for own in (text, text[:2])])
        is_command = np.arange(len(table)) < 2 * len(commands)
        self.heads.commands.copy_(torch.from_numpy(logistic_weights(table.cpu().numpy(), is_command)))


def save_world(model: WorldModel, folder: Path, summary: dict[str, Any]) -> None:
    about = {"settings": model.settings.model_dump(), "calibration": list(model.calibration)}
    write_versioned(folder / MANIFEST, FORMAT, VERSION, about | summary)
    save_file({name: value.half() for name, value in model.heads.state_dict().items()}, folder / _HEAD)


def load_world(folder: Path) -> WorldModel:
    manifest = read_versioned(folder / MANIFEST, FORMAT, VERSION)
    model = WorldModel(WorldSettings(**manifest["settings"]), manifest["calibration"])
    load_weights(model.heads, folder / _HEAD, FORMAT)
    return model
