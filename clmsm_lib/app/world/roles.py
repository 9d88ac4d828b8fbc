"""What annotations say each step does with each thing: the labels that the world model learns from."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from clmsm_lib.procedure import ABSENT, UNKNOWN, Grid, Procedure, Track, aliases

Kind = Literal["ingredient", "mixture", "part", "vessel", "place"]
"""A `mixture` is a new name for what is already there, and a `part` separates from it. What is put in a
`place` takes its vessel along."""
Fate = Literal["stays", "joins", "starts", "leaves", "ends"]
"""Where the sentence names no destination: a thing `joins` what is being worked on, `starts` a new mixture,
`leaves` for an unknown place, or `ends`."""

STUFF: tuple[Kind, ...] = ("ingredient", "mixture", "part")
UNJOINED: tuple[Fate, ...] = ("stays", "leaves", "ends")
"""The fates of a thing that may go wherever its sentence says, but joins nothing that is left understood."""
# No annotation tells a place from a vessel, so these training locations are model-labelled as places.
_PLACES = frozenset(
    """attic autoclave balcony basement bath bedroom bench benchtop broiler cabinet car cellar centrifuge
    closet counter countertop cupboard cycler dark dehydrator desiccator desk dishwasher floor freezer fridge
    furnace garage greenhouse hallway hob hood ice incubator loft microcentrifuge microfuge microwave oven
    pantry patio refrigerator room rotator rotor shaker shed shelf stirrer stove table thermocycler
    ultracentrifuge windowsill workbench worktop yard""".split()
)


@dataclass(frozen=True)
class Role:
    """One thing in one step. `names` are the phrases that the step may use for it, with their possible kinds.

    `into` are the keys of other roles, any of which is right as its destination. If the sentence names none
    of them, one of `fates` is right; no fate means that the annotation does not say. `along` says whether it
    takes along what it was lying with. It `meets` the roles that it is mixed with, whichever of them moves.
    """

    names: Mapping[str, Sequence[Kind]]
    into: Sequence[str] = ()
    fates: Sequence[Fate] = ("stays",)
    source: str | None = None
    along: bool | None = None
    meets: Sequence[str] = ()


@dataclass(frozen=True)
class Annotated:
    """For each step, its roles by key. `members` has the ids that a key stands for, if not just itself.

    Two roles that share an id are one thing, or one is made of the other. That can be relied on only if the
    annotation `tells_apart` things of one name, and knows one thing under two names.
    """

    procedure: Procedure
    steps: Sequence[Mapping[str, Role]]
    members: Mapping[str, Collection[str]] = field(default_factory=dict)
    tells_apart: bool = True


def holder_kind(name: str) -> tuple[Kind, ...]:
    words = re.findall("[a-z]+", name.lower())
    return ("place",) if _PLACES.intersection(words[-1:]) and "dutch" not in words else ("vessel",)


def annotated_grid(grid: Grid, mixing_destroys: bool = False) -> Annotated:
    """With `mixing_destroys`, a thing that ends just as another begins may only have been mixed into it."""
    steps = []
    holders = {state for track in grid.tracks for state in track.states} - {ABSENT, UNKNOWN}
    moves = Counter(
        event for track in grid.tracks for event in track.events if holders >= {event.before, event.after}
    )
    together = {track.name for track in grid.tracks if any(moves[event] > 1 for event in track.events)}
    for step in range(1, len(grid.procedure.steps) + 1):
        roles = {f"in {name}": Role({name: holder_kind(name)}, fates=()) for name in sorted(holders)}
        begins = any(track.states[step - 1] == ABSENT != track.states[step] for track in grid.tracks)
        for track in grid.tracks:
            held = [name for name in aliases(track.name) if roles.pop(f"in {name}", None)]
            role = _role(grid, track, step, mixing_destroys and begins, bool(held), track.name in together)
            roles |= dict.fromkeys([f"in {name}" for name in held[:1]] or [track.name], role)
        steps.append(roles)
    return Annotated(grid.procedure, steps)


def _role(grid: Grid, track: Track, step: int, may_be_mixed: bool, holds: bool, is_stuff: bool) -> Role:
    before, after = track.states[step - 1 : step + 1]
    others = [other for other in grid.tracks if other is not track]
    kinds: tuple[Kind, ...] = ("ingredient",) if is_stuff else ("ingredient", "vessel")
    kinds = ("mixture",) if track.states[0] == ABSENT else kinds
    names = dict.fromkeys(aliases(track.name), (*kinds, "vessel", "place") if holds else kinds)
    if before == after:
        return Role(names, fates=() if after == ABSENT else ("stays",))
    if after == ABSENT:
        return Role(names, fates=() if may_be_mixed else ("ends",))
    beside = [other.states[step] == after for other in others if other.states[step - 1] == before]
    source = f"in {before}" if before not in (ABSENT, UNKNOWN) else None
    along = all(beside) if source and beside else None
    if after == UNKNOWN:
        return Role(names, fates=("stays",) if before == ABSENT else ("leaves",), source=source, along=along)
    hosts = [other.name for other in others if other.states[step - 1] == after == other.states[step]]
    fates: tuple[Fate, ...] = ("joins", "stays") if before == ABSENT else ("joins",)
    return Role(names, [f"in {after}", *hosts], fates, source, along)
