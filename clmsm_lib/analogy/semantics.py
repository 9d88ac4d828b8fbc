"""From parses to logical forms and their choice sets: a stand-in for the paper's semantic parser."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from clmsm_lib.analogy.ontology import Ontology
from clmsm_lib.analogy.syntax import Clause, Noun, Parse, parse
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
        names.append(relation if first == here else relation + BACKWARDS)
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

    def among_arguments(self, mentions: Iterable[str]) -> list[str]:
        return [mention for mention in mentions if mention in self.arguments]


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
    def _choices(self) -> dict[Form, tuple[int, set[int]]]:
        """Each uncertain form's choice set, and the alternatives that hold it, all by number."""
        choices: dict[Form, tuple[int, set[int]]] = {}
        for number, choice_set in enumerate(self.choice_sets):
            for position, alternative in enumerate(choice_set):
                for form in alternative:
                    _, holders = choices.get(form, (number, set()))
                    choices[form] = number, holders | {position}
        return choices

    def consistent(self, forms: Iterable[Form]) -> bool:
        """Whether one alternative from each choice set is enough to give all these forms."""
        left: dict[int, set[int]] = {}
        for form in forms:
            if form in self._choices:
                number, holders = self._choices[form]
                left[number] = left.get(number, holders) & holders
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
    parts = re.findall(r"\w+", " ".join(words).lower())
    return [stem(part) for part in parts if not _FUNCTION_WORDS.fullmatch(part)]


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
    share = len(wanted & offered) / len(wanted | offered)
    return _SAME_HEAD + share if head == found[-1] else share


def find_mentions(parses: Sequence[Parse], participants: Sequence[str]) -> list[Mentions]:
    """A noun names the participants that it resembles most, and a pronoun those of its antecedent.

    A match of heads is needed, unless the noun holds the whole name ("water molecules" for "water") or the
    participant is found in no better way. A verb names a participant of the same name ("the iron rusts").
    """
    names = [aliases(participant) for participant in participants]

    @cache
    def scores(noun: Noun) -> list[float]:
        return [max(resemblance(alias, noun.words, noun.qualifiers) for alias in own) for own in names]

    nouns = [noun for parsed in parses for noun in parsed.nouns]
    best = [max((scores(noun)[who] for noun in nouns), default=0) for who in range(len(names))]

    def is_mention(noun: Noun, who: int) -> bool:
        score = scores(noun)[who]
        if not score or score < max(scores(noun)):
            return False
        whole = any(_head_and_stems(alias)[1].issubset(_stems(noun.words)) for alias in names[who])
        return score > _SAME_HEAD or whole or score == best[who]

    steps: list[Mentions] = []
    topics: list[tuple[Noun, list[int]]] = []
    for parsed in parses:
        found: Mentions = {}
        for noun in parsed.nouns:
            if noun.pronoun:
                found[noun.variable] = _antecedent(noun, _by_salience(parsed, found) or topics)
            else:
                found[noun.variable] = [who for who in range(len(names)) if is_mention(noun, who)]
        topics = _by_salience(parsed, found) or topics
        unnamed = [who for who in range(len(names)) if not any(who in whom for whom in found.values())]
        for clause in parsed.clauses:
            verb = _stems([clause.verb])
            found[clause.variable] = [who for who in unnamed if any(_stems([a]) == verb for a in names[who])]
        steps.append({variable: whom for variable, whom in found.items() if whom})
    return steps


def _by_salience(parsed: Parse, found: Mentions) -> list[tuple[Noun, list[int]]]:
    """The nouns that name participants: subjects and objects before the rest, and else in order."""
    central = {variable for clause in parsed.clauses for variable in clause.subjects + clause.objects}
    named = [(noun, found[noun.variable]) for noun in parsed.nouns if found.get(noun.variable)]
    return sorted(named, key=lambda pair: pair[0].variable not in central)


def _antecedent(pronoun: Noun, candidates: Sequence[tuple[Noun, list[int]]]) -> list[int]:
    agreeing = [whom for noun, whom in candidates if noun.plural == pronoun.plural]
    if agreeing:
        return agreeing[0]
    return sorted({who for _, whom in candidates for who in whom}) if pronoun.plural else []


def interpret(steps: Sequence[str], participants: Sequence[str], ontology: Ontology) -> list[Semantics]:
    """The semantics of each step of a procedure."""
    parses = [parse(step) for step in steps]
    pairs = zip(parses, find_mentions(parses, participants), strict=True)
    return [_semantics(parsed, mentions, len(participants), ontology) for parsed, mentions in pairs]


def stated_place(semantics: Semantics, who: int) -> str:
    """Where a step says that a participant is: "acid in the stomach", or "the seed is in soil"."""
    holders = list(semantics.mentions[who])
    for choice_set in semantics.senses:
        (_, event, sense), *roles = choice_set[0]
        if sense.startswith(_STAYING) and any(filler in holders for _, _, filler in roles):
            holders.append(event)
    places = (far for relation, near, far in semantics.facts if relation in _AT and near in holders)
    return next((semantics.phrases[place] for place in places if place in semantics.phrases), UNKNOWN)


def _semantics(parsed: Parse, mentions: Mentions, participants: int, ontology: Ontology) -> Semantics:
    facts = [(ISA, noun.variable, noun.variable.partition("-")[0].title()) for noun in parsed.nouns]
    mentions = dict(mentions)
    for clause in parsed.clauses:
        if clause.variable in mentions:
            thing = f"{clause.variable}n"
            mentions[thing] = mentions.pop(clause.variable)
            facts.append(("namesake", clause.variable, thing))
    return Semantics(
        (*facts, *parsed.links),
        tuple(_senses(clause, ontology) for clause in parsed.clauses),
        tuple((((link[0], verb, link[2]),), (link,)) for link, verb in parsed.doubtful),
        {noun.variable: " ".join(noun.words) for noun in parsed.nouns if not noun.pronoun},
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
