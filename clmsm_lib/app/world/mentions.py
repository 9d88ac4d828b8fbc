"""From the action heads' chances for each word to a sentence's mentions."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import get_args

import numpy as np
import torch
from torch import Tensor

from clmsm_lib.app.world.labels import FATES, KINDS
from clmsm_lib.app.world.network import Scores
from clmsm_lib.app.world.roles import STUFF, Fate, Kind
from clmsm_lib.app.world.sentences import Sentence
from clmsm_lib.tracking.text import is_content

_ARTICLES = ("a", "an", "the", "another", "each", "your")
_LONGEST_MODIFIER = 6  # words
_INSIDE = frozenset("'-‐™®#")


@dataclass(frozen=True, eq=False)
class Mention:
    """A run of words that names a thing, and the chances of what its sentence does with the thing.

    `goes` has the chance of each fate, and of going into each other mention, by its number in the sentence.
    The thing `receives` what the sentence leaves understood, `gives` as a source, or takes `along` what it
    lies with. `vector` joins those of its head and of the word before it, which is often an article.
    """

    sentence: Sentence
    first: int
    last: int
    head: str
    kinds: Mapping[Kind, float]
    goes: Mapping[Fate | int, float]
    receives: float
    gives: float
    along: float
    vector: Tensor

    @cached_property
    def name(self) -> str:
        return self.sentence.phrase(self.first, self.last)

    @cached_property
    def keys(self) -> frozenset[str]:
        words = self.sentence.keys[self.first : self.last + 1]
        return frozenset((*filter(is_content, words), words[-1]))

    @cached_property
    def kind(self) -> Kind:
        """First whether it is stuff or a holder, since annotations often leave the rest open."""
        is_stuff = sum(self.kinds.get(kind, 0) for kind in STUFF) > 0.5
        return max((kind for kind in self.kinds if (kind in STUFF) == is_stuff), key=self.kinds.__getitem__)

    @property
    def is_stuff(self) -> bool:
        return self.kind in STUFF

    @property
    def is_listed(self) -> bool:
        return self.sentence.step < 0

    def before(self, count: int) -> tuple[str, ...]:
        return self.sentence.keys[max(0, self.first - count) : self.first]


Text = Sequence[Sequence[Mention]]
"""Each sentence's mentions."""


def mentions_of(
    sentence: Sentence, chances: Scores, vectors: Tensor, named: Collection[int] = ()
) -> list[Mention]:
    """The words at the positions `named` are taken for things, however unlikely that is."""
    is_vessel = chances.kinds[:, KINDS.index("vessel")] > 0.5 * (1 - chances.kinds[:, 0])
    runs, mentions = _whole_names(sentence, _runs(sentence, chances.kinds[:, 0], named), is_vessel), []
    for run in runs:
        head = run[-1] - (len(run) > 1 and _is_label(sentence, run[-1]))
        shares = chances.kinds[head, 1:] / chances.kinds[head, 1:].sum()
        kinds = dict(zip(get_args(Kind), shares.tolist(), strict=True))
        fates, pointers = np.split(chances.goes[head], [len(FATES)])
        goes: dict[Fate | int, float] = dict(zip(FATES, fates.tolist(), strict=True))
        goes |= {at: float(pointers[other].sum()) for at, other in enumerate(runs) if other is not run}
        _, receives, gives = chances.ends[head].tolist()
        where = sentence, run[0], run[-1], sentence.keys[head]
        vector = torch.cat([vectors[head], vectors[max(0, run[0] - 1)]])
        mentions.append(Mention(*where, kinds, goes, receives, gives, float(chances.along[head, 1]), vector))
    return mentions


def listed_mention(name: Sentence, vectors: Tensor) -> Mention:
    """For an ingredient's name by itself, which comes before the first step."""
    last = len(name.keys) - 1
    where = name._replace(step=-1), 0, last, name.keys[last]
    return Mention(*where, {"ingredient": 1.0}, {}, 0, 0, 0, torch.cat([vectors[last], vectors[0]]))


def _runs(sentence: Sentence, nothing: np.ndarray, named: Collection[int]) -> list[list[int]]:
    things = [at in named or (nothing[at] < 0.5 and is_content(key)) for at, key in enumerate(sentence.keys)]
    things.append(False)
    for at, key in enumerate(sentence.keys):
        if at > 0 and things[at - 1] and (_is_label(sentence, at) or (key in _INSIDE and things[at + 1])):
            things[at] = True
    for at in range(len(nothing) - 2, 0, -1):  # a decimal number is in a name whole, or not at all
        if re.match(r"\d+[.,/]\d", sentence.phrase(at - 1, at + 1)):
            things[at - 1] = things[at] = things[at + 1]
    runs = (list(run) for found, run in groupby(range(len(nothing)), things.__getitem__) if found)
    return [run for run in runs if re.search(r"[^\W\d]", sentence.phrase(run[0], run[-1]))]


def _whole_names(sentence: Sentence, runs: list[list[int]], is_vessel: np.ndarray) -> list[list[int]]:
    """A name has its modifiers, as `small bowl` and `old wick` do, and `a pan or pot` is one vessel."""
    names: list[list[int]] = []
    for run in runs:
        start = names[-1][-1] + 1 if names else 0
        between = sentence.keys[start : run[0]]
        is_other_name = between[:1] in (("or",), ("/",)) and not between[3:]
        if names and is_other_name and is_vessel[start - 1] and is_vessel[run[-1]]:
            names[-1] = [*range(names[-1][0], run[-1] + 1)]
        else:
            names.append([*range(_first_modifier(sentence, start, run[0]), run[-1] + 1)])
    return names


def _first_modifier(sentence: Sentence, start: int, first: int) -> int:
    """Modifiers follow an article or a participle, which only says how the thing was treated."""
    for at in range(first - 1, max(start, first - 1 - _LONGEST_MODIFIER) - 1, -1):
        key = sentence.keys[at]
        if key in _ARTICLES or key.endswith("ed"):
            return at + 1
        if not (is_content(key) or (key == "." and sentence.keys[at - 1].isdigit())):
            break
    return first


def _is_label(sentence: Sentence, at: int) -> bool:
    """As in `tube A`, and in `into tube 2.`, but not in `stir the sauce 2 minutes`."""
    word = sentence.phrase(at, at)
    if word.isdigit():
        following, after_that = (*sentence.keys[at + 1 : at + 3], "", "")[:2]
        return not (is_content(following) or after_that.isdigit())
    return len(word) == 1 and word.isupper()
