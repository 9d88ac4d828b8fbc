"""Plain steps as the words and sentences that ARA's recipes are made of."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from clmsm_lib.data.ara import Action, ActionGraph
from clmsm_lib.data.files import read_text, straightened
from clmsm_lib.data.plaintext import sentences

MARKED_FILE = Path(__file__).with_name("marked_actions.txt")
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


def marked_examples() -> dict[str, list[ActionGraph]]:
    """Procedures with model-labelled actions, for each kind of text that ARA lacks."""
    _, *parts = re.split(r"^= (.+)\n", read_text(MARKED_FILE), flags=re.MULTILINE)
    return {
        kind: [unmarked(" ".join(paragraph.split())) for paragraph in text.strip().split("\n\n")]
        for kind, text in zip(parts[::2], parts[1::2], strict=True)
    }


def unmarked(text: str) -> ActionGraph:
    """The words and actions of `[Stir in] the milk.`"""
    graph, places = split_steps([re.sub(r"[\[\]]", "", text)])
    actions = []
    for before, mark in enumerate(re.finditer(r"\[(.+?)\]", text)):
        start = mark.start() - 2 * before
        inside = [word for word, place in enumerate(places) if start < place.end <= start + len(mark[1])]
        actions.append(Action(inside[0], inside[-1] + 1))
    return replace(graph, actions=tuple(actions))
