"""The full ontology: the verbs of WordNet, VerbNet and FrameNet, read through NLTK and joined to the core."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nltk
from nltk.corpus.reader import FramenetCorpusReader, VerbnetCorpusReader, WordNetCorpusReader

from clmsm_lib.analogy.ontology import FULL, UNCLASSED, VERBS, Ontology, ontology_of, structural_facts

Fact = tuple[str, str]
_FRAME_RELATIONS = ("Inheritance", "Using", "Causative_of", "Inchoative_of")


class _EnglishWordNet(WordNetCorpusReader):
    def map_wn(self, version: str = "wordnet") -> None:
        """Skip the mapping to other languages' wordnets, which is slow and needs more data."""


def full_ontology(folder: Path) -> Ontology:
    """Build it from `corpora/{wordnet,verbnet3,framenet_v17}.zip` in `folder`."""

    def archive(name: str) -> Any:
        return nltk.data.ZipFilePathPointer(str(folder / "corpora" / f"{name}.zip"), f"{name}/")

    if str(folder) not in nltk.data.path:
        nltk.data.path.append(str(folder))  # NLTK opens nothing outside its own folders
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The multilingual functions")
        wordnet = _EnglishWordNet(archive("wordnet"), None)
    verbnet = VerbnetCorpusReader(archive("verbnet3"), r".*\.xml")
    framenet = FramenetCorpusReader(archive("framenet_v17"), ["frRelation.xml", "frameIndex.xml"])

    classes = {root.get("ID"): root for root in map(verbnet.xml, verbnet.fileids())}
    members = {name: [each.get("name") for each in root.iter("MEMBER")] for name, root in classes.items()}
    synsets = list(wordnet.all_synsets("v"))
    facts = [*structural_facts(bridged=True), *_verbnet_facts(classes, synsets)]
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
    for unit, name in _lexical_units(framenet):
        groups.setdefault(f"fn:{name}", []).append(unit)
    for group, verbs in groups.items():
        facts += _group_facts(group, verbs, senses, members)
    return ontology_of(FULL, facts, {name: _roles(root) for name, root in classes.items()})


def _lexical_units(framenet: Any) -> Iterator[tuple[str, str]]:
    for unit in framenet.xml("luIndex.xml").findall("{*}lu"):
        if unit.get("name").endswith(".v"):
            yield unit.get("name").removesuffix(".v").replace(" ", "_"), unit.get("frameName")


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
