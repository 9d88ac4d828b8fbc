"""Plain steps as the words and sentences that ARA's recipes are made of."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from clmsm_lib.data.ara import ActionGraph
from clmsm_lib.data.files import straightened
from clmsm_lib.data.plaintext import sentences

STOP = "."
_WORD = re.compile(r"(?:re|pre|de|un|co)-\w+|\w+(?:['’]\w+|(?<=\d)[.,/]\d+)*|[^\w\s.!?]", re.IGNORECASE)


@dataclass(frozen=True)
class Place:
    """The characters `start:end` of a step. Steps count from 1."""

    step: int
    start: int
    end: int


def split_steps(steps: Sequence[str]) -> tuple[ActionGraph, list[Place]]:
    """The words, with no actions yet, and where each stands. A full stop ends each sentence and only that."""
    words, places = [], []
    for number, step in enumerate(steps, start=1):
        end = 0
        for sentence in sentences(step):
            start = step.index(sentence, end)
            end = start + len(sentence)
            if found := list(_WORD.finditer(step, start, end)):
                words += [*(straightened(word[0]) for word in found), STOP]
                places += [*(Place(number, *word.span()) for word in found), Place(number, end, end)]
    return ActionGraph("", tuple(words), ()), places
