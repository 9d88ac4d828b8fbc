"""What to hide in a recipe: whole steps, random spans, or single tokens."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from clmsm_lib.errors import InputError

Masking = Callable[[Sequence[np.ndarray], np.random.Generator], np.ndarray]
"""From each step's token ids to True or False for every token of the recipe: True hides it."""
Arranging = Callable[[Sequence[np.ndarray], np.random.Generator], Sequence[int] | np.ndarray]
"""From each step's token ids to the indices of the steps that the encoder is to read, in that order."""
MLM_RATE = 0.15


@dataclass(frozen=True)
class Vocabulary:
    """With `columns`, the head predicts only some tokens: each token's column in the logits, or −1."""

    first: int
    last: int
    mask: int
    size: int
    columns: np.ndarray | None = None

    @classmethod
    def of(cls, tokenizer: Any) -> "Vocabulary":
        return cls(tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.mask_token_id, len(tokenizer))


@dataclass(frozen=True)
class Masked:
    """A recipe as the encoder reads it. `targets` are the logits' columns for the tokens at `positions`.

    Its k-th step is `ids[boundaries[k] : boundaries[k + 1]]`, and was step `order[k]` as written.
    """

    ids: np.ndarray
    positions: np.ndarray
    targets: np.ndarray
    boundaries: tuple[int, ...] = ()
    order: tuple[int, ...] = ()


def fit(steps: Sequence[np.ndarray], max_tokens: int) -> list[np.ndarray]:
    """The leading steps that fit beside the two special tokens. Only a first step is ever cut inside."""
    room = max_tokens - 2
    whole = int(np.searchsorted(np.cumsum([len(step) for step in steps]), room, side="right"))
    return list(steps[:whole]) or [steps[0][:room]]


def arranged(steps: Sequence[np.ndarray], arrange: Arranging, rng: np.random.Generator) -> list[int]:
    """What a caller's rule chooses, checked."""
    order = np.asarray(arrange(steps, rng))
    if order.ndim != 1 or order.dtype.kind not in "iu" or not np.isin(order, range(len(steps))).all():
        raise InputError(
            f"`arrange` must return one or more indices of a recipe's {len(steps)} steps, and gave {order}."
        )
    return order.tolist()


def no_mask(steps: Sequence[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Hide nothing."""
    return np.zeros(sum(map(len, steps)), dtype=bool)


def step_mask(steps: Sequence[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Hide one or two whole steps (section 2.4), leaving one to read if there is another."""
    hidden = np.zeros(len(steps), dtype=bool)
    hidden[_some_steps(len(steps), rng)] = True
    return np.repeat(hidden, [len(step) for step in steps])


def span_mask(steps: Sequence[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Hide spans as long as the steps that `step_mask` would hide, anywhere, without overlap."""
    spans = [len(steps[step]) for step in _some_steps(len(steps), rng)]
    hidden = np.zeros(sum(map(len, steps)), dtype=bool)
    visible_before = np.sort(rng.integers(len(hidden) - sum(spans) + 1, size=len(spans)))
    for end, span in zip(visible_before + np.cumsum(spans), spans, strict=True):
        hidden[end - span : end] = True
    return hidden


def token_mask(steps: Sequence[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    hidden = np.zeros(sum(map(len, steps)), dtype=bool)
    hidden[rng.permutation(len(hidden))[: max(1, round(MLM_RATE * len(hidden)))]] = True
    return hidden


def _some_steps(steps: int, rng: np.random.Generator) -> np.ndarray:
    return rng.choice(steps, size=max(1, min(int(rng.integers(1, 3)), steps - 1)), replace=False)


def mask(
    steps: Sequence[np.ndarray], masking: Masking, vocabulary: Vocabulary, rng: np.random.Generator
) -> Masked:
    ids = np.concatenate([[vocabulary.first], *steps, [vocabulary.last]]).astype(np.int64)
    hidden = np.asarray(masking(steps, rng))
    if hidden.dtype != bool or hidden.shape != (len(ids) - 2,):
        raise InputError(
            f"A masking rule must return True or False for each of a recipe's {len(ids) - 2} tokens, "
            f"and this one gave {hidden.dtype} values of shape {hidden.shape}."
        )
    positions = np.flatnonzero(hidden) + 1
    targets = ids[positions]
    ids[positions] = vocabulary.mask
    if masking is token_mask:  # BERT's rule: a tenth stay as they are, and a tenth become random tokens
        draws, random = rng.random(len(positions)), rng.integers(vocabulary.size, size=len(positions))
        ids[positions] = np.select([draws < 0.1, draws < 0.2], [targets, random], vocabulary.mask)
    if vocabulary.columns is not None:  # a rare token stays hidden, but adds no loss
        targets = vocabulary.columns[targets]
        positions, targets = positions[targets >= 0], targets[targets >= 0]
    boundaries = tuple(accumulate(map(len, steps), initial=1))
    return Masked(ids, positions, targets, boundaries, tuple(range(len(steps))))
