"""Sentence-level predictions: cases are retrieved cheaply, then mapped onto the sentence by analogy."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from clmsm_lib.analogy.cases import KINDS, QueryCase
from clmsm_lib.analogy.core import FROM, TO
from clmsm_lib.analogy.logic import ISA, LOCATION, PARTICIPANT, Form, Reading, Semantics
from clmsm_lib.analogy.memory import Memory
from clmsm_lib.analogy.ontology import Ontology
from clmsm_lib.analogy.ranking import Correlations
from clmsm_lib.analogy.structure_mapping import Term, structure_map
from clmsm_lib.errors import InputError
from clmsm_lib.procedure import UNKNOWN, Kind

Shape = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Candidate:
    """A change that one case suggests for one participant in one step.

    `correspondences` takes the case's variables and its sense to the sentence's. `probabilities` has
    P(Ev_c | Ev_a, R) for each role in `inference`.
    """

    kind: Kind
    before: str
    after: str
    case: QueryCase
    correspondences: Mapping[str, str]
    inference: tuple[Form, ...]
    probabilities: tuple[float, ...]


class Retriever:
    def __init__(self, memory: Memory, ontology: Ontology, smoothing: float) -> None:
        if memory.ontology != ontology.label:
            raise InputError(
                f"The cases were made with {memory.ontology}, but the tracker has {ontology.label}. "
                "Use the same ontology for both."
            )
        self._ontology = ontology
        self._correlations = Correlations(memory.observations, ontology, smoothing)
        self._index: dict[str, dict[Shape, dict[str, QueryCase]]] = {}
        for case in memory.cases:
            shapes = self._index.setdefault(case.chains[0][1], {})
            shapes.setdefault(case.chains, {}).setdefault(case.sense, case)
        self._concepts: dict[str, frozenset[str]] = {}

    def candidates(self, semantics: Semantics) -> list[list[Candidate]]:
        """For each participant, the likeliest candidate for each distinct consequent."""
        found: list[dict[tuple[str, ...], Candidate]] = [{} for _ in semantics.mentions]
        for reading in semantics.readings:
            for mentions, best in zip(semantics.mentions, found, strict=True):
                for mention in (mention for mention in mentions if mention in reading.arguments):
                    for new in self._mapped(reading, mention, semantics.phrases):
                        old = best.setdefault((new.kind, new.before, new.after), new)
                        if sum(new.probabilities) > sum(old.probabilities):
                            best[new.kind, new.before, new.after] = new
        return [list(best.values()) for best in found]

    def shortlist(self, reading: Reading, mention: str) -> Iterator[QueryCase]:
        """The cheap first stage, which compares contents and aligns no variables.

        Of the cases whose chains of relations all occur in the reading, and whose sense shares a parent with
        the reading's, it keeps the closest for each way of filling the consequent.
        """
        present = set(reading.chains.values())
        for shape, cases in self._index.get(reading.chains[mention], {}).items():
            if all(chain in present for _, chain in shape):
                closest = max(cases, key=lambda sense: self._kinship(sense, reading.sense))
                if self._kinship(closest, reading.sense):
                    yield cases[closest]

    def _akin(self, one: Term, other: Term) -> bool:
        return self._kinship(str(one), str(other)) > 0

    def _kinship(self, one: str, other: str) -> float:
        """The cosine of two senses' content vectors, which hold each sense and its parents."""
        ours, theirs = self._content(one), self._content(other)
        return len(ours & theirs) / (len(ours) * len(theirs)) ** 0.5

    def _content(self, sense: str) -> frozenset[str]:
        if sense not in self._concepts:
            self._concepts[sense] = frozenset([sense, *self._ontology.parents(sense)])
        return self._concepts[sense]

    def _mapped(self, reading: Reading, mention: str, phrases: Mapping[str, str]) -> Iterator[Candidate]:
        places = [noun for noun in reading.chains if noun != mention and noun in phrases]
        target = [(ISA, reading.event, reading.sense), (ISA, mention, PARTICIPANT), *reading.relations]
        target += [(ISA, place, LOCATION) for place in places]
        for case in self.shortlist(reading, mention):
            analogies = structure_map(case.antecedent + case.consequent, target, akin=self._akin)
            whole = (a for a in analogies if all(form in a.correspondences for form in case.antecedent))
            if analogy := next(whole, None):
                inference = tuple(tuple(map(str, form)) for form in analogy.inferences)
                kind, chain = KINDS[inference[0][2]], reading.chains[mention]
                roles = {role: filler for role, _, filler in inference[2:]}
                pairs = {
                    one: str(other) for one, other in analogy.correspondences.items() if isinstance(one, str)
                }
                probabilities = (
                    self._correlations.of_change(reading.sense, chain, kind),
                    *(
                        self._correlations.of_place(reading.sense, chain, kind, reading.chains[place], role)
                        for role, place in roles.items()
                    ),
                )
                before, after = (phrases[roles[role]] if role in roles else UNKNOWN for role in (FROM, TO))
                pairs[case.sense] = reading.sense
                yield Candidate(kind, before, after, case, pairs, inference, probabilities)
