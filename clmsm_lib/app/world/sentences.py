"""Steps as sentences of words, and the mentions that the network finds in them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from clmsm_lib.app.world.roles import Fate, Kind
from clmsm_lib.data.plaintext import sentences
from clmsm_lib.tracking.text import is_content, key_of, keys_of, uncapitalised, word_matches

_LONGEST = 120  # words; a longer sentence is read in pieces, since each word may point at any other
GENERAL = ("mixture", "ingredients", "reagents", "everything")
"""Words that name things in any procedure."""


def words(listed: str) -> frozenset[str]:
    """As their keys."""
    return frozenset(keys_of(listed))


LISTING = words(", and or nor the")


def content_of(name: str) -> tuple[str, ...]:
    return tuple(filter(is_content, keys_of(name)))


class Sentence(NamedTuple):
    """`step` counts from 0. Each word has a key, and a range of characters in `text`."""

    step: int
    text: str
    keys: tuple[str, ...]
    ranges: tuple[tuple[int, int], ...]

    def phrase(self, first: int, last: int) -> str:
        phrase = " ".join(self.text[self.ranges[first][0] : self.ranges[last][1]].split())
        return phrase if first else uncapitalised(phrase)


def sentences_of(steps: Sequence[str]) -> list[Sentence]:
    found = []
    for step, whole in enumerate(steps):
        for text in sentences(whole) or [whole]:
            matches = word_matches(text)
            for own in (matches[start : start + _LONGEST] for start in range(0, len(matches), _LONGEST)):
                start = own[0].start()
                ranges = tuple((word.start() - start, word.end() - start) for word in own)
                keys = tuple(key_of(word[0]) for word in own)
                found.append(Sentence(step, text[start : own[-1].end()], keys, ranges))
    return found


@dataclass(frozen=True)
class Mention:
    """A run of words that names a thing, and what its sentence does with the thing.

    `goes` is a fate, or the number of the mention that it goes into; `sure` is the chance of that. `receives`
    is the chance that it gets what the sentence leaves understood, and `gives` that it is a source.
    `mixed` is the chance that it is a new name for a mixture.
    """

    sentence: Sentence
    first: int
    last: int
    kind: Kind
    goes: Fate | int = "stays"
    sure: float = 1.0
    receives: float = 0.0
    gives: float = 0.0
    along: bool = True
    mixed: float = 0.0

    @property
    def name(self) -> str:
        return self.sentence.phrase(self.first, self.last)

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(filter(is_content, self.sentence.keys[self.first : self.last + 1]))

    def before(self, count: int) -> tuple[str, ...]:
        return self.sentence.keys[max(0, self.first - count) : self.first]
