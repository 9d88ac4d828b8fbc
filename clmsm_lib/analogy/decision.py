"""From all of a procedure's candidates to one consistent grid."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import NamedTuple

from clmsm_lib.analogy.memory import Candidate, correlation_score
from clmsm_lib.analogy.semantics import Semantics, resemblance, stated_place
from clmsm_lib.config import CommonSense, Ranking
from clmsm_lib.procedure import ABSENT, UNKNOWN, Grid, Kind, Procedure, Track, aliases

EXISTS, MISSING, JUST_DESTROYED = "exists", "missing", "just destroyed"
RULES_OFF: dict[str, dict[str, float]] = {
    "inertia": {"inertia": False},
    "collocation": {"collocation": False},
    "existence": {"existence": False},
    "absence": {"absence": False},
    "presence": {"presence_penalty": 0.0},
    "re-existence": {"re_existence_penalty": 0.0},
    "earlier locations": {"earlier_locations": False},
    "containers": {"containers": False},
}
"""The change to `CommonSense` that turns each rule off."""
_SAME_THING = 1.5
_COLLOCATION = "collocation: it is made where its source was"
_EARLIER = "earlier location: the last place to which anything went"


class Evidence(NamedTuple):
    """What the steps say, each taken alone. `candidates` is indexed by participant, then by step from 0."""

    procedure: Procedure
    participants: tuple[str, ...]
    steps: Sequence[Semantics]
    candidates: Sequence[Sequence[Sequence[Candidate]]]


class Plan(NamedTuple):
    """One participant's story. `changes` has an item for each step, `None` where nothing happens."""

    score: float
    exists_at_first: bool
    changes: tuple[Kind | None, ...]


def best_plan(gains: Sequence[Mapping[Kind, float]], mentioned: Sequence[bool], rules: CommonSense) -> Plan:
    """Algorithm 1, repaired: the best sequence of changes for one participant, by dynamic programming.

    It maximises the sum of the changes' gains, less penalties. A tie goes to existing, and to no change.
    """
    scores = {EXISTS: 0.0, MISSING: 0.0}
    pointers: list[dict[str, tuple[str, Kind | None]]] = []
    for offered, named in zip(gains, mentioned, strict=True):
        reached: dict[str, float] = {}
        pointers.append({})
        for kind, gain in ((None, 0.0), *offered.items()):
            for state, score in scores.items():
                following, penalty = _transition(state, kind, named, rules)
                if score + gain - penalty > reached.get(following, -inf):
                    reached[following], pointers[-1][following] = score + gain - penalty, (state, kind)
        scores = reached
    state = max(scores, key=scores.__getitem__)
    total, changes = scores[state], []
    for step in reversed(pointers):
        state, change = step[state]
        changes.append(change)
    return Plan(total, state == EXISTS, tuple(reversed(changes)))


def _transition(state: str, kind: Kind | None, named: bool, rules: CommonSense) -> tuple[str, float]:
    """The next state and the penalty for going there, which is infinite where a constraint forbids it."""
    if kind is None:
        return (EXISTS, 0.0) if state == EXISTS else (MISSING, rules.presence_penalty if named else 0.0)
    if kind == "create":
        if state == EXISTS and rules.existence:
            return EXISTS, inf
        return EXISTS, rules.re_existence_penalty if state == JUST_DESTROYED else 0.0
    following = EXISTS if kind == "move" else JUST_DESTROYED
    return following, inf if state != EXISTS and rules.absence else 0.0


class Reconstruction(NamedTuple):
    """Each participant's states, and by (participant, step) the rule that supplied a place there."""

    states: list[list[str]]
    notes: dict[tuple[int, int], str]
    carriers: dict[tuple[int, int], int]
    """By (participant, step), the container that took it along."""


def reconstruct(decision: "Decision") -> Reconstruction:
    """From the chosen changes to the grid: collocation, inertia, and two rules of our own."""
    names, rules = decision.evidence.participants, decision.rules
    grid = Reconstruction([[UNKNOWN if plan.exists_at_first else ABSENT] for plan in decision.plans], {}, {})
    scene = UNKNOWN
    for step, semantics in enumerate(decision.evidence.steps, start=1):
        changes = [decision.chosen(who, step) for who in range(len(names))]
        scenes = [UNKNOWN if _same(name, scene) or not rules.earlier_locations else scene for name in names]
        for who, (states, change) in enumerate(zip(grid.states, changes, strict=True)):
            _fill_back(states, change.before if change else UNKNOWN, rules)
            stated = stated_place(semantics, who)
            if rules.earlier_locations and not (change and change.after == stated):
                _fill_back(states, stated, rules)
            if change and change.kind == "destroy" and states[-1] == UNKNOWN != scenes[who]:
                _fill_back(states, scene, rules)
                grid.notes[who, step] = _EARLIER
            states.append(_following(states[-1], change, rules))
        sources = [s[-2] for s in grid.states if s[-1] == ABSENT and s[-2] not in (ABSENT, UNKNOWN)]
        for who, (states, change) in enumerate(zip(grid.states, changes, strict=True)):
            if change and change.kind == "create" and states[-1] == UNKNOWN:
                if rules.collocation and sources:
                    states[-1], grid.notes[who, step] = sources[0], _COLLOCATION
                elif scenes[who] != UNKNOWN:
                    states[-1], grid.notes[who, step] = scene, _EARLIER
        if rules.containers:
            _carry(grid, names, changes, step)
        scene = next((change.after for change in changes if change and change.after != UNKNOWN), scene)
    return grid


def _same(name: str, place: str) -> bool:
    """Whether a participant is itself that place."""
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


def _carry(grid: Reconstruction, names: Sequence[str], changes: list[Candidate | None], step: int) -> None:
    """A thing that does not change by itself goes where the participant that holds it goes."""
    for container, move in enumerate(changes):
        if not move or move.kind != "move" or move.after == UNKNOWN:
            continue
        for who, states in enumerate(grid.states):
            if (
                changes[who] is None
                and _same(names[container], states[-1])
                and not _same(names[who], move.after)
            ):
                states[-1], grid.carriers[who, step] = move.after, container
                grid.notes[who, step] = f"container: it goes along with {names[container]}"


@dataclass(frozen=True)
class Decision:
    """A procedure's grid, with all that led to it. `who` is always a participant's position."""

    evidence: Evidence
    ranking: Ranking
    rules: CommonSense

    def score(self, candidate: Candidate) -> float:
        return correlation_score(candidate.probabilities, self.ranking.correlation_weight)

    def gain(self, candidate: Candidate) -> float:
        """By how much a candidate beats no change."""
        for_change = getattr(self.ranking, f"{candidate.kind}_threshold")
        for_places = (len(candidate.probabilities) - 1) * self.ranking.place_threshold
        return self.score(candidate) - (for_change + for_places)

    @cached_property
    def offers(self) -> list[list[dict[Kind, Candidate]]]:
        """For each participant and step, the best candidate of each kind."""
        return [
            [{each.kind: each for each in sorted(step, key=self.gain)} for step in own]
            for own in self.evidence.candidates
        ]

    def plan(self, who: int, rules: CommonSense) -> Plan:
        gains = [{kind: self.gain(each) for kind, each in step.items()} for step in self.offers[who]]
        return best_plan(gains, [bool(step.mentions[who]) for step in self.evidence.steps], rules)

    @cached_property
    def plans(self) -> list[Plan]:
        return [self.plan(who, self.rules) for who in range(len(self.offers))]

    def chosen(self, who: int, step: int) -> Candidate | None:
        """The candidate that stands. Steps count from 1."""
        kind = self.plans[who].changes[step - 1]
        return self.offers[who][step - 1][kind] if kind else None

    def favourite(self, who: int, step: int) -> Candidate | None:
        """The candidate that would stand if the step were alone."""
        best = max(self.offers[who][step - 1].values(), key=self.gain, default=None)
        return best if best and self.gain(best) > 0 else None

    @cached_property
    def reconstruction(self) -> Reconstruction:
        return reconstruct(self)

    @cached_property
    def grid(self) -> Grid:
        tracks = zip(self.evidence.participants, self.reconstruction.states, strict=True)
        return Grid(self.evidence.procedure, tuple(Track(name, tuple(states)) for name, states in tracks))
