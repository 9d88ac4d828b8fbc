"""The types that every part of the package speaks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

ABSENT = "-"
"""The state of an entity that does not exist."""
UNKNOWN = "?"
"""The state of an entity that exists in an unknown place."""
UNLABELLED = ""
"""A cell that a sparsely labelled data set says nothing about. No tracker predicts it."""

Kind = Literal["create", "move", "destroy"]


@dataclass(frozen=True)
class Procedure:
    """A text in steps. Procedures with the same `topic` stay together in cross-validation."""

    steps: tuple[str, ...]
    title: str = ""
    ingredients: tuple[str, ...] = ()
    id: str = ""
    topic: str = ""


@dataclass(frozen=True)
class Event:
    """A change of state in one step. Steps count from 1.

    `confidence` is the chance that its step, its kind and `after` are all right, if the tracker can tell.
    """

    step: int
    kind: Kind
    before: str
    after: str
    confidence: float | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Track:
    """One entity's states: before the first step, and after each. `name` may list aliases, parted by `;`."""

    name: str
    states: tuple[str, ...]
    confidences: tuple[float, ...] = field(default=(), compare=False, repr=False)
    """None at all, or one for each step. Only those of events mean anything."""

    @property
    def events(self) -> tuple[Event, ...]:
        return tuple(
            Event(step, kind, before, after, self.confidences[step - 1] if self.confidences else None)
            for step, (before, after) in enumerate(pairwise(self.states), start=1)
            if (kind := kind_of_change(before, after))
        )


@dataclass(frozen=True, eq=False)
class Followed(Track):
    """A track that also has, for each state, all that holds the entity, innermost first."""

    within: tuple[tuple[str, ...], ...] = field(default=(), repr=False)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Track) and (self.name, self.states) == (other.name, other.states)

    __hash__ = Track.__hash__


@dataclass(frozen=True)
class Grid:
    """What is where after each step of a procedure: a gold answer or a prediction."""

    procedure: Procedure
    tracks: tuple[Track, ...]

    def __post_init__(self) -> None:
        expected = len(self.procedure.steps) + 1
        for track in self.tracks:
            if len(track.states) != expected:
                raise ValueError(
                    f"{track.name!r} has {len(track.states)} states, but {expected - 1} steps need {expected}"
                )

    @property
    def entities(self) -> tuple[str, ...]:
        return tuple(track.name for track in self.tracks)

    @property
    def query(self) -> "Query":
        """All that a tracker may see of a gold grid."""
        return self.procedure, self.entities


Query = tuple[Procedure, Sequence[str]]
Tracker = Callable[[Procedure, Sequence[str]], Grid]
"""Turns a procedure and its entities' names into a grid."""
BatchTracker = Callable[[Sequence[Query]], list[Grid]]


def aliases(name: str) -> tuple[str, ...]:
    """The names in `"flow of electrons ; electricity"`."""
    return tuple(alias.strip() for alias in name.split(";"))


def kind_of_change(before: str, after: str) -> Kind | None:
    if before == after or UNLABELLED in (before, after):
        return None
    if before == ABSENT:
        return "create"
    return "destroy" if after == ABSENT else "move"


def topic_folds(grids: Sequence[Grid], count: int) -> list[int]:
    """Each grid's fold. A topic stays whole, and goes, largest first, to the smallest fold."""
    topics = [grid.procedure.topic or f"procedure {at}" for at, grid in enumerate(grids)]
    sizes, fold_of = [0] * count, {}
    for topic in sorted(set(topics), key=lambda topic: (-topics.count(topic), topic)):
        fold_of[topic] = sizes.index(min(sizes))
        sizes[fold_of[topic]] += topics.count(topic)
    return [fold_of[topic] for topic in topics]
