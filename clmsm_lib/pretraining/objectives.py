"""The paper's losses, as functions of tensors."""

from torch import Tensor
from torch.linalg import vector_norm


def triplet_distances(vectors: Tensor) -> tuple[Tensor, Tensor]:
    """L2 distances from each anchor to its positive and to its negative. `vectors` is [3B, H], by triplet."""
    anchor, positive, negative = vectors.float().unflatten(0, (-1, 3)).unbind(1)
    return vector_norm(anchor - positive, dim=-1), vector_norm(anchor - negative, dim=-1)


def triplet_loss(vectors: Tensor, margin: float, triplets: int) -> Tensor:
    """Equation 1, max(d(a, p) − d(a, n) + margin, 0), as this pass's share of the mean over `triplets`."""
    to_positive, to_negative = triplet_distances(vectors)
    return (to_positive - to_negative + margin).relu().sum() / triplets


def masked_loss(token_losses: Tensor, owners: Tensor, masked_by_role: Tensor) -> Tensor:
    """Equation 2, as the authors' script has it: the anchors' mean, plus the positives', plus the negatives'.

    `token_losses` and `owners` are [M]: each masked token's cross-entropy and its recipe's index in the
    pass. `masked_by_role` is [3] and counts the whole update, so that passes add up.
    """
    return (token_losses / masked_by_role[owners % 3]).sum()
