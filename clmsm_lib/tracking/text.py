"""A procedure as words and tokens, and where a name or a location occurs in it."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from clmsm_lib.procedure import aliases

_WORD = re.compile(r"\w+(?:[-']\w+)*|[^\w\s]")
_FUNCTION_WORDS = frozenset(
    """a an and another are as at be by for from he her his in into is it its my of on onto or she than that
    the their then these they this those to was were which will with you your""".split()
)


class Word(NamedTuple):
    """`step` counts from 0. The characters and the tokens are ranges within the step."""

    step: int
    key: str
    characters: tuple[int, int]
    tokens: tuple[int, int]


Span = tuple[int, int]
"""The indices of a first and a last word, in one step."""


@lru_cache(maxsize=1 << 16)
def key_of(word: str) -> str:
    """A word without its case and its plural ending, so that `Leaves` meets `leaf`."""
    word = word.lower().removesuffix("'s")
    if word in _FUNCTION_WORDS or len(word) < 4:
        return word
    return re.sub(r"(?:e|es|(?<![su])s)$", "", re.sub(r"(?:ves|fe)$", "f", re.sub(r"ies$", "y", word)))


def keys_of(phrase: str) -> tuple[str, ...]:
    return tuple(map(key_of, _WORD.findall(phrase)))


def word_matches(text: str) -> list[re.Match[str]]:
    return list(_WORD.finditer(text))


def uncapitalised(phrase: str) -> str:
    """Without a capital that only opens a line: `water`, but `DNA`, `M4 screws` and `tube A`."""
    return phrase.lower() if phrase[1:2].islower() and phrase[1:].islower() else phrase


def is_content(key: str) -> bool:
    return key[:1].isalnum() and key not in _FUNCTION_WORDS


@dataclass(frozen=True)
class Text:
    steps: Sequence[str]
    tokens: list[list[int]]
    words: list[Word]

    @classmethod
    def of(cls, steps: Sequence[str], tokenizer: Any) -> "Text":
        # A leading space makes RoBERTa's tokenizer treat a step's first word like any other.
        spaced = [f" {step}" for step in steps]
        encoded = tokenizer(
            spaced, add_special_tokens=False, return_offsets_mapping=True, split_special_tokens=True
        )
        words = []
        for step, (text, offsets) in enumerate(zip(spaced, encoded["offset_mapping"], strict=True)):
            starts, ends = [start for start, _ in offsets], [end for _, end in offsets]
            for match in _WORD.finditer(text):
                first, end = bisect_right(ends, match.start()), bisect_left(starts, match.end())
                if first < end:
                    words.append(Word(step, key_of(match[0]), match.span(), (first, end)))
        return cls(spaced, encoded["input_ids"], words)

    def phrase(self, span: Span) -> str:
        first, last = self.words[span[0]], self.words[span[1]]
        return " ".join(self.steps[first.step][first.characters[0] : last.characters[1]].split())

    def keys(self, span: Span) -> tuple[str, ...]:
        return self._keys[span[0] : span[1] + 1]

    @cached_property
    def _keys(self) -> tuple[str, ...]:
        return tuple(word.key for word in self.words)

    @cached_property
    def _index(self) -> dict[str, list[int]]:
        index: dict[str, list[int]] = {}
        for position, word in enumerate(self.words):
            index.setdefault(word.key, []).append(position)
        return index

    def occurrences(self, keys: tuple[str, ...]) -> list[Span]:
        spans = [(first, first + len(keys) - 1) for first in self._index.get(keys[0], [])] if keys else []
        return [s for s in spans if self.keys(s) == keys and self.words[s[0]].step == self.words[s[1]].step]

    def mentions(self, name: str) -> np.ndarray:
        """For each word: 2 inside one of the entity's aliases, 1 if it is only a word of one, else 0."""
        strength = np.zeros(len(self.words), dtype=np.int64)
        for keys in map(keys_of, aliases(name)):
            for key in filter(is_content, keys):
                where = self._index.get(key, [])
                strength[where] = np.maximum(strength[where], 1)
            for first, last in self.occurrences(keys):
                strength[first : last + 1] = 2
        return strength

    def candidates(self, longest: int) -> list[Span]:
        """The spans that could name a place: no punctuation inside, and no function word at either end."""
        spans = []
        for first, word in enumerate(self.words):
            if not is_content(word.key):
                continue
            for last in range(first, min(first + longest, len(self.words))):
                if self.words[last].step != word.step or not self.words[last].key[:1].isalnum():
                    break
                if is_content(self.words[last].key):
                    spans.append((first, last))
        return spans
