"""An encoder's attention over one question and one procedure."""

from dataclasses import dataclass

import numpy as np

from clmsm_lib.errors import InputError

_PARTS = 5
_PAPER_LAYER, _PAPER_DEPTH, _PAPER_HEAD = 19, 24, 8


@dataclass(frozen=True)
class View:
    """`question` and `text` index the question's tokens and the steps', without the special ones."""

    tokens: list[str]
    question: list[int]
    text: list[int]
    weights: np.ndarray  # [layers, heads, tokens, tokens]

    def choose(self, layer: int | None, head: int | None) -> tuple[int, int]:
        """Both count from 0. The defaults are the paper's, at the same share of this encoder's depth."""
        layers, heads = self.weights.shape[:2]
        layer = _PAPER_LAYER * layers // _PAPER_DEPTH if layer is None else layer
        head = min(_PAPER_HEAD, heads - 1) if head is None else head
        if not (0 <= layer < layers and 0 <= head < heads):
            raise InputError(f"Choose a layer from 0 to {layers - 1} and a head from 0 to {heads - 1}.")
        return layer, head

    def profile(self) -> np.ndarray:
        """How much more than evenly the question attends to each fifth of the text: [layers × heads, 5]."""
        weights = self.weights[:, :, self.question][..., self.text].mean(axis=2)
        shares = weights / weights.sum(axis=-1, keepdims=True).clip(min=1e-12) - 1 / len(self.text)
        parts = [part.sum(axis=-1) for part in np.array_split(shares, _PARTS, axis=-1)]
        return np.stack(parts, axis=-1).reshape(-1, _PARTS)
