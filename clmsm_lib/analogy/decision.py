"""From all of a procedure's candidates to one consistent grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from clmsm_lib.analogy.programme import Plan, best_plan
from clmsm_lib.analogy.ranking import correlation_score
from clmsm_lib.analogy.reconstruction import Reconstruction, reconstruct
from clmsm_lib.analogy.retrieval import Candidate
from clmsm_lib.config.analogy import CommonSense, Ranking
from clmsm_lib.procedure import Grid, Kind, Procedure, Track


@dataclass(frozen=True)
class Evidence:
    """What the steps say, each taken alone. The tables are indexed by participant, then by step from 0."""

    procedure: Procedure
    participants: tuple[str, ...]
    candidates: Sequence[Sequence[Sequence[Candidate]]]
    mentioned: Sequence[Sequence[bool]]
    stated_places: Sequence[Sequence[str]]
    tied: Sequence[Sequence[bool]]
    """Whether a mention is within reach of an event."""


@dataclass(frozen=True)
class Decision:
    evidence: Evidence
    ranking: Ranking
    rules: CommonSense

    def score(self, candidate: Candidate) -> float:
        return correlation_score(candidate.probabilities, self.ranking.correlation_weight)

    def gain(self, candidate: Candidate) -> float:
        """By how much a candidate beats no change."""
        places = len(candidate.probabilities) - 1
        threshold = (
            getattr(self.ranking, f"{candidate.kind}_threshold") + places * self.ranking.place_threshold
        )
        return self.score(candidate) - threshold

    @cached_property
    def offers(self) -> list[list[dict[Kind, Candidate]]]:
        """For each participant and step, the best candidate of each kind."""
        return [
            [{each.kind: each for each in sorted(step, key=self.gain)} for step in own]
            for own in self.evidence.candidates
        ]

    def plan(self, who: int, rules: CommonSense) -> Plan:
        gains = [{kind: self.gain(each) for kind, each in step.items()} for step in self.offers[who]]
        return best_plan(gains, self.evidence.mentioned[who], rules)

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
        names, steps = self.evidence.participants, range(1, len(self.evidence.procedure.steps) + 1)
        chosen = [[self.chosen(who, step) for who in range(len(names))] for step in steps]
        return reconstruct(
            names,
            [plan.exists_at_first for plan in self.plans],
            chosen,
            self.evidence.stated_places,
            self.rules,
        )

    @cached_property
    def grid(self) -> Grid:
        tracks = zip(self.evidence.participants, self.reconstruction.states, strict=True)
        return Grid(self.evidence.procedure, tuple(Track(name, tuple(states)) for name, states in tracks))
