"""The graph of structural facts, and ontological similarity over it.

The core ontology, written for this package, has the target vocabulary and common verbs of change. The full
one joins to it the verbs of WordNet, VerbNet and FrameNet, which are read through NLTK.
"""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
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

_CLASSES = {
    "Making": "make create produce generate build form construct develop cause yield lay synthesize "
    "manufacture grow",
    "Appearing": "form appear emerge arise develop occur happen grow sprout hatch result bear bloom "
    "begin start",
    "Emitting": "release emit give_off secrete excrete expel exhale radiate discharge shed erupt",
    "Becoming": "become turn change convert transform mature evolve",
    "ChangingPhase": "evaporate condense melt freeze boil solidify harden dissolve crystallize vaporize",
    "Combining": "mix combine merge fuse join blend react bond stir compress compact",
    "Dividing": "break break_down break_up split divide crush grind shred chop cut crack separate",
    "Perishing": "die decay decompose rot disappear vanish disintegrate explode collapse erode",
    "Consuming": "use use_up consume burn digest destroy kill eat absorb",
    "Going": "go move travel flow fall rise sink run pass drop seep drain fly swim spread roll pour "
    "circulate drift climb slide return",
    "Arriving": "enter reach arrive come land settle hit strike get collect gather accumulate",
    "Leaving": "leave exit escape depart",
    "Carrying": "carry transport bring take send push pull pump move blow wash deliver transfer force "
    "drive spray",
    "Putting": "put place add pour insert load deposit bury dump store plant fill cover throw drop",
    "TakingIn": "absorb take_in inhale breathe swallow eat drink trap capture receive collect pick_up",
    "Removing": "remove extract take_out empty filter dig mine",
    "Naming": "call name know",
}
VERBS = {name: tuple(verbs.split()) for name, verbs in _CLASSES.items()}
"""Each class's verbs. A verb in two classes has two senses."""

_SPECIALISATIONS = {
    "CreationEvent": "Making Appearing Emitting Becoming ChangingPhase Combining Dividing Naming",
    "DestructionEvent": "Becoming ChangingPhase Combining Dividing Perishing Consuming",
    "MovementEvent": "Going Arriving Leaving Carrying Putting TakingIn Removing Emitting",
    "outputsCreated": "Product Result Theme into complement",
    "inputsDestroyed": "Material Patient Theme from",
    "objectMoving": "Theme Patient",
    FROM: "Source Initial_Location from off in",
    TO: "Goal Destination Recipient Location to into onto in on at through",
}
_BRIDGES = {
    "CreationEvent": "vn:exist vn:made_of vn:appear vn:emit vn:give_birth fn:Creating fn:Coming_to_be "
    "fn:Becoming wn:make.v.03",
    "DestructionEvent": "vn:destroyed vn:degradation_material_integrity vn:disappear vn:alive vn:mingled "
    "fn:Destroying fn:Ceasing_to_be fn:Death fn:Undergo_change wn:destroy.v.01 wn:change_state.v.01",
    "MovementEvent": "vn:motion vn:location vn:take_in vn:transfer fn:Motion fn:Cause_motion fn:Placing "
    "fn:Removing wn:travel.v.01 wn:move.v.02",
}
"""They tie the lexicons' concepts to the targets."""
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


def ontology_of(label: str, facts: Iterable[Fact], frames: Mapping[str, Sequence[str]]) -> Ontology:
    general: dict[str, list[str]] = {}
    for concept, parent in sorted(set(facts)):
        general.setdefault(concept, []).append(parent)
    return Ontology(label, general, frames)


def _facts_in(table: Mapping[str, str]) -> list[Fact]:
    return [(concept, general) for general, concepts in table.items() for concept in concepts.split()]


def core_ontology() -> Ontology:
    senses = [(f"{verb}/{name}", name) for name, verbs in VERBS.items() for verb in verbs]
    return ontology_of(CORE, [*senses, *_facts_in(_SPECIALISATIONS)], {})


def full_ontology(folder: Path) -> Ontology:
    """Build it from `corpora/{wordnet,verbnet3,framenet_v17}.zip` in `folder`."""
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
    facts = [*_facts_in(_SPECIALISATIONS), *_facts_in(_BRIDGES), *_verbnet_facts(classes, synsets)]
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
            facts += [
                (f"{verb}/{UNCLASSED}", f"wn:{up.name()}") for up in (commonest, *commonest.hypernyms())
            ]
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
                    yield from ((sense, f"wn:{each.name()}") for each in (synset, *synset.hypernyms()))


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
    tables = {"general": ontology.general, "frames": ontology.frames}
    lines = {name: {key: " ".join(row) for key, row in table.items()} for name, table in tables.items()}
    write_versioned(path, FORMAT, VERSION, {"label": ontology.label, **lines})


def read_ontology(path: Path) -> Ontology:
    content = read_versioned(path, FORMAT, VERSION)
    tables = ({key: row.split(" ") for key, row in content[name].items()} for name in ("general", "frames"))
    return Ontology(content["label"], next(tables), next(tables))
