"""From parses to logical forms and their choice sets: a stand-in for the paper's semantic parser."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from clmsm_lib.analogy.ontology import Ontology
from clmsm_lib.analogy.syntax import Clause, Noun, Parse
from clmsm_lib.metrics.accuracy import stem
from clmsm_lib.procedure import UNKNOWN, aliases

Form = tuple[str, ...]
"""`("isa", variable, collection)` or `(relation, variable, variable)`."""
Alternative = tuple[Form, ...]
ChoiceSet = tuple[Alternative, ...]
Mentions = dict[str, list[int]]
"""For one step: the participants, by position, that each variable names."""

ISA = "isa"
PARTICIPANT, LOCATION = "Participant", "Location"
REACH = 2
"""The most relations between an event and anything that it is taken to concern."""
BACKWARDS = "^"
_FUNCTION_WORDS = re.compile("a|an|the|s|its|their|your|of|in|from|with|on|to|for|and|or")
_SAME_HEAD = 1.0
_PLAIN_ROLES = ("Agent", "Theme", "Theme")
_AT = ("in", "on", "at")
_STAYING = ("be/", "sit/", "stay/", "remain/", "lie/", "live/", "exist/")


def variables(form: Form) -> tuple[str, ...]:
    return form[1:2] if form[0] == ISA else form[1:]


def written(forms: Iterable[Form]) -> str:
    return " ".join(f"({' '.join(form)})" for form in forms)


def forms_in(text: str) -> tuple[Form, ...]:
    """The inverse of `written`."""
    forms = tuple(tuple(inside.split()) for inside in re.findall(r"\(([^()]*)\)", text))
    if written(forms) != " ".join(text.split()) or any(len(form) != 3 for form in forms):
        raise ValueError(f"{text!r} is not a list of forms such as (isa x Participant)")
    return forms


def paths_from(event: str, forms: Iterable[Form]) -> dict[str, tuple[Form, ...]]:
    """A shortest path of relations to each variable within reach. Of two equals, the earlier forms win."""
    relations = [form for form in forms if form[0] != ISA]
    paths: dict[str, tuple[Form, ...]] = {event: ()}
    for _ in range(REACH):
        reached = dict(paths)
        for form in relations:
            for near, far in (form[1:], form[:0:-1]):
                if near in reached and far not in paths:
                    paths[far] = (*reached[near], form)
    return paths


def chain_of(event: str, path: Iterable[Form]) -> str:
    """A path without its variables: `Theme.of` leads from "fall" to "rock" in "pieces of rock fall"."""
    names, here = [], event
    for relation, first, second in path:
        names.append(relation + BACKWARDS * (first != here))
        here = second if first == here else first
    return ".".join(names)


@dataclass(frozen=True)
class Reading:
    """One event in one sense, with a conflict-free tree of relations, and the chain to each noun in it."""

    event: str
    sense: str
    relations: tuple[Form, ...]
    chains: Mapping[str, str]
    arguments: frozenset[str]
    """The nouns that are reached without passing through another event."""


@dataclass(frozen=True)
class Semantics:
    """All that one step may mean.

    `senses` has a choice set for each event, whose alternatives start with their `isa` statement.
    `attachments` has one for each phrase that may modify either an event or its object.
    `phrases` gives the words of each noun's variable; `mentions`, the variables of each participant.
    """

    facts: tuple[Form, ...]
    senses: tuple[ChoiceSet, ...]
    attachments: tuple[ChoiceSet, ...]
    phrases: Mapping[str, str]
    mentions: tuple[tuple[str, ...], ...]

    @property
    def choice_sets(self) -> tuple[ChoiceSet, ...]:
        return self.senses + self.attachments

    @property
    def forms(self) -> tuple[Form, ...]:
        return (*self._choices, *self.facts)

    @cached_property
    def _choices(self) -> dict[Form, tuple[int, int]]:
        """Each uncertain form's choice set, and a bit for each alternative that holds it."""
        choices: dict[Form, tuple[int, int]] = {}
        for number, choice_set in enumerate(self.choice_sets):
            for bit, alternative in enumerate(choice_set):
                for form in alternative:
                    choices[form] = number, choices.get(form, (number, 0))[1] | 1 << bit
        return choices

    def consistent(self, forms: Iterable[Form]) -> bool:
        """Whether one alternative from each choice set is enough to give all these forms."""
        left: dict[int, int] = {}
        for form in forms:
            if form in self._choices:
                number, bits = self._choices[form]
                left[number] = left.get(number, bits) & bits
        return all(left.values())

    def conflicts(self, form: Form) -> int:
        return sum(not self.consistent((form, other)) for other in self._choices)

    @cached_property
    def readings(self) -> tuple[Reading, ...]:
        readings = []
        events = {choice_set[0][0][1] for choice_set in self.senses}
        attached = [form for choice_set in self.attachments for (form,) in choice_set]
        for choice_set in self.senses:
            for (_, event, sense), *roles in choice_set:
                # Both attachments of a phrase end at one noun, so a tree never holds the two.
                paths = paths_from(event, [*roles, *attached, *self.facts])
                paths = {end: path for end, path in paths.items() if path and self.consistent(path)}
                nouns = [end for end in paths if end not in events]
                relations = tuple(path[-1] for path in paths.values())
                chains = {noun: chain_of(event, paths[noun]) for noun in nouns}
                arguments = frozenset(noun for noun in nouns if not events.issuperset(paths[noun][0][1:]))
                readings.append(Reading(event, sense, relations, chains, arguments))
        return tuple(readings)


def _stems(words: Iterable[str]) -> list[str]:
    return [
        stem(word)
        for word in re.findall(r"\w+", " ".join(words).lower())
        if not _FUNCTION_WORDS.fullmatch(word)
    ]


@cache
def _head_and_stems(name: str) -> tuple[str, frozenset[str]]:
    before_phrase = _stems(re.split(r" (?:of|in|from|with|on|that) ", name.lower())[:1])
    return "".join(before_phrase[-1:]), frozenset(_stems([name]))


def resemblance(name: str, words: Sequence[str], qualifiers: Sequence[str] = ()) -> float:
    """The share of stems that a name and a noun phrase have in common, plus 1 if their heads agree."""
    (head, wanted), found = _head_and_stems(name), _stems(words)
    if wanted.isdisjoint(found):
        return 0.0
    offered = {*found, *wanted.intersection(_stems(qualifiers))}
    return _SAME_HEAD * (head == found[-1]) + len(wanted & offered) / len(wanted | offered)


def find_mentions(parses: Sequence[Parse], participants: Sequence[str]) -> list[Mentions]:
    """A noun names the participants that it resembles most, and a pronoun those of its antecedent.

    A match of heads is needed, unless the noun holds the whole name ("water molecules" for "water") or the
    participant is found in no better way. A verb names a participant of the same name ("the iron rusts").
    """
    names = [aliases(participant) for participant in participants]
    scores = [
        {
            noun.variable: [max(resemblance(a, noun.words, noun.qualifiers) for a in own) for own in names]
            for noun in parse.nouns
        }
        for parse in parses
    ]
    best = [
        max((row[who] for step in scores for row in step.values()), default=0) for who in range(len(names))
    ]

    def accepted(noun: Noun, who: int, row: list[float]) -> bool:
        whole = any(_head_and_stems(alias)[1].issubset(_stems(noun.words)) for alias in names[who])
        return row[who] == max(row) > 0 and (row[who] > _SAME_HEAD or whole or row[who] == best[who])

    steps: list[Mentions] = []
    topics: list[tuple[Noun, list[int]]] = []
    for parse, step in zip(parses, scores, strict=True):
        found: Mentions = {}
        for noun in parse.nouns:
            if noun.pronoun:
                earlier = _by_salience(parse, found)
                found[noun.variable] = _antecedent(noun, earlier or topics)
            else:
                row = step[noun.variable]
                found[noun.variable] = [
                    who for who in range(len(names)) if row[who] and accepted(noun, who, row)
                ]
        topics = _by_salience(parse, found) or topics
        named = {who for whom in found.values() for who in whom}
        for clause in parse.clauses:
            same = (
                who for who, own in enumerate(names) if any(_stems([a]) == _stems([clause.verb]) for a in own)
            )
            found[clause.variable] = [who for who in same if who not in named]
        steps.append({variable: whom for variable, whom in found.items() if whom})
    return steps


def _by_salience(parse: Parse, found: Mentions) -> list[tuple[Noun, list[int]]]:
    """The nouns that name participants: subjects and objects before the rest, and else in order."""
    central = {variable for clause in parse.clauses for variable in clause.subjects + clause.objects}
    named = [(noun, found[noun.variable]) for noun in parse.nouns if found.get(noun.variable)]
    return sorted(named, key=lambda pair: pair[0].variable not in central)


def _antecedent(pronoun: Noun, candidates: Sequence[tuple[Noun, list[int]]]) -> list[int]:
    agreeing = [whom for noun, whom in candidates if noun.plural == pronoun.plural]
    if agreeing:
        return agreeing[0]
    return sorted({who for _, whom in candidates for who in whom}) if pronoun.plural else []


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
