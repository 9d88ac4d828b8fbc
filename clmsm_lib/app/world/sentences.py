"""Steps as sentences of words."""

from collections.abc import Sequence
from typing import NamedTuple

from clmsm_lib.data.plaintext import sentences
from clmsm_lib.tracking.text import is_content, key_of, keys_of, uncapitalised, word_matches

_LONGEST = 120  # words; a longer sentence is read in pieces, since each word may point at any other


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
