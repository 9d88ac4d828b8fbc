"""From what an annotation says of each thing, to the right answers for each word of a sentence.

Annotations seldom fix one answer, so a label is the set of the answers that agree with them.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from typing import NamedTuple, get_args

import numpy as np

from clmsm_lib.app.world.roles import STUFF, UNJOINED, Annotated, Fate, Kind, Role
from clmsm_lib.app.world.sentences import Sentence, sentences_of
from clmsm_lib.tracking.text import is_content, keys_of

KINDS: tuple[Kind | None, ...] = (None, *get_args(Kind))
FATES: tuple[Fate, ...] = get_args(Fate)
ENDS = (None, "receives", "gives")
"""A thing may receive what the sentence leaves understood ("Pour into the pan"), or be a source."""
_OFTEN_NAMED = 0.25  # the share of a word's occurrences that annotations name
_TOWARDS = frozenset(("into", "onto", "over", "on", "to", "between"))


class Word(NamedTuple):
    """The key of the role that a word names, by which of its names, and its possible kinds."""

    key: str
    name: str
    kinds: Sequence[Kind]


Named = dict[int, Word]
"""By a word's position."""


@dataclass(frozen=True)
class Labels:
    """For a sentence of L words. A row that is all true teaches nothing."""

    kinds: np.ndarray  # [L, KINDS]
    goes: np.ndarray  # [L, FATES + L]
    ends: np.ndarray  # [L, ENDS]
    along: np.ndarray  # [L, 2]: alone, or with what it lay with

    @classmethod
    def unknown(cls, size: int) -> "Labels":
        return cls(*(np.ones((size, width), bool) for width in (len(KINDS), len(FATES) + size, len(ENDS), 2)))


def labels_of(procedures: Sequence[Annotated], partial: bool = False) -> list[list[Labels]]:
    """For each sentence of each procedure of one data set.

    Annotations leave many things out. So a word that usually ends a name is unlabelled where they
    name nothing, and so is the word before it.
    In `partial` ones, such as a user's, any word may name a thing, or be the place that a vessel is put in.
    """
    texts = [sentences_of(each.procedure.steps) for each in procedures]
    named, seen, heads = [], Counter[str](), Counter[str]()
    for each, text in zip(procedures, texts, strict=True):
        named.append([named_words(sentence, each.steps[sentence.step]) for sentence in text])
        for sentence, words in zip(text, named[-1], strict=True):
            seen.update(sentence.keys)
            heads.update(sentence.keys[at] for at in words if words[at] != words.get(at + 1))
    things = None if partial else {key for key, count in heads.items() if count >= _OFTEN_NAMED * seen[key]}
    labels = []
    for each, text, own in zip(procedures, texts, named, strict=True):
        pairs, in_step = list(zip(text, own, strict=True)), defaultdict[int, set[str]](set)
        for sentence, words in pairs:
            in_step[sentence.step].update(word.key for word in words.values())
        labels.append([_labels(s, each.steps[s.step], words, in_step[s.step], things) for s, words in pairs])
    return labels


def named_words(sentence: Sentence, roles: Mapping[str, Role]) -> Named:
    """A word goes to the name that shares the longest run with it. Runs without a name's head come last."""
    runs = []
    for order, (key, role) in enumerate(roles.items()):
        for name, kinds in role.names.items():
            own = [word for word in keys_of(name) if is_content(word)]
            for first, last in _runs([word in own for word in sentence.keys]):
                heads = [at for at in range(first, last + 1) if sentence.keys[at] == own[-1]]
                if kinds == ("mixture",) and _is_verb(sentence, first):
                    continue
                if heads or ("ingredient" in kinds and first and not sentence.keys[last].endswith("ed")):
                    last = heads[-1] if heads else last
                    rank = not heads, first - last, kinds == ("mixture",), order
                    runs.append((rank, first, last, Word(key, name, kinds)))
    named: Named = {}
    for (headless, *_), first, last, word in sorted(runs):
        is_found = headless and any(word.key == other.key for other in named.values())
        if not is_found and last not in named:
            named = dict.fromkeys(range(first, last + 1), word) | named
    return named


def _is_verb(sentence: Sentence, at: int) -> bool:
    """Nearly always so in a command, unless it is an item of a list."""
    return not at or sentence.keys[at - 1] in (",", ";", "and", "then")


def _is_modifier(sentence: Sentence, at: int) -> bool:
    return is_content(sentence.keys[at]) and not _is_verb(sentence, at)


def _is_goal(sentence: Sentence, words: Sequence[int], cues: Collection[str] = _TOWARDS) -> bool:
    """As the cake is in `Pour over the cooled cake`."""
    before = takewhile(lambda key: key not in (",", ";", "and", "with"), reversed(sentence.keys[: words[0]]))
    return any(key in cues for key in islice(before, 4))


def _directed(
    sentence: Sentence, roles: Mapping[str, Role], words: Mapping[str, list[int]]
) -> dict[str, Role]:
    """CURD says which foods are mixed, and not which of them moves. A preposition shows that."""
    roles = dict(roles)
    for key, own in words.items():
        host = roles[key]
        if not host.meets or any(other not in host.meets for other in host.into if other in words):
            continue
        if not _is_goal(sentence, own):
            is_added = words.keys().isdisjoint(host.meets) and "starts" not in host.fates
            roles[key] = replace(host, fates=["joins"]) if is_added else host
        else:
            for other in host.meets:
                roles[other] = replace(roles[other], into=[key], fates=["joins"], meets=())
            roles[key] = replace(host, into=(), fates=["stays"])
    return roles


def _runs(flags: Sequence[bool]) -> list[tuple[int, int]]:
    edges = np.flatnonzero(np.diff([0, *flags, 0])).tolist()
    return [(first, end - 1) for first, end in zip(edges[::2], edges[1::2], strict=True)]


def _labels(
    sentence: Sentence,
    roles: Mapping[str, Role],
    named: Named,
    in_step: Collection[str],
    things: Collection[str] | None,
) -> Labels:
    size = len(sentence.keys)
    labels = Labels.unknown(size)
    words: dict[str, list[int]] = defaultdict(list)
    for at, word in sorted(named.items()):
        words[word.key].append(at)
    roles = _directed(sentence, roles, words)

    def may_be_thing(at: int) -> bool:
        is_noun = not _is_verb(sentence, at) or sentence.keys[at + 1 : at + 2] in ((",",), (".",))
        return is_noun and (things is None or sentence.keys[at] in things)

    unsure = [at for at in range(1, size) if at not in named and may_be_thing(at)]
    labels.kinds[[at for at in range(size) if at not in named and at not in unsure], 1:] = False
    labels.kinds[[at - 1 for at in unsure if at - 1 not in named and _is_modifier(sentence, at - 1)]] = True
    # Annotations often miss a move to a vessel, or know the vessel by another name than the sentence's.
    holders = [*unsure, *(at for at, word in named.items() if set(word.kinds).isdisjoint(STUFF))]
    goals = [at for at in holders if _is_goal(sentence, [at], _TOWARDS | {"in"})]

    understood = [role for key, role in roles.items() if key not in in_step]
    for at, (key, _, kinds) in named.items():
        role = roles[key]
        labels.kinds[at] = [kind in kinds for kind in KINDS]
        if role.along is not None:
            labels.along[at] = [not role.along, role.along]
        targets = [word for other in role.into if other != key for word in words.get(other, ())]
        if not targets and "ingredient" in kinds and list(role.fates) == ["joins"]:
            labels.kinds[at, KINDS.index("vessel") :] = False
        if targets or role.fates:
            labels.goes[at] = False
            labels.goes[at, len(FATES) + np.array(targets, int)] = True
            # Things that only go into each other share the fate of the first.
            is_mutual = all(key in roles[other].into for other in role.into if other in words)
            if is_mutual:
                labels.goes[at, len(FATES) + at :] &= "stays" in role.fates
                labels.goes[at, : len(FATES)] = [fate in role.fates for fate in FATES]
        if not targets:
            is_open = things is None and not role.into and "stays" in role.fates
            labels.goes[at, len(FATES) + np.array(unsure if is_open else goals, int)] = True
            labels.goes[at, len(FATES) :] |= role.fates == UNJOINED
            labels.goes[at, len(FATES) + np.array(words[key])] = not role.fates
        receives = any(key == next((own for own in other.into if own in words), None) for other in understood)
        is_filled = any(key in roles[other].into for other in words)
        gives = any(other.source == key for other in roles.values())
        if not ((receives and role.into) or (at in goals and not (receives or gives or is_filled))):
            labels.ends[at] = [not (receives or gives), receives, gives and not receives]
    labels.goes[~labels.goes.any(1)] = True
    return labels
