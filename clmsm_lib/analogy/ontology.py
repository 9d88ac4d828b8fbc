"""The graph of structural facts, and ontological similarity over it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from clmsm_lib.analogy import core
from clmsm_lib.storage import read_versioned, write_versioned

FORMAT, VERSION = "ontology", 1
CORE, FULL = "core ontology only", "WordNet, VerbNet and FrameNet"
LONGEST_PATH = 4
UNCLASSED = "Event"


@dataclass(frozen=True)
class Ontology:
    """`general` gives each concept's more general ones. A verb's sense is named `verb/class`.

    `frames` gives a class's thematic roles: of the subject and object of a transitive clause, and of the
    subject of an intransitive one. A role is empty where the class has no such clause.
    """

    label: str
    general: Mapping[str, Sequence[str]]
    frames: Mapping[str, Sequence[str]] = field(default_factory=dict)
    _weights: dict[str, dict[str, float]] = field(default_factory=dict, repr=False, compare=False)

    @cached_property
    def _classes(self) -> dict[str, list[str]]:
        classes: dict[str, list[str]] = {}
        for verb, slash, name in (concept.partition("/") for concept in self.general):
            if slash:
                classes.setdefault(verb, []).append(name)
        return classes

    @cached_property
    def neighbours(self) -> dict[str, list[str]]:
        graph: dict[str, dict[str, None]] = {}
        for concept, parents in self.general.items():
            for parent in parents:
                graph.setdefault(concept, {})[parent] = graph.setdefault(parent, {})[concept] = None
        return {concept: list(others) for concept, others in graph.items()}

    def classes(self, verb: str) -> Sequence[str]:
        """A phrasal verb that is not listed takes the classes of the bare verb."""
        return self._classes.get(verb) or self._classes.get(verb.partition("_")[0]) or (UNCLASSED,)

    def parents(self, sense: str) -> tuple[str, ...]:
        """What a sense is directly a kind of, its own verb and particle included."""
        bare, _, particle = sense.partition("/")[0].partition("_")
        words = (f"verb:{bare}", f"particle:{particle}") if particle else (f"verb:{bare}",)
        return (*words, *self.general.get(self._listed(sense), ()))

    def _listed(self, concept: str) -> str:
        verb, slash, name = concept.partition("/")
        return f"{verb.partition('_')[0]}/{name}" if slash and concept not in self.general else concept

    def osw(self, one: str, other: str) -> float:
        """The ontological similarity weight: over simple paths, the sum of the products of 1 / degree.

        All paths from `one` are found once and kept, so give the rarer concept as `other`.
        """
        one, other = self._listed(one), self._listed(other)
        if one not in self.neighbours:
            return float(one == other)
        if one not in self._weights:
            totals = self._weights[one] = {}
            for path, weight in self.paths((one,)):
                totals[path[-1]] = totals.get(path[-1], 0.0) + weight
        return self._weights[one].get(other, 0.0)

    def paths(self, path: tuple[str, ...], weight: float = 1.0) -> Iterator[tuple[tuple[str, ...], float]]:
        """Every simple path of at most `LONGEST_PATH` facts that starts with `path`, with its weight."""
        onward = self.neighbours[path[-1]]
        weight /= len(onward)
        yield path, weight
        if len(path) <= LONGEST_PATH:
            for concept in onward:
                if concept not in path:
                    yield from self.paths((*path, concept), weight)


def ontology_of(
    label: str, facts: Iterable[tuple[str, str]], frames: Mapping[str, Sequence[str]]
) -> Ontology:
    general: dict[str, list[str]] = {}
    for concept, parent in sorted(set(facts)):
        general.setdefault(concept, []).append(parent)
    return Ontology(label, general, frames)


def core_ontology() -> Ontology:
    senses = [(f"{verb}/{name}", name) for name, verbs in core.VERBS.items() for verb in verbs]
    return ontology_of(CORE, [*senses, *core.structural_facts(bridged=False)], {})


def write_ontology(path: Path, ontology: Ontology) -> None:
    tables = {"general": ontology.general, "frames": ontology.frames}
    lines = {name: {key: " ".join(row) for key, row in table.items()} for name, table in tables.items()}
    write_versioned(path, FORMAT, VERSION, {"label": ontology.label, **lines})


def read_ontology(path: Path) -> Ontology:
    content = read_versioned(path, FORMAT, VERSION)
    tables = ({key: row.split(" ") for key, row in content[name].items()} for name in ("general", "frames"))
    return Ontology(content["label"], next(tables), next(tables))
