"""Alignment accuracy: the share of labelled source actions whose counterpart is predicted exactly."""

from collections.abc import Sequence

import numpy as np

from clmsm_lib.data.ara import RecipePair


def tally(gold: Sequence[RecipePair], predicted: Sequence[RecipePair]) -> np.ndarray:
    """[pairs, 2]: each recipe pair's right rows, and all its rows."""
    return np.array(
        [
            (sum(ours.links[action] == answer for action, answer in pair.links.items()), len(pair.links))
            for pair, ours in zip(gold, predicted, strict=True)
        ]
    )
