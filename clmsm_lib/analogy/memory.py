"""What training leaves: the query cases and the counts that rank them, and their file."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from clmsm_lib.analogy.cases import KINDS, QueryCase, build_case
from clmsm_lib.analogy.logic import forms_in, written
from clmsm_lib.analogy.ontology import Ontology
from clmsm_lib.analogy.ranking import Observation, observe
from clmsm_lib.analogy.semantics import interpret
from clmsm_lib.analogy.syntax import Parse
from clmsm_lib.config.analogy import MatchingWeights
from clmsm_lib.errors import InputError
from clmsm_lib.procedure import Grid
from clmsm_lib.storage import read_versioned, write_versioned

FORMAT, VERSION = "case file", 1


@dataclass(frozen=True)
class Memory:
    """`ontology` is the label of the one whose concepts it uses. `discarded` counts changes with no case."""

    ontology: str
    cases: tuple[QueryCase, ...]
    observations: Mapping[Observation, int]
    discarded: int


def learn(grid: Grid, parses: Sequence[Parse], ontology: Ontology, weights: MatchingWeights) -> Memory:
    """What one labelled procedure teaches."""
    cases, observations = [], Counter[Observation]()
    by_step = [{event.step: event for event in track.events} for track in grid.tracks]
    for step, semantics in enumerate(interpret(parses, grid.entities, ontology), start=1):
        events = [own.get(step) for own in by_step]
        observations.update(observe(semantics, events))
        for event, mentions in zip(events, semantics.mentions, strict=True):
            if event and (case := build_case(event, mentions, semantics, ontology, weights)):
                cases.append(replace(case, sentence=grid.procedure.steps[step - 1]))
    return Memory(ontology.label, tuple(cases), observations, sum(map(len, by_step)) - len(cases))


def pooled(memories: Iterable[Memory], ontology: Ontology) -> Memory:
    cases: list[QueryCase] = []
    observations, discarded = Counter[Observation](), 0
    for memory in memories:
        cases.extend(memory.cases)
        observations.update(memory.observations)
        discarded += memory.discarded
    return Memory(ontology.label, tuple(cases), observations, discarded)


def write_memory(path: Path, memory: Memory, sentences: bool = True) -> None:
    """Without `sentences`, the file holds none of the training text."""
    cases = [
        {"if": written(case.antecedent), "then": written(case.consequent)}
        | ({"sentence": case.sentence} if sentences and case.sentence else {})
        for case in memory.cases
    ]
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
