"""What the one-pass tracker reads (a procedure, once, behind its entities), and its targets in training."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from clmsm_lib.procedure import ABSENT, UNKNOWN, UNLABELLED, Grid, Track, aliases
from clmsm_lib.tracking.decoding import MOVES, TAGS, stay_table, tags_of
from clmsm_lib.tracking.text import Span, Text, keys_of
from clmsm_lib.training.schedule import split_by_tokens

LONGEST_PLACE = 5
"""In words."""
REACH = 8
"""Words further than this from a mention are all equally far."""
OFFSETS = 2 * REACH + 2
"""A word's offset from the entity's nearest mention in its step; the last value stands for no mention."""
_LONGEST_NAME = 32  # tokens; the rest of a name still finds its mentions
_LONGEST_WINDOW = 256  # tokens of steps, which is about the most that the tracker sees in training


class Window(NamedTuple):
    """A run of the steps' tokens, and the entities to list in front of it."""

    tokens: list[int]
    entities: list[int]


@dataclass(frozen=True)
class Layout:
    """N steps of at most L words, as tokens, and their S spans that could name something."""

    text: Text
    tokens: list[int]  # the steps' tokens, each step ended by a separator
    step_lengths: list[int]  # [N]
    separators: Tensor  # [N], indices into `tokens`
    words: Tensor  # [N, L], each word's first token
    real: Tensor  # [N, L], false for padding
    spans: Tensor  # [S, 3]: step, first word and last word in the step
    span_phrases: Tensor  # [S], indices into `phrases`
    phrases: dict[tuple[str, ...], Span]  # each distinct phrase's keys, and where it first occurs

    @classmethod
    def of(cls, steps: Sequence[str], tokenizer: Any) -> "Layout":
        text = Text.of(steps, tokenizer)
        lengths = np.array([len(step) + 1 for step in text.tokens])
        ends = np.cumsum(lengths)
        step_of = np.array([word.step for word in text.words], dtype=np.int64)
        column = np.arange(len(step_of)) - np.searchsorted(step_of, step_of)
        words = np.full((len(steps), column.max(initial=0) + 1), -1)
        words[step_of, column] = (ends - lengths)[step_of] + [word.tokens[0] for word in text.words]
        spans = text.candidates(LONGEST_PLACE)
        phrases: dict[tuple[str, ...], Span] = {}
        for span in spans:
            phrases.setdefault(text.keys(span), span)
        numbers = {keys: number for number, keys in enumerate(phrases)}
        return cls(
            text,
            tokens=[token for step in text.tokens for token in (*step, tokenizer.sep_token_id)],
            step_lengths=lengths.tolist(),
            separators=torch.from_numpy(ends - 1),
            words=torch.from_numpy(words.clip(min=0)),
            real=torch.from_numpy(words >= 0),
            spans=torch.tensor([(step_of[a], column[a], column[b]) for a, b in spans]).long().view(-1, 3),
            span_phrases=torch.tensor([numbers[text.keys(span)] for span in spans]).long(),
            phrases=phrases,
        )

    def pieces(self, size: int) -> list[list[int]]:
        """The tokens in runs that fill at most half of `size`, cut between steps where possible."""
        room = min(size // 2, _LONGEST_WINDOW)
        ends = np.cumsum(self.step_lengths).tolist()
        steps = (self.tokens[end - length : end] for end, length in zip(ends, self.step_lengths, strict=True))
        pieces = [step[start : start + room] for step in steps for start in range(0, len(step), room)]
        groups = split_by_tokens(pieces, [len(piece) for piece in pieces], room)
        return [[token for piece in group for token in piece] for group in groups]


@dataclass(frozen=True)
class Reading:
    """A layout with E entities, and P places. Place 0 is "unknown", and the others are its phrases."""

    layout: Layout
    names: list[list[int]]  # [E], each entity's tokens
    mentions: Tensor  # [E, N, L], see `Text.mentions`
    offsets: Tensor  # [E, N, L]
    places: list[str]  # [P]

    @classmethod
    def of(cls, steps: Sequence[str], entities: Sequence[str], tokenizer: Any) -> "Reading":
        layout = Layout.of(steps, tokenizer)
        listed = [f" {' / '.join(aliases(name))} ," for name in entities]
        names = tokenizer(listed, add_special_tokens=False, split_special_tokens=True)["input_ids"]
        mentions = np.zeros((len(entities), *layout.real.shape), dtype=np.int8)
        mentions[:, layout.real.numpy()] = [layout.text.mentions(name) for name in entities]
        return cls(
            layout,
            names=[name[:_LONGEST_NAME] for name in names],
            mentions=torch.from_numpy(mentions),
            offsets=torch.from_numpy(np.stack([_offsets(own) for own in mentions])),
            places=[UNKNOWN, *(layout.text.phrase(span).lower() for span in layout.phrases.values())],
        )

    def places_for(self, location: str) -> list[int]:
        """The places that stand for a gold location: itself, or else its longest parts in the text."""
        if location == UNKNOWN:
            return [0]
        keys, phrases = keys_of(location), list(self.layout.phrases)
        for length in range(len(keys), 0, -1):
            parts = (keys[start : start + length] for start in range(len(keys) - length + 1))
            if found := [1 + phrases.index(part) for part in parts if part in self.layout.phrases]:
                return found
        return []

    def windows(self, size: int) -> list[Window]:
        """Each lists the entities that it mentions. The first also lists those that none mentions."""
        pieces = self.layout.pieces(size)
        ends = np.cumsum([len(piece) for piece in pieces])
        homes = [
            set(np.searchsorted(ends, self.layout.words[own > 0].numpy(), "right").tolist()) or {0}
            for own in self.mentions
        ]
        return [
            Window(piece, [entity for entity, own in enumerate(homes) if number in own])
            for number, piece in enumerate(pieces)
        ]


def _offsets(strengths: np.ndarray) -> np.ndarray:
    """From [N, L] strengths. Of two mentions that are equally near, the earlier counts."""
    words, far = np.arange(strengths.shape[1]), 2 * strengths.shape[1]
    named = (strengths == strengths.max(axis=1, keepdims=True)) & (strengths > 0)
    since = words - np.maximum.accumulate(np.where(named, words, -far), axis=1)
    until = np.minimum.accumulate(np.where(named, words, far)[:, ::-1], axis=1)[:, ::-1] - words
    nearest = np.where(since <= until, since, -until).clip(-REACH, REACH) + REACH
    return np.where(named.any(axis=1, keepdims=True), nearest, OFFSETS - 1).astype(np.int8)


@dataclass(frozen=True)
class Example:
    """A answers' tags, and V votes on where the Q gold stays are."""

    reading: Reading
    tags: Tensor | None  # [A, E, N]; none under sparse labels
    tag_weights: Tensor  # [A]
    stays: Tensor  # [Q, 5], a `stay_table`
    voted: Tensor  # [V], the stay that each vote is about
    right: Tensor  # [V, P], the places that count as its location
    vote_weights: Tensor  # [V]

    @property
    def tokens(self) -> int:
        return len(self.reading.layout.tokens) + sum(map(len, self.reading.names)) + 2


def full_example(reading: Reading, gold: Grid, others: Sequence[Grid]) -> Example:
    """The gold answer weighs as much as all the others together."""
    by_name = [{track.name: track for track in other.tracks} for other in others]
    answers = [gold.tracks, *([tracks[name] for name in gold.entities] for tracks in by_name)]
    tags = [[tags_of(track.states) for track in answer] for answer in answers]
    stays = stay_table(tags[0])
    opinions = [
        (
            gold.tracks[entity].states[arrival],
            [place for answer in answers[1:] for place in _stated(answer[entity], arrival, departure)],
        )
        for entity, arrival, departure, *_ in stays.tolist()
    ]
    weights = torch.tensor(_weights(len(others)))
    return Example(reading, torch.tensor(tags), weights, torch.from_numpy(stays), *_votes(reading, opinions))


def sparse_example(reading: Reading, gold: Grid) -> Example:
    cells = [state for track in gold.tracks for state in track.states]
    known = [
        row for row, cell in enumerate(cells) if cell not in (ABSENT, UNLABELLED) and reading.places_for(cell)
    ]
    stays = torch.from_numpy(every_state(len(gold.tracks), len(gold.procedure.steps))[known])
    votes = _votes(reading, [(cells[row], []) for row in known])
    return Example(reading, None, torch.empty(0), stays, *votes)


def every_state(entities: int, steps: int) -> np.ndarray:
    """Sparse labels say nothing of events, so each state counts as a stay of its own."""
    states = ((entity, state) for entity in range(entities) for state in range(steps + 1))
    return np.array([(entity, state, state + 1, MOVES, len(TAGS)) for entity, state in states])


def _stated(track: Track, arrival: int, departure: int) -> Iterator[str]:
    """Where another answer puts a gold stay, if it agrees on the stay's start or on its end."""
    for event in track.events:
        if event.step == arrival and event.after != ABSENT:
            yield event.after
        elif event.step == departure and event.before != ABSENT:
            yield event.before


def _weights(others: int) -> list[float]:
    return [0.5, *[0.5 / others] * others] if others else [1.0]


def _votes(reading: Reading, opinions: Sequence[tuple[str, Sequence[str]]]) -> tuple[Tensor, Tensor, Tensor]:
    """From each stay's gold location and its other ones. A location that the text lacks has no vote."""
    votes: dict[tuple[int, tuple[int, ...]], float] = {}
    for stay, (gold, others) in enumerate(opinions):
        for location, weight in zip((gold, *others), _weights(len(others)), strict=True):
            if places := tuple(reading.places_for(location)):
                votes[stay, places] = votes.get((stay, places), 0) + weight
    right = torch.zeros(len(votes), len(reading.places), dtype=torch.bool)
    for row, (_, places) in enumerate(votes):
        right[row, list(places)] = True
    return torch.tensor([stay for stay, _ in votes]).long(), right, torch.tensor(list(votes.values()))
