"""From the network's chances for each word to a sentence's mentions."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from clmsm_lib.app.world.labels import FATES, KINDS
from clmsm_lib.app.world.network import Scores
from clmsm_lib.app.world.roles import STUFF, Fate, Kind
from clmsm_lib.app.world.sentences import GENERAL, LISTING, Mention, Sentence, content_of, words
from clmsm_lib.procedure import aliases
from clmsm_lib.tracking.text import is_content

_NAMED, _IN_A_NAME = 30, 5  # how much likelier an entity's last word, or another of its words, is a thing
_ALONG, _PART = 0.15, 0.4  # the least chances at which a thing takes its mixture along, or is a part
_FIRST = 0.05  # the least chance at which a thing goes into a vessel, before that is put in a place
_ARTICLES = words("a an the another each your")
_THEN_TREATED = re.compile(  # of keys, which have lost a final e
    r"(and|then|,) (heat|warm|incubat|boil|cool|chill|shak|spin|stir|mix|vortex|rotat) (in|on)\b"
)
_APPLIANCE = re.compile(r"(?i)(hot|(heat|stir|warm)\w*) (plate|block|mantle)")
_INSIDE = frozenset("'-‐™®#")


def weights_of(names: Iterable[str]) -> dict[str, float]:
    """For the words of the entities' names."""
    named = [content_of(alias) for name in (*names, *GENERAL) for alias in aliases(name)]
    return {key: _IN_A_NAME for own in named for key in own} | {own[-1]: _NAMED for own in named if own}


def mentions_of(sentence: Sentence, chances: Scores, weights: Mapping[str, float]) -> list[Mention]:
    """A mention's head speaks for it."""
    runs = _joined(sentence, _runs(sentence, chances.kinds[:, 0], weights), chances.kinds)
    heads = [run[-1] - (len(run) > 1 and _is_label(sentence, run[-1])) for run in runs]
    kinds = [_kind(chances.kinds[head]) for head in heads]
    for at in range(len(runs)):
        if _is_stand(sentence, runs[: at + 1], kinds[: at + 1]):
            kinds[at] = "place"
    for run, kind, before in zip(runs, kinds, [[-1], *runs], strict=False):
        if kind == "vessel":
            run[:0] = _modifiers(sentence, before[-1] + 1, run[0])
    mentions, carried = [], dict[int, float]()
    for run, last, kind, listed in zip(runs, heads, kinds, _lists(sentence, runs, kinds), strict=True):
        row = chances.goes[[heads[at] for at in listed]].mean(0)
        options: dict[Any, float] = dict(zip(FATES, row.tolist(), strict=False))
        pointers = row[len(FATES) :]
        options |= {at: float(pointers[own].sum()) for at, own in enumerate(runs) if at not in listed}
        stays = options.pop("stays")
        goes, *others = sorted(options, key=options.__getitem__, reverse=True)
        if stays > sum(options.values()) or (goes == "ends" and options[goes] < 0.5):
            goes, options["stays"] = "stays", stays
        elif isinstance(goes, int) and kind in STUFF and _is_added_first(sentence, run, runs[goes]):
            carried[goes], goes = options[goes], "joins"
        elif isinstance(goes, int) and kinds[goes] == "place" and kind in STUFF:
            first = next(each for each in others if each == "joins" or each not in FATES)
            if options[first] > _FIRST and (first == "joins" or first < goes):
                carried[goes], goes = options[goes], first
        _, receives, gives = chances.ends[last].tolist()
        mixed = float(chances.kinds[last, KINDS.index("mixture")] / chances.kinds[last, 1:].sum())
        mixed = max(mixed, 2 * float(chances.along[last, 1]) - 1.5)
        along = bool(chances.along[last, 1] > _ALONG)
        mentions.append(
            Mention(sentence, run[0], run[-1], kind, goes, options[goes], receives, gives, along, mixed)
        )
    return [
        replace(each, goes=_nearer(mentions, at), receives=max(each.receives, carried.get(at, 0)))
        for at, each in enumerate(mentions)
    ]


def _is_added_first(sentence: Sentence, run: list[int], target: list[int]) -> bool:
    """`Add the buffer and heat in a microwave` has two actions, and the microwave belongs to the second."""
    between = " ".join(sentence.keys[run[-1] + 1 : target[0]])
    return "add" in sentence.keys[: run[0]] and bool(_THEN_TREATED.search(between))


def _is_stand(sentence: Sentence, runs: list[list[int]], kinds: list[Kind]) -> bool:
    """Whether vessels stand on the last run: a hot plate, or the rack of `cool in the pan on a rack`."""
    if _APPLIANCE.fullmatch(sentence.phrase(max(0, runs[-1][-1] - 1), runs[-1][-1])):
        return True
    if kinds[-2:] != ["vessel", "vessel"]:
        return False
    before, between = sentence.keys[: runs[-2][0]], sentence.keys[runs[-2][-1] + 1 : runs[-1][0]]
    return "in" in before[-3:] and between[:1] == ("on",) and not between[3:]


def _nearer(mentions: list[Mention], number: int) -> Fate | int:
    """In `melt it in a bowl over a pan`, the bowl goes to the pan, and the stuff only to the bowl."""
    own = mentions[number]
    if not (isinstance(own.goes, int) and own.kind in STUFF):
        return own.goes
    for at in range(number + 1, own.goes):
        if mentions[at].kind == "vessel" and {"in", "into"}.intersection(mentions[at].before(3)):
            return at if mentions[at].goes == own.goes else own.goes
    return own.goes


def _runs(sentence: Sentence, nothing: np.ndarray, weights: Mapping[str, float]) -> list[list[int]]:
    """An aside in brackets, such as a catalogue number, names nothing but an entity."""
    depth = np.cumsum([(key == "(") - (key == ")") for key in sentence.keys])

    def is_thing(at: int) -> bool:
        key = sentence.keys[at]
        is_likely = (1 - nothing[at]) * weights.get(key, 1) > nothing[at]
        return is_likely and is_content(key) and (depth[at] <= 0 or weights.get(key) == _NAMED)

    things = [*map(is_thing, range(len(nothing))), False]
    for at, key in enumerate(sentence.keys):
        if at > 0 and things[at - 1] and (_is_label(sentence, at) or (key in _INSIDE and things[at + 1])):
            things[at] = True
    for at in range(len(nothing) - 2, 0, -1):  # a decimal number is in a name whole, or not at all
        if re.match(r"\d+[.,/]\d", sentence.phrase(at - 1, at + 1)):
            things[at - 1] = things[at] = things[at + 1]
    runs = (list(run) for found, run in groupby(range(len(nothing)), things.__getitem__) if found)
    return [run for run in runs if re.search(r"[^\W\d]", sentence.phrase(run[0], run[-1]))]


def _modifiers(sentence: Sentence, start: int, first: int) -> range:
    """The words between a vessel's article and its name, which tell `a small bowl` from `a large bowl`."""
    for at in range(first - 1, max(start, first - 7) - 1, -1):
        key = sentence.keys[at]
        if key in _ARTICLES:
            return range(at + 1, first)
        is_in_name = is_content(key) or (key == "." and sentence.keys[at - 1].isdigit())
        if key.endswith(("ed", "ly")) or not is_in_name:
            return range(at + 1 if key.endswith("ed") else first, first)
    return range(0)


def _lists(sentence: Sentence, runs: list[list[int]], kinds: list[Kind]) -> list[list[int]]:
    """For each mention, those that it is listed with, as in `flour, salt and yeast`. They go the same way."""
    lists: list[list[int]] = []
    for at, run in enumerate(runs):
        between = sentence.keys[runs[at - 1][-1] + 1 : run[0]]
        follows_ingredient = at > 0 and kinds[at] == kinds[at - 1] == "ingredient"
        lists.append(lists[-1] if follows_ingredient and between and LISTING.issuperset(between) else [])
        lists[-1].append(at)
    return lists


def _joined(sentence: Sentence, runs: list[list[int]], kinds: np.ndarray) -> list[list[int]]:
    """`a pan or pot` is one vessel. A sieve that something goes through is none."""
    joined: list[list[int]] = []
    for run in runs:
        between = sentence.keys[joined[-1][-1] + 1 if joined else 0 : run[0]]
        is_vessel = _kind(kinds[run[-1]]) == "vessel"
        is_other = between[:1] in (("or",), ("/",)) and not between[3:]
        if is_vessel and is_other and joined and _kind(kinds[joined[-1][-1]]) == "vessel":
            joined[-1] = [*range(joined[-1][0], run[-1] + 1)]
        elif not (is_vessel and "through" in between[-3:] and "into" not in between[-2:]):
            joined.append(run)
    return joined


def _is_label(sentence: Sentence, at: int) -> bool:
    """As in `tube A`, and in `into tube 2.`, but not in `stir the sauce 2 minutes`."""
    word = sentence.phrase(at, at)
    if word.isdigit():
        following, after_that = (*sentence.keys[at + 1 : at + 3], "", "")[:2]
        return not (is_content(following) or after_that.isdigit())
    return len(word) == 1 and word.isupper()


def _kind(row: np.ndarray) -> Kind:
    chances: dict[Any, float] = dict(zip(KINDS[1:], row[1:] / row[1:].sum(), strict=True))
    if chances["part"] > _PART:
        return "part"
    is_stuff = sum(chances[kind] for kind in STUFF) > 0.5
    return max(("ingredient", "mixture") if is_stuff else ("vessel", "place"), key=chances.__getitem__)
