"""The graph of structural facts, and ontological similarity over it.

The core ontology, in `ontology.toml`, has the target vocabulary and common verbs of change. The full one
joins to it the verbs of WordNet, VerbNet and FrameNet, which are read through NLTK.
"""

import tomllib
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from clmsm_lib.procedure import Kind
from clmsm_lib.storage import read_versioned, write_versioned

FORMAT, VERSION = "ontology", 1
CORE, FULL = "core ontology only", "WordNet, VerbNet and FrameNet"
LONGEST_PATH = 4
UNCLASSED = "Event"
EVENTS: dict[Kind, str] = {"create": "CreationEvent", "move": "MovementEvent", "destroy": "DestructionEvent"}
ROLES: dict[Kind, str] = {"create": "outputsCreated", "move": "objectMoving", "destroy": "inputsDestroyed"}
FROM, TO = "fromLocation", "toLocation"

_CORE = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
VERBS: dict[str, list[str]] = {name: verbs.split() for name, verbs in _CORE["verbs"].items()}
"""Each core class's verbs."""
_FRAME_RELATIONS = ("Inheritance", "Using", "Causative_of", "Inchoative_of")

Fact = tuple[str, str]
"""A concept, and a more general one."""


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
        for concept in self.general:
            verb, slash, name = concept.partition("/")
            if slash:
                classes.setdefault(verb, []).append(name)
        return classes

    @cached_property
    def neighbours(self) -> Mapping[str, Collection[str]]:
        graph: dict[str, dict[str, None]] = {}
        for concept, parents in self.general.items():
            for parent in parents:
                graph.setdefault(concept, {})[parent] = None
                graph.setdefault(parent, {})[concept] = None
        return graph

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
            totals: dict[str, float] = {}
            for path, weight in self.paths((one,)):
                totals[path[-1]] = totals.get(path[-1], 0.0) + weight
            self._weights[one] = totals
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


def ontology_of(label: str, facts: Iterable[Fact], frames: Mapping[str, Sequence[str]]) -> Ontology:
    general: dict[str, list[str]] = {}
    for concept, parent in sorted(set(facts)):
        general.setdefault(concept, []).append(parent)
    return Ontology(label, general, frames)


def _core_facts(table: str) -> list[Fact]:
    return [(concept, general) for general, concepts in _CORE[table].items() for concept in concepts.split()]


def core_ontology() -> Ontology:
    senses = [(f"{verb}/{name}", name) for name, verbs in VERBS.items() for verb in verbs]
    return ontology_of(CORE, [*senses, *_core_facts("targets")], {})


def full_ontology(folder: Path) -> Ontology:
    """The full ontology, from `corpora/{wordnet,verbnet3,framenet_v17}.zip` in `folder`."""
    import nltk  # which takes seconds to load
    from nltk.corpus.reader import FramenetCorpusReader, VerbnetCorpusReader, WordNetCorpusReader

    class EnglishWordNet(WordNetCorpusReader):
        def map_wn(self, version: str = "wordnet") -> None:
            """Skip the mapping to other languages' wordnets, which is slow and needs more data."""

    def archive(name: str) -> Any:
        return nltk.data.ZipFilePathPointer(str(folder / "corpora" / f"{name}.zip"), f"{name}/")

    if str(folder) not in nltk.data.path:
        nltk.data.path.append(str(folder))  # NLTK opens nothing outside its own folders
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The multilingual functions")
        wordnet = EnglishWordNet(archive("wordnet"), None)
    verbnet = VerbnetCorpusReader(archive("verbnet3"), r".*\.xml")
    framenet = FramenetCorpusReader(archive("framenet_v17"), ["frRelation.xml", "frameIndex.xml"])

    classes = {root.get("ID"): root for root in map(verbnet.xml, verbnet.fileids())}
    members = {name: [each.get("name") for each in root.iter("MEMBER")] for name, root in classes.items()}
    synsets = list(wordnet.all_synsets("v"))
    facts = [*_core_facts("targets"), *_core_facts("bridges"), *_verbnet_facts(classes, synsets)]
    facts += [(f"wn:{each.name()}", f"wn:{up.name()}") for each in synsets for up in each.hypernyms()]
    facts += [
        (f"fn:{relation.subFrameName}", f"fn:{relation.superFrameName}")
        for relation in framenet.frame_relations()
        if relation.type.name in _FRAME_RELATIONS
    ]

    senses: dict[str, list[str]] = {}
    for name, verbs in members.items():
        for verb in verbs:
            senses.setdefault(verb, []).append(name)
    for verb in wordnet.all_lemma_names("v"):
        if verb not in senses and "/" not in verb:
            senses[verb], commonest = [UNCLASSED], wordnet.synsets(verb, "v")[0]
            facts += _synset_facts(f"{verb}/{UNCLASSED}", commonest)
    groups = {name: list(verbs) for name, verbs in VERBS.items()}
    for unit in framenet.xml("luIndex.xml").findall("{*}lu"):
        if unit.get("name").endswith(".v"):
            verb = unit.get("name").removesuffix(".v").replace(" ", "_")
            groups.setdefault(f"fn:{unit.get('frameName')}", []).append(verb)
    for group, verbs in groups.items():
        facts += _group_facts(group, verbs, senses, members)
    return ontology_of(FULL, facts, {name: _roles(root) for name, root in classes.items()})


def _verbnet_facts(classes: dict[str, Any], synsets: list[Any]) -> Iterator[Fact]:
    by_key = {lemma.key().removesuffix("::"): synset for synset in synsets for lemma in synset.lemmas()}
    for name, root in classes.items():
        yield from ((name, f"vn:{predicate.get('value')}") for predicate in root.iter("PRED"))
        for member in root.iter("MEMBER"):
            sense = f"{member.get('name')}/{name}"
            yield sense, name
            for key in member.get("wn", "").replace("?", "").split():
                if synset := by_key.get(key):
                    yield from _synset_facts(sense, synset)


def _synset_facts(sense: str, synset: Any) -> list[Fact]:
    return [(sense, f"wn:{each.name()}") for each in (synset, *synset.hypernyms())]


def _group_facts(
    group: str, verbs: list[str], senses: dict[str, list[str]], members: dict[str, list[str]]
) -> Iterator[Fact]:
    """Frames and core classes list verbs, not senses: take the senses whose classes share most with them."""
    for verb in verbs:
        shared = {name: len(set(verbs).intersection(members.get(name, ()))) for name in senses.get(verb, ())}
        yield from ((f"{verb}/{name}", group) for name in shared if shared[name] == max(shared.values()))


def _roles(root: Any) -> tuple[str, str, str]:
    transitive, intransitive = ("", ""), ""
    for syntax in reversed(list(root.iter("SYNTAX"))):
        tags, roles = [part.tag for part in syntax], [part.get("value", "").strip("? ") for part in syntax]
        if tags[:3] == ["NP", "VERB", "NP"]:
            transitive = roles[0], roles[2]
        elif tags[:2] == ["NP", "VERB"]:
            intransitive = roles[0]
    return (*transitive, intransitive)


def write_ontology(path: Path, ontology: Ontology) -> None:
    general = {concept: " ".join(row) for concept, row in ontology.general.items()}
    frames = {name: " ".join(row) for name, row in ontology.frames.items()}
    write_versioned(path, FORMAT, VERSION, {"label": ontology.label, "general": general, "frames": frames})


def read_ontology(path: Path) -> Ontology:
    content = read_versioned(path, FORMAT, VERSION)
    general = {concept: row.split(" ") for concept, row in content["general"].items()}
    frames = {name: row.split(" ") for name, row in content["frames"].items()}
    return Ontology(content["label"], general, frames)
