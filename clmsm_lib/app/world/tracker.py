"""The world model as a tracker, and its folder."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from pydantic import BaseModel, PositiveInt
from torch import Tensor, nn

from clmsm_lib import shipped
from clmsm_lib.app.lowest_layers import Memory
from clmsm_lib.app.stored import HEAD, read_manifest, save_head
from clmsm_lib.app.world.decisions import Decision
from clmsm_lib.app.world.entities import followed, mentions_naming, occurrences
from clmsm_lib.app.world.interpreter import Interpreter
from clmsm_lib.app.world.linker import Linker
from clmsm_lib.app.world.mentions import Mention, Text, listed_mention, mentions_of
from clmsm_lib.app.world.network import Scores
from clmsm_lib.app.world.reader import Reader, ReaderConfig
from clmsm_lib.app.world.sentences import Sentence, sentences_of
from clmsm_lib.app.world.vectors import WordVectors
from clmsm_lib.data.ingredients import listed_names
from clmsm_lib.procedure import Followed, Grid, Procedure
from clmsm_lib.storage import WORLD
from clmsm_lib.training.devices import best_device
from clmsm_lib.training.encoders import load_weights

FORMAT, VERSION = "world model", 2
_NAMED = 0.003  # the least chance of being a thing at which the last word of an entity's name is one
_UNUSED = 2  # the weight of the listed ingredients that no mention has meant yet


class _FirstConfig(BaseModel):
    """Version 1 has no adapters and no linker. It has a head for each fold, and one more."""

    base: str
    layers: PositiveInt
    folds: PositiveInt


class _Manifest(BaseModel):
    settings: ReaderConfig | _FirstConfig
    calibration: tuple[float, float]


class Reading(NamedTuple):
    """For each sentence: its words, the action heads' chances, and the vectors that the linker reads."""

    text: list[Sentence]
    chances: list[Scores]
    vectors: list[Tensor]

    def mentions(self, names: Sequence[str] = ()) -> Text:
        """For each sentence. An occurrence of one of `names` is a mention, unless that is very unlikely."""
        return [
            mentions_of(sentence, chances, vectors, _named(names, sentence, chances))
            for sentence, chances, vectors in zip(*self, strict=True)
        ]

    def style(self, sentences: int | None = None) -> Tensor:
        """[2H + 1]: the mean vector of the sentences' first words, that of all words, and a constant."""
        vectors = self.vectors[:sentences]
        first, every = torch.stack([each[0] for each in vectors]), torch.cat(vectors)
        return torch.cat([first.mean(0), every.mean(0), every.new_ones(1)])

    def misses(self, name: str, text: Text) -> bool:
        """Whether `mentions` would find more with this name than it did in `text`."""
        return any(
            not any(each.first <= at <= each.last for each in mentions)
            for sentence, chances, mentions in zip(self.text, self.chances, text, strict=True)
            for at in _named([name], sentence, chances)
        )


def _named(names: Iterable[str], sentence: Sentence, chances: Scores) -> list[int]:
    ends = (at for name in names for at in occurrences(name, sentence))
    return [at for at in ends if 1 - chances.kinds[at, 0] > _NAMED]


class WorldModel(nn.Module):
    """`calibration` is the slope and the intercept that turn an event's log-odds into its confidence's.

    `linked` gives the vectors that the linker was trained over, if those are not the reader's.
    """

    def __init__(self, config: ReaderConfig, calibration: Sequence[float] = (1, 0)) -> None:
        super().__init__()
        self.reader, self.calibration = Reader(config), tuple(calibration)
        self.linker = Linker(self.reader.encoder.width).to(best_device())
        self.linked: WordVectors | None = None
        self.eval()

    def read(self, procedure: Procedure, memory: Memory | None = None) -> Reading:
        text = sentences_of(procedure.steps)
        vectors = self.reader.encoder.read(text, memory)
        return Reading(
            text, self.reader.heads.chances(vectors), self.linked.read(text) if self.linked else vectors
        )

    def is_commands(self, procedure: Procedure, reading: Reading | None = None) -> bool:
        """Whether a text tells someone what to do. The others describe a process, such as erosion."""
        reading = reading or self.read(procedure)
        if not reading.text:
            return False
        return bool(procedure.ingredients) or float(reading.style() @ self.reader.heads.commands) > 0

    def naming(self, names: Iterable[str], text: Text) -> dict[str, list[Mention]]:
        """Each name's mentions. One that the text lacks is a mention by itself, before the first step."""
        mentions = [each for own in text for each in own]
        found = {name: mentions_naming(name, mentions) for name in names}
        for name, own in found.items():
            if not own and (words := sentences_of([name])[:1]):
                (vectors,) = (self.linked or self.reader.encoder).read(words)
                own.append(listed_mention(words[0], vectors))
        return found

    def track(self, procedure: Procedure, entities: Sequence[str], reading: Reading | None = None) -> Grid:
        """No answer depends on the other entities: for one that is not mentioned, the text is run anew."""
        reading = reading or self.read(procedure)
        ingredients = listed_names(procedure.ingredients)
        usual = reading.mentions(ingredients)
        usually_listed = self.naming(ingredients, usual)
        usual_world = cache(lambda: Interpreter(usual, usually_listed, self._decide))

        def track(entity: str) -> Followed:
            text, listed = usual, usually_listed
            if reading.misses(entity, usual):
                text = reading.mentions([*ingredients, entity])
                listed = self.naming(ingredients, text)
            mentions = listed.get(entity) or self.naming([entity], text)[entity]
            if entity not in listed and any(each.is_listed for each in mentions):
                listed = listed | {entity: mentions}
            world = usual_world() if listed is usually_listed else Interpreter(text, listed, self._decide)
            found = followed(entity, mentions, world.meant, len(procedure.steps))
            chances = scaled(np.clip(found.confidences, 0.01, 0.99), *self.calibration)
            return replace(found, confidences=tuple(chances.tolist()))

        return Grid(procedure, tuple(map(track, entities)))

    def _decide(self, decision: Decision) -> list[float]:
        """Some step uses each listed ingredient, which the linker cannot see from one decision.

        So those that no mention has meant yet count together, and for more.
        """
        chances = np.array(self.linker.decide(decision))
        unused = [at for at, each in enumerate(decision.mentions) if each.is_listed]
        unused = [at for at in unused if not decision.candidates[at - 1].holder]
        if unused:
            likeliest, together = max(unused, key=chances.__getitem__), chances[unused].sum()
            chances[unused] = 0
            chances[likeliest] = _UNUSED * together
        return (chances / chances.sum()).tolist()


def scaled(chances: np.ndarray, slope: float, intercept: float) -> np.ndarray:
    return 1 / (1 + np.exp(-slope * np.log(chances / (1 - chances)) - intercept))


def save_world(model: WorldModel, folder: Path, summary: dict[str, Any]) -> None:
    manifest = {"settings": model.reader.config.model_dump(), "calibration": model.calibration, **summary}
    save_head(model, FORMAT, manifest, folder, VERSION)


def load_world(folder: Path) -> WorldModel:
    """A model of version 1 keeps its action heads, and takes the rest from the shipped model."""
    manifest = read_manifest(folder, FORMAT, _Manifest, VERSION)
    if isinstance(config := manifest.settings, ReaderConfig):
        model = WorldModel(config, manifest.calibration)
        load_weights(model, folder / HEAD, FORMAT)
        return model
    model = WorldModel(
        ReaderConfig(base=config.base, layers=config.layers, adapted=0, heads=config.folds + 1)
    )
    load_weights(model.reader.heads, folder / HEAD, FORMAT)
    ours = load_world(shipped.folder("tracker") / WORLD)
    model.linker, model.linked, model.calibration = ours.linker, ours.reader.encoder, ours.calibration
    model.reader.heads.commands = ours.reader.heads.commands
    return model
