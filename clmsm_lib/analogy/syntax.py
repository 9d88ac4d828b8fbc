"""From spaCy's dependency tree to nouns, clauses and the links between them."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from clmsm_lib.analogy.ontology import VERBS
from clmsm_lib.data.spacy_model import parser

SUBJECT, OBJECT = "subject", "object"
UNSPOKEN = "it"
"""The variable of a subject that is left out, as in "Flows through the wire"."""

_KNOWN_VERBS = frozenset(verb for verbs in VERBS.values() for verb in verbs)
_NOMINAL = ("NOUN", "PROPN")
_SLOTS = {
    "nsubj": SUBJECT, "nsubjpass": OBJECT, "dobj": OBJECT, "dative": "to",
    "attr": "complement", "acomp": "complement", "oprd": "complement",
}  # fmt: skip
_SYNONYMS = {
    "inside": "in", "within": "in", "toward": "to", "towards": "to", "upon": "on", "out": "from",
    "throughout": "through", "via": "through", "beneath": "under", "underneath": "under", "below": "under",
}  # fmt: skip
_CLAUSE_LINKS = {"conj": "and", "advcl": "while", "xcomp": "so", "ccomp": "so"}
_PRONOUNS = ("it", "they", "them", "this", "these", "that", "those", "some")

Link = tuple[str, str, str]


class Noun(NamedTuple):
    """A noun phrase. `words` ends with the head; `qualifiers` are the words that follow it with "of"."""

    variable: str
    words: tuple[str, ...]
    qualifiers: tuple[str, ...] = ()
    plural: bool = False
    pronoun: bool = False


class Clause(NamedTuple):
    """A verb, with any particle, and its subjects and objects. A passive's subject is given as an object."""

    variable: str
    verb: str
    subjects: tuple[str, ...]
    objects: tuple[str, ...]


class Parse(NamedTuple):
    """A step's syntax. `doubtful` holds the links of an object that could be its verb's, with that verb."""

    nouns: tuple[Noun, ...]
    clauses: tuple[Clause, ...]
    links: tuple[Link, ...]
    doubtful: tuple[tuple[Link, str], ...]


@lru_cache(maxsize=8192)  # training and validation each read ProPara's sentences several times
def parse(text: str) -> Parse:
    document = _with_verb(parser()(" ".join((text.capitalize() if text.isupper() else text).split())))
    verbs = [token for token in document if _is_verb(token)]
    fillers: dict[str, Any] = {_variable(t): t for t in document if t.pos_ in _NOMINAL and not _modifies(t)}
    clauses, links, doubtful = [], [], []

    def named(tokens: list[Any]) -> tuple[str, ...]:
        fillers.update({_variable(token): token for token in tokens})
        return tuple(dict.fromkeys(map(_variable, tokens)))

    for verb in verbs:
        slots, event = _slots(verb), _variable(verb)
        subjects, objects = named(slots.pop(SUBJECT, [])), named(slots.pop(OBJECT, []))
        if verb.dep_ == "ROOT" and not subjects:
            if verb.tag_ == "VBZ":
                subjects = (UNSPOKEN,)
            elif verb.tag_ == "VBN" and not objects:
                objects = (UNSPOKEN,)
        particles = [child.lower_ for child in verb.children if child.dep_ == "prt"][:1]
        clauses.append(Clause(event, "_".join(map(_name, [verb.lemma_, *particles])), subjects, objects))
        links += [(slot, event, noun) for slot, tokens in slots.items() for noun in named(tokens)]
        if verb.dep_ in _CLAUSE_LINKS and verb.head in verbs:
            links.append((_CLAUSE_LINKS[verb.dep_], _variable(verb.head), event))
    for variable, token in list(fillers.items()):
        owners = [("of", own) for own in token.children if own.dep_ == "poss" and own.pos_ in _NOMINAL]
        for relation, other in (*_prepositions(token), *owners):
            link = relation, variable, named([other])[0]
            if relation != "of" and token.dep_ == "dobj" and token.head in verbs:
                doubtful.append((link, _variable(token.head)))
            else:
                links.append(link)
    nouns = [_noun(token) for token in sorted(fillers.values(), key=lambda token: token.i)]
    if any(UNSPOKEN in clause.subjects + clause.objects for clause in clauses):
        nouns.insert(0, Noun(UNSPOKEN, (UNSPOKEN,), pronoun=True))
    return Parse(tuple(nouns), tuple(clauses), tuple(dict.fromkeys(links)), tuple(doubtful))


def _with_verb(document: Any) -> Any:
    """Where spaCy misses the verb ("Clouds form"), parse again with "will" before the likeliest word.

    That is a verb of the core ontology. Failing that, if no verb was found at all, it is a word that agrees
    with the noun before it, or the first word of a command ("Heat oil"), or the last word after a noun.
    """
    roots = [token for token in document if token.dep_ == "ROOT"]
    command = any(t.i == 1 and t.tag_ in ("VB", "VBP") and document[0].lower_ in _KNOWN_VERBS for t in roots)
    if not command and all(token.pos_ in ("VERB", "AUX") for token in roots):
        return document
    after_subject = [
        token
        for token in document[1:]
        if token.pos_ in (*_NOMINAL, "ADJ") and token.nbor(-1).pos_ in (*_NOMINAL, "ADV", "PRON")
    ]
    candidates = [token for token in (*after_subject, document[0]) if token.lemma_.lower() in _KNOWN_VERBS]
    if not any(token.pos_ in ("VERB", "AUX") for token in document) and document[0].pos_ != "ADP":
        nouns = [token for token in after_subject if token.nbor(-1).pos_ in _NOMINAL]
        candidates += [t for t in nouns if t.lower_.endswith("s") != t.nbor(-1).lower_.endswith("s")]
        candidates += [document[0]] if nouns and nouns[0].i == 1 else nouns[-1:]
    if not candidates:
        return document
    verb = candidates[0]
    subject = document[: verb.i].text or ("It" if verb.tag_ == "NNS" else "You")
    return parser()(f"{subject} will {verb.lemma_.lower()} {document[verb.i + 1 :].text}")


def _name(word: str) -> str:
    return re.sub(r"[\W_]", "", word.lower()) or "x"


def _variable(token: Any) -> str:
    return f"{_name(token.lemma_)}-{token.i + 1}"


def _modifies(token: Any) -> bool:
    return token.dep_ in ("compound", "amod", "nmod") and token.head.i > token.i


def _is_verb(token: Any) -> bool:
    """Whether the token states an event. A negated verb does not."""
    negated = any(child.dep_ == "neg" for child in token.children)
    helping = token.dep_ in ("aux", "auxpass", "prep") or _modifies(token)
    return token.pos_ in ("VERB", "AUX") and not (helping or negated)


def _words(token: Any) -> tuple[str, ...]:
    modifiers = [t for child in token.lefts if _modifies(child) for t in child.subtree if not t.is_punct]
    regular = token.lower_ == token.lemma_.lower() + "s"  # kept, or "pancreas" would lose its last letter
    return (*(each.lower_ for each in modifiers), token.lower_ if regular else token.lemma_.lower())


def _noun(token: Any) -> Noun:
    if token.lower_ in _PRONOUNS:
        plural = token.lower_ not in ("it", "this", "that")
        return Noun(_variable(token), (token.lower_,), (), plural, not any(_prepositions(token)))
    wholes = [other for relation, other in _prepositions(token) if relation == "of"]
    qualifiers = tuple(word for whole in wholes for word in _words(whole))
    return Noun(_variable(token), _words(token), qualifiers, token.tag_ in ("NNS", "NNPS"))


def _conjoined(token: Any) -> list[Any]:
    """A noun with its conjuncts and appositions. A relative pronoun gives way to its antecedent."""
    if token.tag_ in ("WDT", "WP") and token.head.dep_ == "relcl":
        return [token.head.head]
    others = [child for child in token.rights if child.dep_ in ("conj", "appos") and not _is_verb(child)]
    return [token, *(each for other in others for each in _conjoined(other))]


def _prepositions(head: Any) -> Iterator[tuple[str, Any]]:
    """A word's prepositional phrases. Of "out of" and "back into", the word that tells the way counts."""
    for child in head.children:
        joined = child.dep_ == "conj" and child.pos_ == "ADP"
        if joined or child.dep_ in ("prep", "agent", "advmod", "prt", "dative"):
            relation = SUBJECT if child.dep_ == "agent" else _SYNONYMS.get(child.lower_, _name(child.text))
            for noun in (noun for noun in child.children if noun.dep_ == "pobj"):
                yield from ((relation, each) for each in _conjoined(noun))
            yield from ((relation if way == "of" else way, noun) for way, noun in _prepositions(child))


def _slots(verb: Any) -> dict[str, list[Any]]:
    slots: dict[str, list[Any]] = {}
    for child in verb.children:
        if child.dep_ in _SLOTS and child.pos_ != "ADP" and not _is_verb(child):
            slots.setdefault(_SLOTS[child.dep_], []).extend(_conjoined(child))
    for relation, noun in _prepositions(verb):
        slots.setdefault(relation, []).append(noun)
    helped = any(child.dep_ == "aux" and child.lemma_ == "have" for child in verb.children)
    passive = verb.tag_ == "VBN" and not helped and OBJECT not in slots
    if passive and not any(child.dep_ == "agent" for child in verb.children) and SUBJECT in slots:
        slots[OBJECT] = slots.pop(SUBJECT)
    if not _surface_subjects(verb):
        slots.setdefault(OBJECT if passive else SUBJECT, []).extend(_understood_subjects(verb))
    elif verb.dep_ == "relcl" and not any(verb.head in tokens for tokens in slots.values()):
        slots.setdefault("in" if OBJECT in slots else OBJECT, []).append(verb.head)
    following = [child for child in verb.rights if child.dep_ == "conj" and child.i == verb.i + 2]
    if following and OBJECT not in slots and verb.tag_ == "VB":
        slots[OBJECT] = [n for t in following[0].rights if t.dep_ == "dobj" for n in _conjoined(t)]
    return slots


def _surface_subjects(verb: Any) -> list[Any]:
    return [n for child in verb.children if child.dep_ in ("nsubj", "nsubjpass") for n in _conjoined(child)]


def _understood_subjects(verb: Any) -> list[Any]:
    """The subject that a verb shares with the clause or the noun on which it depends."""
    while verb.dep_ != "ROOT":
        if verb.dep_ in ("acl", "relcl"):
            return [verb.head]
        objects = [child for child in verb.head.children if child.dep_ == "dobj"]
        if verb.dep_ == "xcomp" and objects:
            return _conjoined(objects[0])
        verb = verb.head
        if subjects := _surface_subjects(verb):
            return subjects
    return []
