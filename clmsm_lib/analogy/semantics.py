"""From parses to logical forms: a stand-in for the paper's semantic parser."""

from collections.abc import Sequence

from clmsm_lib.analogy.logic import ISA, ChoiceSet, Semantics
from clmsm_lib.analogy.mentions import Mentions, find_mentions
from clmsm_lib.analogy.ontology import Ontology
from clmsm_lib.analogy.syntax import Clause, Parse
from clmsm_lib.procedure import UNKNOWN

_PLAIN_ROLES = ("Agent", "Theme", "Theme")
_AT = ("in", "on", "at")
_STAYING = ("be/", "sit/", "stay/", "remain/", "lie/", "live/", "exist/")


def interpret(parses: Sequence[Parse], participants: Sequence[str], ontology: Ontology) -> list[Semantics]:
    """The semantics of each step of a procedure."""
    steps = zip(parses, find_mentions(parses, participants), strict=True)
    return [_semantics(parse, mentions, len(participants), ontology) for parse, mentions in steps]


def stated_place(semantics: Semantics, who: int) -> str:
    """Where a step says that a participant is: "acid in the stomach", or "the seed is in soil"."""
    holders = list(semantics.mentions[who])
    for (_, event, sense), *roles in (choice_set[0] for choice_set in semantics.senses):
        if sense.startswith(_STAYING) and any(filler in holders for _, _, filler in roles):
            holders.append(event)
    places = (far for relation, near, far in semantics.facts if relation in _AT and near in holders)
    return next((semantics.phrases[place] for place in places if place in semantics.phrases), UNKNOWN)


def _semantics(parse: Parse, mentions: Mentions, participants: int, ontology: Ontology) -> Semantics:
    facts = [(ISA, noun.variable, noun.variable.partition("-")[0].title()) for noun in parse.nouns]
    mentions = dict(mentions)
    for clause in parse.clauses:
        if clause.variable in mentions:
            thing = f"{clause.variable}n"
            mentions[thing] = mentions.pop(clause.variable)
            facts.append(("namesake", clause.variable, thing))
    return Semantics(
        (*facts, *parse.links),
        tuple(_senses(clause, ontology) for clause in parse.clauses),
        tuple((((link[0], verb, link[2]),), (link,)) for link, verb in parse.doubtful),
        {noun.variable: " ".join(noun.words) for noun in parse.nouns if not noun.pronoun},
        tuple(tuple(v for v, whom in mentions.items() if who in whom) for who in range(participants)),
    )


def _senses(clause: Clause, ontology: Ontology) -> ChoiceSet:
    """An alternative for each class of the verb that allows such a clause, with that class's roles."""
    frames = {name: ontology.frames.get(name, _PLAIN_ROLES) for name in ontology.classes(clause.verb)}
    subject = 0 if clause.objects else 2
    fitting = {name: roles for name, roles in frames.items() if roles[subject]}
    return tuple(
        (
            (ISA, clause.variable, f"{clause.verb}/{name}"),
            *((roles[subject], clause.variable, noun) for noun in clause.subjects),
            *((roles[1], clause.variable, noun) for noun in clause.objects),
        )
        for name, roles in (fitting or dict.fromkeys(frames, _PLAIN_ROLES)).items()
    )
