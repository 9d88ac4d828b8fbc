"""The action finder, for texts that come with no actions marked."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from clmsm_lib.alignment.features import LAYERS, Encoded
from clmsm_lib.data.ara import Action, ActionGraph

OUTSIDE, BEGINS, INSIDE = range(3)
_HIDDEN, _DROPOUT = 48, 0.3
_LONE_ACTION = 0.2  # most sentences have an action, so one with none takes its likeliest word from here up
_ARTICLES = ("a", "an", "the", "your")
_PREPOSITIONS = ("in", "into", "of", "on", "onto", "over", "to", "with")
_LETTING = ("let", "allow", "leave")
_BREAKS = frozenset((",", ";", "and", "then", "until", "while", "before"))
_STATING = frozenset("is are was were be will can may should must has have it you this that not no :".split())
_UNTIL = ("until", "till")
_CONDITIONS = (*_UNTIL, "once", "when", "if", "unless")
_SHORT = 6  # words, with the full stop


class ActionFinder(nn.Module):
    """A small tagger over a frozen encoder's word vectors."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.word = nn.Sequential(nn.Linear(LAYERS * width, _HIDDEN), nn.GELU(), nn.Dropout(_DROPOUT))
        self.tag = nn.Conv1d(_HIDDEN, 3, kernel_size=3, padding=1)

    def forward(self, vectors: Tensor, within: Tensor) -> Tensor:
        """[words, 3]. `within` is 0 at full stops, so that no word sees beyond its own sentence."""
        return self.tag((self.word(vectors) * within[:, None]).T).T

    @torch.no_grad()
    def find(self, text: Encoded) -> Encoded:
        """The same text, with the actions found in place of its own."""
        scores = self(*(part.to(self.tag.weight.device) for part in finder_inputs(text)))
        actions = actions_of(scores.softmax(1), text.graph)
        return replace(text, graph=replace(text.graph, actions=actions))


def finder_inputs(text: Encoded) -> tuple[Tensor, Tensor]:
    within = torch.tensor([word not in (".", "!", "?") for word in text.graph.words])
    return text.words.transpose(0, 1).flatten(1), within


def actions_of(chances: Tensor, graph: ActionGraph) -> tuple[Action, ...]:
    """The spans that each word's chances of the three tags describe."""
    tags, begins = chances.argmax(1).tolist(), chances[:, BEGINS].tolist()
    actions: list[Action] = []
    for start, end in graph.sentences:
        words = [word for word in range(start, end) if graph.words[word][:1].isalpha()]
        firsts = [word for word in words if tags[word] == BEGINS]
        if words and not firsts and begins[likeliest := max(words, key=begins.__getitem__)] >= _LONE_ACTION:
            firsts = [likeliest]
        for word in words:
            if word in firsts:
                actions.append(Action(word, word + 1))
            elif tags[word] == INSIDE and actions and actions[-1].end == word:
                actions[-1] = Action(actions[-1].start, word + 1)
    return tuple(actions)


def as_readers_count(graph: ActionGraph) -> ActionGraph:
    """The actions as a reader would count them. For ARA, "a greased pan" has one and "let it sit" has two.

    So has "mix until combined". The finder also misses a command whose verb is usually a noun, as in
    "Water plants".
    """
    words, actions = [word.lower() for word in graph.words], list[Action]()
    for start, end in graph.sentences:
        own: list[Action] = []
        for action in (each for each in graph.actions if start <= each.start < end):
            if _is_condition(words[start : action.start], words[action.start]):
                continue
            follows_let = bool(own) and words[own[-1].start] in _LETTING
            if follows_let and _BREAKS.isdisjoint(words[own[-1].end : action.start]):
                own[-1] = Action(own[-1].start, action.end)
            elif not _is_adjective(words, action.start, bool(own) and own[-1].end == action.start):
                own.append(action)
        if not own and _is_short_command(words[start:end]):
            own.append(Action(start, start + 1))
        actions += own
    return replace(graph, actions=tuple(actions))


def _is_condition(before: Sequence[str], verb: str) -> bool:
    """It follows `until` with no break between, or it follows any such word and is not a bare verb."""
    openings = [at for at, word in enumerate(before) if word in _CONDITIONS]
    if not openings:
        return False
    opening, *clause = before[openings[-1] :]
    if opening in _UNTIL and _BREAKS.isdisjoint(clause):
        return True
    is_inflected = verb.endswith(("ed", "s")) and not verb.endswith(("eed", "ss"))
    return is_inflected and {",", ";", "then"}.isdisjoint(clause)


def _is_short_command(words: Sequence[str]) -> bool:
    may_be_verb = words[0].isalpha() and words[0] not in _ARTICLES and not words[0].endswith(("s", "ly"))
    return may_be_verb and 2 < len(words) <= _SHORT and _STATING.isdisjoint(words)


def _is_adjective(words: Sequence[str], at: int, after_action: bool) -> bool:
    before, word = words[at - 1] if at else "", words[at]
    if before in _ARTICLES:
        return word.endswith(("ed", "ing", "en"))
    is_object = after_action or before in _PREPOSITIONS or before[:1].isdigit()
    return is_object and word.endswith("ed") and not word.endswith("eed")
