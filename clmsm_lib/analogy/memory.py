"""The case memory: what training leaves, how cases are ranked, and how they are retrieved for a sentence."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from clmsm_lib.analogy.cases import KINDS, QueryCase, build_case, locations_of
from clmsm_lib.analogy.ontology import FROM, TO, Ontology
from clmsm_lib.analogy.semantics import (
    ISA,
    LOCATION,
    PARTICIPANT,
    Form,
    Reading,
    Semantics,
    forms_in,
    interpret,
    written,
)
from clmsm_lib.analogy.structure_mapping import structure_map
from clmsm_lib.config import MatchingWeights
from clmsm_lib.errors import InputError
from clmsm_lib.procedure import UNKNOWN, Event, Grid, Kind
from clmsm_lib.storage import read_versioned, write_versioned

FORMAT, VERSION = "case file", 1
NOTHING = "-"
_ANY = "*"

Shape = tuple[tuple[str, str], ...]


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
            for mention in reading.among_arguments(mentions):
                own_chain, kind = reading.chains[mention], event.kind if event else NOTHING
                yield Observation(reading.sense, own_chain, NOTHING, kind, NOTHING)
                places = locations_of(event, mention, semantics) if event else {}
                roles = {reading.chains.get(variable): role for role, variable in places.items()}
                others = (c for v, c in reading.chains.items() if v != mention and v in semantics.phrases)
                for chain in dict.fromkeys(others):
                    yield Observation(reading.sense, own_chain, chain, kind, roles.get(chain, NOTHING))


def correlation_score(probabilities: Sequence[float], weight: float) -> float:
    """The antecedent correlation score, |Ω| + λ Σ P(Ev_c | Ev_a, R), given P for each relation R in Ω."""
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
        """The chance that the participant at the end of `chain` changes in this way."""
        context, outcome = (chain, NOTHING), (kind, NOTHING)
        prior = self._counts[_ANY, *context, *outcome] / (self._counts[_ANY, *context] + self._smoothing)
        return self._smoothed(sense, context, outcome, prior)

    def of_place(self, sense: str, chain: str, kind: Kind, place_chain: str, role: str) -> float:
        """The chance that it does so, and that the noun at the end of `place_chain` fills that role."""
        hits, trials = self._counts[_ANY, place_chain, kind, role], self._counts[place_chain, kind]
        prior = hits / (trials + self._smoothing) * self.of_change(sense, chain, kind)
        return self._smoothed(sense, (chain, place_chain), (kind, role), prior)

    def _smoothed(self, sense: str, context: Sequence[str], outcome: Sequence[str], prior: float) -> float:
        def shrunk(hits: float, trials: float, towards: float) -> float:
            return (hits + self._smoothing * towards) / (trials + self._smoothing)

        hits, trials = self._counts[sense, *context, *outcome], self._counts[sense, *context]
        siblings = [
            shrunk(self._counts[parent, *context, *outcome] - hits, others, prior)
            for parent in self._ontology.parents(sense)
            if (others := self._counts[parent, *context] - trials)
        ]
        return shrunk(hits, trials, sum(siblings) / len(siblings) if siblings else prior)


@dataclass(frozen=True)
class Memory:
    """The stored cases, and the counts that rank them.

    `ontology` is the label of the one whose concepts it uses, and `discarded` counts changes with no case.
    """

    ontology: str
    cases: tuple[QueryCase, ...]
    observations: Mapping[Observation, int]
    discarded: int


def learn(grid: Grid, ontology: Ontology, weights: MatchingWeights) -> Memory:
    """What one labelled procedure teaches."""
    cases, observations = [], Counter[Observation]()
    by_step = [{event.step: event for event in track.events} for track in grid.tracks]
    for step, semantics in enumerate(interpret(grid.procedure.steps, grid.entities, ontology), start=1):
        events = [own.get(step) for own in by_step]
        observations.update(observe(semantics, events))
        for event, mentions in zip(events, semantics.mentions, strict=True):
            if event and (case := build_case(event, mentions, semantics, ontology, weights)):
                cases.append(replace(case, sentence=grid.procedure.steps[step - 1]))
    return Memory(ontology.label, tuple(cases), observations, sum(map(len, by_step)) - len(cases))


def pooled(memories: Sequence[Memory], ontology: Ontology) -> Memory:
    cases = tuple(case for memory in memories for case in memory.cases)
    observations = Counter[Observation]()
    for memory in memories:
        observations.update(memory.observations)
    return Memory(ontology.label, cases, observations, sum(memory.discarded for memory in memories))


def write_memory(path: Path, memory: Memory, sentences: bool = True) -> None:
    """Write a case file. Without `sentences`, it holds none of the training text."""
    cases = []
    for case in memory.cases:
        cases.append({"if": written(case.antecedent), "then": written(case.consequent)})
        if sentences and case.sentence:
            cases[-1]["sentence"] = case.sentence
    counts: dict[str, list[str]] = {}
    for (sense, *rest), count in sorted(memory.observations.items()):
        counts.setdefault(sense, []).append(" ".join([*rest, str(count)]))
    observations = {sense: ", ".join(rows) for sense, rows in counts.items()}
    about = {"ontology": memory.ontology, "discarded": memory.discarded}
    write_versioned(path, FORMAT, VERSION, {**about, "cases": cases, "observations": observations})


def read_memory(path: Path) -> Memory:
    content, where = read_versioned(path, FORMAT, VERSION), "its list of cases"
    try:
        cases, observations = [], {}
        for number, record in enumerate(content["cases"], start=1):
            where = f"case {number}"
            case = QueryCase(forms_in(record["if"]), forms_in(record["then"]), record.get("sentence", ""))
            if case.consequent[0][2] not in KINDS or not case.chains:
                raise ValueError
            cases.append(case)
        where = "its observations"
        for sense, rows in content["observations"].items():
            for *fields, count in map(str.split, rows.split(",")):
                observations[Observation(sense, *fields)] = int(count)
        where = "its header"
        return Memory(content["ontology"], tuple(cases), observations, content["discarded"])
    except (ValueError, LookupError, TypeError, AttributeError):
        raise InputError(f"{path} has a fault in {where}. Correct it, or build the cases again.") from None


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
    """Cases are retrieved cheaply, then mapped onto the sentence by analogy."""

    def __init__(self, memory: Memory, ontology: Ontology, smoothing: float) -> None:
        if memory.ontology != ontology.label:
            raise InputError(
                f"The cases were made with {memory.ontology}, but the tracker has {ontology.label}. "
                "Use the same ontology for both."
            )
        self._content = cache(lambda sense: frozenset([sense, *ontology.parents(sense)]))
        self._correlations = Correlations(memory.observations, ontology, smoothing)
        self._index: dict[str, dict[Shape, dict[str, QueryCase]]] = {}
        for case in memory.cases:
            shapes = self._index.setdefault(case.chains[0][1], {})
            shapes.setdefault(case.chains, {}).setdefault(case.sense, case)

    def candidates(self, semantics: Semantics) -> list[list[Candidate]]:
        """For each participant, the likeliest candidate for each distinct consequent."""
        found: list[dict[tuple[str, ...], Candidate]] = [{} for _ in semantics.mentions]
        for reading in semantics.readings:
            for mentions, best in zip(semantics.mentions, found, strict=True):
                for mention in reading.among_arguments(mentions):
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

    def _kinship(self, one: str, other: str) -> float:
        """The cosine of two senses' content vectors, which hold each sense and its parents."""
        ours, theirs = self._content(one), self._content(other)
        return len(ours & theirs) / (len(ours) * len(theirs)) ** 0.5

    def _mapped(self, reading: Reading, mention: str, phrases: Mapping[str, str]) -> Iterator[Candidate]:
        sense, chain = reading.sense, reading.chains[mention]
        places = [noun for noun in reading.chains if noun != mention and noun in phrases]
        target = [(ISA, reading.event, sense), (ISA, mention, PARTICIPANT), *reading.relations]
        target += [(ISA, place, LOCATION) for place in places]
        for case in self.shortlist(reading, mention):
            analogies = structure_map(case.antecedent + case.consequent, target, akin=self._kinship)
            whole = [a for a in analogies if all(form in a.correspondences for form in case.antecedent)]
            if not whole:
                continue
            inference = tuple(tuple(map(str, form)) for form in whole[0].inferences)
            pairs = {a: str(b) for a, b in whole[0].correspondences.items() if isinstance(a, str)}
            pairs[case.sense] = sense
            kind, fillers = KINDS[inference[0][2]], {role: filler for role, _, filler in inference[2:]}
            chances = [self._correlations.of_change(sense, chain, kind)]
            for role, place in fillers.items():
                chances.append(self._correlations.of_place(sense, chain, kind, reading.chains[place], role))
            before, after = (phrases[fillers[role]] if role in fillers else UNKNOWN for role in (FROM, TO))
            yield Candidate(kind, before, after, case, pairs, inference, tuple(chances))
