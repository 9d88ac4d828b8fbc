"""Where-questions: after this step, which vessel holds this entity? What their data sets have in common."""

import re
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from clmsm_lib.procedure import UNKNOWN, Grid, Procedure, Track

Kind = Literal["named", "implied", "carried", "stays"]
"""The step names the entity and its new vessel; only the entity; not the entity; or fills another vessel."""


class Question(NamedTuple):
    """Where an entity is after a step. Steps count from 1. Any of `places` is right."""

    entity: str
    step: int
    places: tuple[str, ...]
    kind: Kind


@dataclass(frozen=True)
class WhereLabels:
    """A procedure's grid, to train on, and its questions, to score by."""

    grid: Grid
    questions: tuple[Question, ...]

    @property
    def split(self) -> str:
        return part_of(self.grid.procedure)


def part_of(procedure: Procedure) -> str:
    bucket = zlib.crc32(procedure.id.encode()) % 20
    return "train" if bucket < 12 else "dev" if bucket < 15 else "test"


class Vessel(NamedTuple):
    """A thing that holds others. Two bowls may have one name, but not one id."""

    id: str
    name: str


@dataclass(frozen=True)
class Scene:
    """After a step: each entity's vessel, the vessels that the step filled, and what it cooked each with."""

    vessels: Mapping[str, Vessel]
    filled: Collection[Vessel]
    appliances: Mapping[str, Vessel] = field(default_factory=dict)


def words_of(text: str) -> list[str]:
    """The words, in lower case and without a final s."""
    return [word.removesuffix("s") for word in re.findall("[a-z]+", text.lower())]


def head_of(name: str) -> str:
    return "".join(words_of(name)[-1:])


def is_named(entity: str, step: str) -> bool:
    own = (word for word in re.findall("[a-z]{3,}", entity.lower()) if word != "and")
    return not set(words_of(step)).isdisjoint(map(head_of, own))


def where_labels(procedure: Procedure, entities: Sequence[str], scenes: Sequence[Scene]) -> WhereLabels:
    """The labels, from a scene for each step. A vessel is unknown until the text has named it."""
    tracks = []
    for entity in entities:
        states = [UNKNOWN]
        for step, scene in enumerate(scenes, start=1):
            vessel = scene.vessels.get(entity)
            states.append(_as_written(vessel.name, procedure.steps[:step]) if vessel else UNKNOWN)
        tracks.append(Track(entity, tuple(states)))
    return WhereLabels(Grid(procedure, tuple(tracks)), tuple(_questions(procedure.steps, entities, scenes)))


def moves_grid(
    procedure: Procedure, questions: Sequence[Question], moves: Mapping[tuple[str, int], Sequence[str]]
) -> Grid:
    """For the questions' entities. `moves` has the names of the new place, if any, by entity and step."""
    tracks = []
    for entity in dict.fromkeys(question.entity for question in questions):
        states = [UNKNOWN]
        for step in range(1, len(procedure.steps) + 1):
            places = moves.get((entity, step), (states[-1],))
            states.append(places[0] if places else UNKNOWN)
        tracks.append(Track(entity, tuple(states)))
    return Grid(procedure, tuple(tracks))


def _as_written(vessel: str, steps: Iterable[str]) -> str:
    """The longest ending of a vessel's name that the steps have, since a tracker points at the text."""
    text, words = "\n".join(steps), words_of(vessel)
    endings = (r"s?[ -]".join(words[start:]) for start in range(len(words)))
    found = (re.search(rf"(?<![a-z]){ending}s?(?![a-z])", text, re.IGNORECASE) for ending in endings)
    return next((match[0].lower() for match in found if match and match[0]), UNKNOWN)


def _questions(steps: Sequence[str], entities: Sequence[str], scenes: Sequence[Scene]) -> Iterator[Question]:
    seen: set[str] = set()
    before: dict[str, Vessel] = {}
    for step, (text, scene) in enumerate(zip(steps, scenes, strict=True), start=1):
        seen.update(words := words_of(text))
        for entity in entities:
            vessel = scene.vessels.get(entity)
            if not vessel or not {head_of(entity), head := head_of(vessel.name)} <= seen:
                continue
            appliance = scene.appliances.get(entity, vessel)
            places = tuple(dict.fromkeys((vessel.name, appliance.name)))
            if vessel != before.get(entity):
                kind: Kind = "named" if head in words else "implied"
                yield Question(entity, step, places, kind if is_named(entity, text) else "carried")
            elif head not in words and any(head_of(other.name) != head for other in scene.filled):
                yield Question(entity, step, places, "stays")
        before.update(scene.vessels)
