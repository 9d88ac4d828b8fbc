"""What to hide in a recipe: whole steps, random spans, or single tokens."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

Masking = Literal["none", "steps", "spans", "tokens"]
MLM_RATE = 0.15


@dataclass(frozen=True)
class Vocabulary:
    first: int
    last: int
    mask: int
    size: int

    @classmethod
    def of(cls, tokenizer: Any) -> "Vocabulary":
        return cls(tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.mask_token_id, len(tokenizer))


@dataclass(frozen=True)
class Masked:
    """A recipe as the encoder reads it. `targets` are the true tokens at `positions`."""

    ids: np.ndarray
    positions: np.ndarray
    targets: np.ndarray


def fit(steps: Sequence[np.ndarray], max_tokens: int) -> list[np.ndarray]:
    """The leading steps that fit beside the two special tokens. Only a first step is ever cut inside."""
    room = max_tokens - 2
    whole = int(np.searchsorted(np.cumsum([len(step) for step in steps]), room, side="right"))
    return list(steps[:whole]) or [steps[0][:room]]


def step_mask(lengths: Sequence[int], rng: np.random.Generator) -> np.ndarray:
    """Hide one or two whole steps (section 2.4), leaving one to read if there is another."""
    hidden = np.zeros(len(lengths), dtype=bool)
    hidden[_some_steps(len(lengths), rng)] = True
    return np.repeat(hidden, lengths)


def span_mask(lengths: Sequence[int], rng: np.random.Generator) -> np.ndarray:
    """Hide spans as long as the steps that `step_mask` would hide, anywhere, without overlap."""
    spans = [lengths[step] for step in _some_steps(len(lengths), rng)]
    hidden = np.zeros(sum(lengths), dtype=bool)
    visible_before = np.sort(rng.integers(len(hidden) - sum(spans) + 1, size=len(spans)))
    for end, span in zip(visible_before + np.cumsum(spans), spans, strict=True):
        hidden[end - span : end] = True
    return hidden


def token_mask(lengths: Sequence[int], rng: np.random.Generator) -> np.ndarray:
    hidden = np.zeros(sum(lengths), dtype=bool)
    hidden[rng.permutation(len(hidden))[: max(1, round(MLM_RATE * len(hidden)))]] = True
    return hidden


def _some_steps(steps: int, rng: np.random.Generator) -> np.ndarray:
    return rng.choice(steps, size=max(1, min(int(rng.integers(1, 3)), steps - 1)), replace=False)


def mask(
    steps: Sequence[np.ndarray], masking: Masking, vocabulary: Vocabulary, rng: np.random.Generator
) -> Masked:
    ids = np.concatenate([[vocabulary.first], *steps, [vocabulary.last]]).astype(np.int64)
    if masking == "none":
        return Masked(ids, ids[:0], ids[:0])
    choose = {"steps": step_mask, "spans": span_mask, "tokens": token_mask}[masking]
    positions = np.flatnonzero(choose([len(step) for step in steps], rng)) + 1
    targets = ids[positions]
    ids[positions] = vocabulary.mask
    if masking == "tokens":  # BERT's rule: a tenth stay as they are, and a tenth become random tokens
        draws, random = rng.random(len(positions)), rng.integers(vocabulary.size, size=len(positions))
        ids[positions] = np.select([draws < 0.1, draws < 0.2], [targets, random], vocabulary.mask)
    return Masked(ids, positions, targets)
