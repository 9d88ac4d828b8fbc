"""The antecedent correlation score, and the counts behind its probabilities."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from clmsm_lib.analogy.cases import locations_of
from clmsm_lib.analogy.logic import Semantics
from clmsm_lib.analogy.ontology import Ontology
from clmsm_lib.procedure import Event, Kind

NOTHING = "-"
_ANY = "*"


class Observation(NamedTuple):
    """A participant at the end of `chain` from an event of this `sense`, and what `kind` of change it had.

    With a `place_chain`, the event also had a noun there, which filled this `role` in the change.
    """

    sense: str
    chain: str
    place_chain: str
    kind: str
    role: str


def observe(semantics: Semantics, events: Sequence[Event | None]) -> Iterator[Observation]:
    """Every mention in a labelled step, whether or not its participant changed. `events` has one for each."""
    for reading in semantics.readings:
        for mentions, event in zip(semantics.mentions, events, strict=True):
            for mention in (mention for mention in mentions if mention in reading.arguments):
                seen = Observation(reading.sense, reading.chains[mention], NOTHING, NOTHING, NOTHING)
                seen = seen._replace(kind=event.kind) if event else seen
                yield seen
                places = locations_of(event, mention, semantics) if event else {}
                roles = {reading.chains.get(variable): role for role, variable in places.items()}
                others = (c for v, c in reading.chains.items() if v != mention and v in semantics.phrases)
                for chain in dict.fromkeys(others):
                    yield seen._replace(place_chain=chain, role=roles.get(chain, NOTHING))


def correlation_score(probabilities: Sequence[float], weight: float) -> float:
    """|Ω| + λ Σ P(Ev_c | Ev_a, R), given the probability for each relation R in Ω."""
    return len(probabilities) + weight * sum(probabilities)


class Correlations:
    """P(Ev_c | Ev_a, R). A sense with few observations leans on its parents in the ontology."""

    def __init__(self, observations: Mapping[Observation, int], ontology: Ontology, smoothing: float) -> None:
        self._ontology, self._smoothing = ontology, smoothing
        self._counts: Counter[tuple[str, ...]] = Counter()
        for (sense, chain, place_chain, kind, role), count in observations.items():
            for concept in (sense, *ontology.parents(sense), _ANY):
                self._counts[concept, chain, place_chain] += count
                self._counts[concept, chain, place_chain, kind, role] += count
            self._counts[place_chain, kind] += count
            self._counts[_ANY, place_chain, kind, role] += count

    def of_change(self, sense: str, chain: str, kind: Kind) -> float:
        """That the participant at the end of `chain` changes in this way."""
        context, outcome = (chain, NOTHING), (kind, NOTHING)
        prior = self._counts[_ANY, *context, *outcome] / (self._counts[_ANY, *context] + self._smoothing)
        return self._smoothed(sense, context, outcome, prior)

    def of_place(self, sense: str, chain: str, kind: Kind, place_chain: str, role: str) -> float:
        """That it does so, and that the noun at the end of `place_chain` is where from, or where to."""
        share = self._counts[_ANY, place_chain, kind, role] / (
            self._counts[place_chain, kind] + self._smoothing
        )
        return self._smoothed(
            sense, (chain, place_chain), (kind, role), share * self.of_change(sense, chain, kind)
        )

    def _smoothed(
        self, sense: str, context: tuple[str, str], outcome: tuple[str, str], prior: float
    ) -> float:
        def shrunk(hits: float, trials: float, towards: float) -> float:
            return (hits + self._smoothing * towards) / (trials + self._smoothing)

        hits, trials = self._counts[sense, *context, *outcome], self._counts[sense, *context]
        siblings = [
            shrunk(self._counts[parent, *context, *outcome] - hits, others, prior)
            for parent in self._ontology.parents(sense)
            if (others := self._counts[parent, *context] - trials)
        ]
        return shrunk(hits, trials, sum(siblings) / len(siblings) if siblings else prior)
