"""Logical forms, and the choice sets in which a sentence's conflicting interpretations are kept."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

Form = tuple[str, ...]
"""`("isa", variable, collection)` or `(relation, variable, variable)`."""
Alternative = tuple[Form, ...]
ChoiceSet = tuple[Alternative, ...]

ISA = "isa"
PARTICIPANT, LOCATION = "Participant", "Location"
REACH = 2
"""The most relations between an event and anything that it is taken to concern."""
BACKWARDS = "^"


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
        return tuple(self._readings())

    def _readings(self) -> Iterator[Reading]:
        events = {choice_set[0][0][1] for choice_set in self.senses}
        attached = [form for choice_set in self.attachments for (form,) in choice_set]
        for choice_set in self.senses:
            for (_, event, sense), *roles in choice_set:
                # Both attachments of a phrase end at one noun, so a tree never holds the two.
                paths = paths_from(event, [*roles, *attached, *self.facts])
                paths = {end: path for end, path in paths.items() if path and self.consistent(path)}
                nouns = [end for end in paths if end not in events]
                yield Reading(
                    event,
                    sense,
                    tuple(path[-1] for path in paths.values()),
                    {noun: chain_of(event, paths[noun]) for noun in nouns},
                    frozenset(noun for noun in nouns if not events.issuperset(paths[noun][0][1:])),
                )
