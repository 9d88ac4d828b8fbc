"""What the text leaves understood, put to the linker as a choice among the things that it has brought up."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from math import log1p
from typing import Literal, get_args

import numpy as np

from clmsm_lib.app.world.labels import FATES
from clmsm_lib.app.world.mentions import Mention, Text
from clmsm_lib.app.world.roles import Kind
from clmsm_lib.app.world.things import Thing
from clmsm_lib.tracking.text import keys_of

Ask = Literal["means", "also means", "joins", "gets"]
"""Which thing a mention means, which loose ones it covers too, where it goes, or what goes into it."""
_ASKS, _KINDS = get_args(Ask), get_args(Kind)
FEATURES = 65
GIVES = 0.5
"""The least chance at which a mention is taken for a source."""
# Definite words, indefinite ones, and those that set a thing apart from an earlier one.
_DETERMINERS = keys_of("the same"), keys_of("a an"), keys_of("another other separate second new fresh clean")
_MORE = frozenset(keys_of("remaining more additional extra rest"))
_REMEMBERED, _CANDIDATES, _NAMESAKES = 80, 16, 4


@dataclass(frozen=True, eq=False)
class Decision:
    """Its options are none of the `candidates`, and then each of them. Each has a row of `features`."""

    ask: Ask
    mention: Mention
    candidates: list[Thing]
    features: np.ndarray

    @cached_property
    def mentions(self) -> list[Mention]:
        """For each option, the mention whose vector stands for it."""
        latest = (next(own.mentions for own in each.stuff() if own.mentions)[-1] for each in self.candidates)
        return [self.mention, *latest]


Decider = Callable[[Decision], Sequence[float]]
"""Gives each option's chance."""


class Discourse:
    """What has been brought up so far, and how lately. The interpreter moves `now` through the sentences."""

    def __init__(self, text: Text, listed: Mapping[str, Sequence[Mention]]) -> None:
        self.now, self._text = 0, text
        self.filled: Thing | None = None
        self.emptied: Thing | None = None
        unnamed = (each for mentions in listed.values() for each in mentions if each.is_listed)
        self.unnamed = [Thing("ingredient", [(0, each.name)], mentions=[each]) for each in unnamed]
        """The listed ingredients that the text never names."""
        self.called = defaultdict[str, list[Thing]](list)
        """By a mention's head, the things that it has meant."""
        self._last_said = {each.head: at for at, mentions in enumerate(text) for each in mentions}
        self._said: dict[Thing, int] = {}  # in which sentence
        self._handled: dict[Thing, int] = {}  # the same, with the latest last
        self._ingredients = defaultdict[Mention, set[str]](set)  # those that each mention names
        for name, mentions in listed.items():
            for each in mentions:
                self._ingredients[each].add(name)

    def mention(self, thing: Thing, mention: Mention) -> None:
        thing.mentions.append(mention)
        self.called[mention.head].append(thing)
        self._said[thing] = self.now
        self.handle(thing)

    def handle(self, thing: Thing) -> None:
        for each in (thing, thing.whole, thing.site):
            self._handled.pop(each, None)
            self._handled[each] = self.now

    def is_earlier(self, thing: Thing) -> bool:
        """Whether it was last handled before this sentence."""
        return self._handled.get(thing, -1) < self.now

    def decision(self, ask: Ask, mention: Mention, other: Thing | None) -> Decision:
        """`other` is the thing that the mention meets in its sentence, or else the mention's own."""
        recent = [each for each in islice(reversed(self._handled), _REMEMBERED) if _is_there(each)]
        candidates = (
            self._meanings(mention, other, recent) if ask == "means" else self._partners(ask, other, recent)
        )
        sentence = self._text[self.now]
        number, others = sentence.index(mention), [each for each in sentence if each is not mention]
        asked = [
            *(ask == each for each in _ASKS),
            *mention.kinds.values(),
            *(mention.goes[fate] for fate in FATES),
            *(mention.receives, mention.gives, mention.along),
            max(each.goes.get(number, 0) for each in sentence),
            mention.name.endswith("s"),
            other is not None,
            *_determiners(mention),
        ]
        sites = list(dict.fromkeys(each.site for each in recent if each.kind != "place"))
        beside, sources = _heads(others), _heads(each for each in others if each.gives > GIVES)
        rows = [asked + [0] * (FEATURES - len(asked))]
        for thing in candidates:
            members, site = list(thing.stuff())[1:], thing.site
            heads, inside = _heads(thing.mentions), _heads(own for each in members for own in each.mentions)
            rank = sites.index(site) if site in sites else _REMEMBERED
            state = [
                *(thing.kind == kind for kind in _KINDS),
                thing in self._said,
                thing.whole is not thing,
                site.kind == "vessel",
                site.holder is not None,
                thing.grown > 0,
                len(thing.stays) > 1,
                log1p(len(members)),
                log1p(len(thing.mentions)),
                all(each.exists for each in thing.holders()),
            ]
            recency = [
                1 / (1 + self.now - self._said.get(thing, -_REMEMBERED)),
                1 / (1 + self.now - self._handled.get(thing, -_REMEMBERED)),
                1 / (1 + self.now - self._handled.get(site, -_REMEMBERED)),
                1 / len(rows),
                1 / (1 + rank),
                rank == 0,
                site is self.filled,
                site is self.emptied,
                any(self._last_said.get(head, 0) > self.now for head in heads),
            ]
            context = [
                other is not None and other.site is site,
                other is not None and other.site.kind == "vessel",
                other is not None and any(stay.holder is thing for stay in other.stays),
                not beside.isdisjoint(heads),
                not beside.isdisjoint(inside),
                any(sources & _heads(each.mentions) for each in thing.holders()),
            ]
            rows.append(
                [*asked, 1, *state, *recency, *self._wording(mention, thing, heads, inside), *context]
            )
        return Decision(ask, mention, candidates, np.array(rows, np.float32))

    def _wording(self, mention: Mention, thing: Thing, heads: set[str], inside: set[str]) -> list[bool]:
        """How a mention's words compare with the thing's, and with the heads of what is `inside` that."""
        latest, modifiers = thing.mentions[-_NAMESAKES:], mention.keys - {mention.head}
        words = {key for each in latest for key in each.keys}
        ends_so = any(head.endswith(mention.head) for head in heads)  # as a saucepan is a pan
        ours = self._ingredients[mention]
        theirs = self._ingredients[thing.mentions[0]] if latest else set()
        return [
            mention.head in heads or (ends_so and not thing.is_stuff),
            thing in self.called[mention.head][-1:],
            any(each.keys == mention.keys for each in latest),
            mention.head in words,
            not modifiers.isdisjoint(words),
            not modifiers <= words,
            not words <= mention.keys | heads,
            ends_so or any(map(mention.head.endswith, heads)),
            mention.head in inside,
            not modifiers.isdisjoint(inside),
            not ours.isdisjoint(theirs),
            bool(ours and theirs) and ours.isdisjoint(theirs),
        ]

    def _meanings(self, mention: Mention, other: Thing | None, recent: Sequence[Thing]) -> list[Thing]:
        """The latest first. `another bowl` and `the remaining oil` are none that has been used."""
        found = [each for each in recent if each.is_stuff == mention.is_stuff and each is not other]
        found = found[:_CANDIDATES] + [
            each for each in self.called[mention.head][-_NAMESAKES:] if each.exists
        ]
        if mention.is_stuff:
            found += [each for each in self.unnamed if not each.holder and each is not other]
        is_definite, *indefinite = _determiners(mention)
        is_another = mention.kind == "vessel" and any(indefinite) and not is_definite
        if is_another or not _MORE.isdisjoint((*mention.before(3), *mention.keys)):
            found = [each for each in found if not (each.grown or each.stays[1:])]
        return [each for each in dict.fromkeys(found) if not _is_contradicted(mention, each)]

    def _partners(self, ask: Ask, own: Thing | None, recent: Sequence[Thing]) -> list[Thing]:
        """The latest first, without those that are with its `own` thing already."""
        if ask == "joins":
            found = [each.site for each in recent]
        elif ask == "gets":
            found = [each for each in recent if each.kind != "place"]
        else:
            found = [each for each in (*self.unnamed, *recent) if each.is_stuff and not each.holder]
        apart = (each for each in found if not (own and (own.lies_in(each) or each.lies_in(own.whole))))
        return list(dict.fromkeys(apart))[:_CANDIDATES]


def _determiners(mention: Mention) -> list[bool]:
    cues = {*mention.before(2), *mention.keys}
    return [not cues.isdisjoint(each) for each in _DETERMINERS]


def _is_contradicted(mention: Mention, thing: Thing) -> bool:
    """As `the large bowl` is by one that was called `small bowl`. How it was treated does not count."""
    ours, *theirs = (
        {key for key in each.keys if not key.endswith("ed") and key != "same"}
        for each in (mention, *thing.mentions)
        if each.head == mention.head
    )
    return bool(theirs) and all(own - ours and ours - own for own in theirs)


def _is_there(thing: Thing) -> bool:
    """Not thrown away, nor a mixture whose members have all left it."""
    return thing.exists and any(each.mentions for each in thing.stuff())


def _heads(mentions: Iterable[Mention]) -> set[str]:
    return {each.head for each in mentions}
