"""The paper's losses as functions of tensors, and its variants (section 3.1) as a mask and a loss."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor
from torch.linalg import vector_norm
from torch.nn.functional import cross_entropy

from clmsm_lib.pretraining.masking import Arranging, Masking, no_mask, span_mask, step_mask, token_mask


def triplet_loss(anchor: Tensor, positive: Tensor, negative: Tensor, margin: float = 1.0) -> Tensor:
    """Equation 1, max(d(a, p) − d(a, n) + margin, 0), as a mean over B triplets. Each vector is [B, H]."""
    to_positive, to_negative = (vector_norm(anchor - other, dim=-1) for other in (positive, negative))
    return (to_positive - to_negative + margin).relu().mean()


def masked_loss(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """Equation 2, as the authors' script has it: the anchors' mean, plus the positives', plus the negatives'.

    `logits` is [M, V]. A masked token's weight is one over the number of masked tokens in its role.
    """
    return (cross_entropy(logits, targets, reduction="none") * weights).sum()


@dataclass(frozen=True)
class Outputs:
    """What the encoder made of B triplets, in which M tokens were hidden. A loss is a function of this.

    The last three have an entry for each of the 3B recipes: an anchor, its positive, its negative, and so on.
    """

    anchor: Tensor  # [B, H]
    positive: Tensor  # [B, H]
    negative: Tensor  # [B, H]
    logits: Tensor  # [M, V]
    targets: Tensor  # [M]
    weights: Tensor  # [M], for `masked_loss`
    triplet_loss: Tensor  # equation 1
    masked_loss: Tensor  # equation 2
    alpha: float
    states: Sequence[Tensor] = ()  # each [tokens, H], the last layer's, with the two special tokens
    boundaries: Sequence[Sequence[int]] = ()  # step k is `states[boundaries[k] : boundaries[k + 1]]`
    order: Sequence[Sequence[int]] = ()  # the index that each of those steps has in the recipe as written

    @property
    def steps(self) -> list[Tensor]:
        """For each recipe, the mean state of each step as it was read: [steps, H]."""
        return [
            torch.stack([states[start:end].sum(0) / max(1, end - start) for start, end in pairwise(bounds)])
            for states, bounds in zip(self.states, self.boundaries, strict=True)
        ]


Loss = Callable[[Outputs], Tensor]
"""Gives a mean over the triplets. The passes of one update are weighted by their numbers of triplets."""


def clmsm_loss(outputs: Outputs) -> Tensor:
    """Equation 3."""
    return outputs.triplet_loss + outputs.alpha * outputs.masked_loss


def masked_loss_alone(outputs: Outputs) -> Tensor:
    return outputs.masked_loss


@dataclass(frozen=True)
class Objective:
    """Without `reads_states`, the last layer is computed only at the first tokens and the hidden ones."""

    masking: Masking
    loss: Loss
    arrange: Arranging | None = None
    reads_states: bool = False


MLM, MSM = Objective(token_mask, masked_loss_alone), Objective(step_mask, masked_loss_alone)
CL, CLMSM = Objective(no_mask, clmsm_loss), Objective(step_mask, clmsm_loss)

OBJECTIVES = {
    "untouched": (),
    "recipes": (MLM,),
    "recipes-continued": (MLM,),
    "clmsm": (CLMSM,),
    "cl": (CL,),
    "msm": (MSM,),
    "cascade": (CL, MSM),
    "random-span": (Objective(span_mask, clmsm_loss),),
    "easy": (CLMSM,),
}
"""Each variant's objectives, which take equal turns. `easy` also reads other triplets."""
