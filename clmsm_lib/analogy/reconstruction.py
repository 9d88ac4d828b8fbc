"""From each participant's chosen changes to the grid: collocation, inertia, and two rules of our own."""

from collections.abc import Sequence
from typing import NamedTuple

from clmsm_lib.analogy.mentions import resemblance
from clmsm_lib.analogy.retrieval import Candidate
from clmsm_lib.config.analogy import CommonSense
from clmsm_lib.procedure import ABSENT, UNKNOWN, aliases

_SAME_THING = 1.5
_EARLIER = "earlier location: the last place to which anything went"


class Reconstruction(NamedTuple):
    """Each participant's states, and by (participant, step) the rule that supplied a place there."""

    states: list[list[str]]
    notes: dict[tuple[int, int], str]
    carriers: dict[tuple[int, int], int]
    """By (participant, step), the container that took it along."""


def reconstruct(
    names: Sequence[str],
    exist_at_first: Sequence[bool],
    chosen: Sequence[Sequence[Candidate | None]],
    stated_places: Sequence[Sequence[str]],
    rules: CommonSense,
) -> Reconstruction:
    """`chosen` is indexed by step, then by participant; `stated_places` the other way round."""
    grid = Reconstruction([[UNKNOWN if exists else ABSENT] for exists in exist_at_first], {}, {})
    scene = UNKNOWN
    for step, changes in enumerate(chosen, start=1):
        scenes = [UNKNOWN if _is(name, scene) or not rules.earlier_locations else scene for name in names]
        for who, (states, change) in enumerate(zip(grid.states, changes, strict=True)):
            _fill_back(states, change.before if change else UNKNOWN, rules)
            if rules.earlier_locations and not (change and change.after == stated_places[who][step - 1]):
                _fill_back(states, stated_places[who][step - 1], rules)
            if change and change.kind == "destroy" and states[-1] == UNKNOWN != scenes[who]:
                _fill_back(states, scene, rules)
                grid.notes[who, step] = _EARLIER
            states.append(_following(states[-1], change, rules))
        sources = [s[-2] for s in grid.states if s[-1] == ABSENT and s[-2] not in (ABSENT, UNKNOWN)]
        for who, (states, change) in enumerate(zip(grid.states, changes, strict=True)):
            if change and change.kind == "create" and states[-1] == UNKNOWN:
                if rules.collocation and sources:
                    states[-1], grid.notes[who, step] = (
                        sources[0],
                        "collocation: it is made where its source was",
                    )
                elif scenes[who] != UNKNOWN:
                    states[-1], grid.notes[who, step] = scene, _EARLIER
        if rules.containers:
            _carry(grid, names, changes, step)
        scene = next((change.after for change in changes if change and change.after != UNKNOWN), scene)
    return grid


def _is(name: str, place: str) -> bool:
    return any(resemblance(alias, place.split()) >= _SAME_THING for alias in aliases(name))


def _following(state: str, change: Candidate | None, rules: CommonSense) -> str:
    if change is None:
        return state if rules.inertia or state == ABSENT else UNKNOWN
    return ABSENT if change.kind == "destroy" else change.after


def _fill_back(states: list[str], place: str, rules: CommonSense) -> None:
    """A thing that leaves a place was there, by inertia, for as long as its place has been unknown."""
    for at in reversed(range(0 if rules.inertia else len(states) - 1, len(states))):
        if states[at] != UNKNOWN or place == UNKNOWN:
            break
        states[at] = place


def _carry(
    grid: Reconstruction, names: Sequence[str], changes: Sequence[Candidate | None], step: int
) -> None:
    for container, move in enumerate(changes):
        if move and move.kind == "move" and move.after != UNKNOWN:
            for who, states in enumerate(grid.states):
                if (
                    changes[who] is None
                    and _is(names[container], states[-1])
                    and not _is(names[who], move.after)
                ):
                    states[-1], grid.carriers[who, step] = move.after, container
                    grid.notes[who, step] = f"container: it goes along with {names[container]}"
