"""What the one-pass tracker reads: a procedure, once, with its entities listed in front."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from clmsm_lib.errors import InputError
from clmsm_lib.procedure import UNKNOWN, aliases
from clmsm_lib.tracking.text import Span, Text, keys_of
from clmsm_lib.training.schedule import split_by_tokens

LONGEST_PLACE = 5
"""In words."""
REACH = 8
"""Words further than this from a mention are all equally far."""
OFFSETS = 2 * REACH + 2
"""A word's offset from the entity's nearest mention in its step; the last value stands for no mention."""


@dataclass(frozen=True)
class Reading:
    """N steps of at most L words, E entities, and S spans that name P places. Place 0 is "unknown"."""

    names: list[list[int]]  # [E], each entity's tokens
    tokens: list[int]  # the steps' tokens, each step ended by a separator
    step_lengths: list[int]  # [N]
    separators: Tensor  # [N], indices into `tokens`
    words: Tensor  # [N, L], each word's first token
    real: Tensor  # [N, L], false for padding
    mentions: Tensor  # [E, N, L], see `Text.mentions`
    offsets: Tensor  # [E, N, L]
    spans: Tensor  # [S, 3]: step, first word and last word in the step
    span_places: Tensor  # [S]
    places: list[str]  # [P]
    place_keys: dict[tuple[str, ...], int]

    @classmethod
    def of(cls, steps: Sequence[str], entities: Sequence[str], tokenizer: Any) -> "Reading":
        text = Text.of(steps, tokenizer)
        listed = [f" {' / '.join(aliases(name))} ," for name in entities]
        lengths = np.array([len(step) + 1 for step in text.tokens])
        ends = np.cumsum(lengths)
        step_of = np.array([word.step for word in text.words], dtype=np.int64)
        column = np.arange(len(step_of)) - np.searchsorted(step_of, step_of)

        def table(values: Any) -> np.ndarray:
            cells = np.zeros((len(steps), column.max(initial=0) + 1), dtype=np.int64)
            cells[step_of, column] = values
            return cells

        mentions = np.stack([table(text.mentions(name)) for name in entities])
        spans = text.candidates(LONGEST_PLACE)
        first_spans: dict[tuple[str, ...], Span] = {}
        for span in spans:
            first_spans.setdefault(text.keys(span), span)
        place_keys = {keys: place for place, keys in enumerate(first_spans, start=1)}
        return cls(
            names=tokenizer(listed, add_special_tokens=False, split_special_tokens=True)["input_ids"],
            tokens=[token for step in text.tokens for token in (*step, tokenizer.sep_token_id)],
            step_lengths=lengths.tolist(),
            separators=torch.from_numpy(ends - 1),
            words=torch.from_numpy(
                table((ends - lengths)[step_of] + [word.tokens[0] for word in text.words])
            ),
            real=torch.from_numpy(table(1) > 0),
            mentions=torch.from_numpy(mentions),
            offsets=torch.from_numpy(np.apply_along_axis(_offsets, -1, mentions)),
            spans=torch.tensor([(step_of[a], column[a], column[b]) for a, b in spans]).long().view(-1, 3),
            span_places=torch.tensor([place_keys[text.keys(span)] for span in spans]).long(),
            places=[UNKNOWN, *(text.phrase(span).lower() for span in first_spans.values())],
            place_keys=place_keys,
        )

    def places_for(self, location: str) -> list[int]:
        """The places that stand for a gold location: itself, or else its longest parts in the text."""
        if location == UNKNOWN:
            return [0]
        keys = keys_of(location)
        for length in range(len(keys), 0, -1):
            parts = (keys[start : start + length] for start in range(len(keys) - length + 1))
            if found := [self.place_keys[part] for part in parts if part in self.place_keys]:
                return found
        return []

    def windows(self, size: int, listed: int) -> list[list[int]]:
        """The steps' tokens in pieces that fit beside `listed` others, cut between steps where possible."""
        room = size - listed
        if room < size // 4:
            raise InputError(
                f"The entities' names take {listed} of the encoder's {size} tokens. Track fewer at once."
            )
        ends = np.cumsum(self.step_lengths).tolist()
        steps = (self.tokens[end - length : end] for end, length in zip(ends, self.step_lengths, strict=True))
        pieces = [step[start : start + room] for step in steps for start in range(0, len(step), room)]
        groups = split_by_tokens(pieces, [len(piece) for piece in pieces], room)
        return [[token for piece in group for token in piece] for group in groups]


def _offsets(strengths: np.ndarray) -> np.ndarray:
    if not strengths.any():
        return np.full(len(strengths), OFFSETS - 1)
    gaps = np.arange(len(strengths))[:, None] - np.flatnonzero(strengths == strengths.max())
    return gaps[np.arange(len(gaps)), np.abs(gaps).argmin(axis=1)].clip(-REACH, REACH) + REACH
