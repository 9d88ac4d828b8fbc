"""The paper's losses as functions of tensors, and its variants (section 3.1) as a mask and a loss."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor
from torch.linalg import vector_norm
from torch.nn.functional import cross_entropy

from clmsm_lib.pretraining.masking import Masking, span_mask, step_mask, token_mask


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
    """What the encoder made of B triplets, in which M tokens were hidden. A loss is a function of this."""

    anchor: Tensor  # [B, H]
    positive: Tensor  # [B, H]
    negative: Tensor  # [B, H]
    logits: Tensor  # [M, V]
    targets: Tensor  # [M]
    weights: Tensor  # [M], for `masked_loss`
    triplet_loss: Tensor  # equation 1
    masked_loss: Tensor  # equation 2
    alpha: float


Loss = Callable[[Outputs], Tensor]
"""Gives a mean over the triplets. The passes of one update are weighted by their numbers of triplets."""


def clmsm_loss(outputs: Outputs) -> Tensor:
    """Equation 3."""
    return outputs.triplet_loss + outputs.alpha * outputs.masked_loss


def masked_loss_alone(outputs: Outputs) -> Tensor:
    return outputs.masked_loss


@dataclass(frozen=True)
class Objective:
    masking: Masking | None
    loss: Loss


MLM, MSM = Objective(token_mask, masked_loss_alone), Objective(step_mask, masked_loss_alone)
CL, CLMSM = Objective(None, clmsm_loss), Objective(step_mask, clmsm_loss)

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
