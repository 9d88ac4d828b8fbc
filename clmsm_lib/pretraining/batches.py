"""From triplets of corpus rows to the masked, packed passes of each update."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from clmsm_lib.config import PretrainingSettings
from clmsm_lib.corpus.store import Tokens
from clmsm_lib.pretraining.masking import Masked, Masking, Vocabulary, fit, mask
from clmsm_lib.pretraining.model import Batch
from clmsm_lib.pretraining.packing import pack
from clmsm_lib.pretraining.variants import Phase
from clmsm_lib.training.loop import Update
from clmsm_lib.training.schedule import examples_of, split_by_tokens, updates_per_epoch


@dataclass(frozen=True)
class Feed:
    """Triplets ([n, 3] rows of `tokens`) in a seeded order."""

    tokens: Tokens
    triplets: np.ndarray
    vocabulary: Vocabulary
    settings: PretrainingSettings

    @property
    def updates_per_epoch(self) -> int:
        return updates_per_epoch(len(self.triplets), self.settings.triplets_per_update)

    def rows(self, update: int) -> np.ndarray:
        order = examples_of(update, len(self.triplets), self.settings.triplets_per_update, self.settings.seed)
        return self.triplets[order]

    def size(self, update: int) -> int:
        """An update's tokens, counting a recipe that must be cut as a full window."""
        return int(np.minimum(self.tokens.lengths[self.rows(update)] + 2, self.settings.max_tokens).sum())

    def masked(self, row: int, masking: Masking, *position: int) -> Masked:
        """A recipe under the mask that `position` and the seed draw."""
        steps = fit(self.tokens[row], self.settings.max_tokens)
        return mask(steps, masking, self.vocabulary, np.random.default_rng([self.settings.seed, *position]))

    def update(
        self, phase: Phase, first: int, most: int, number: int, process: int, processes: int
    ) -> Update:
        """Update `first + number`, in passes of at most `most` tokens."""
        rows = self.rows(first + number).flatten().tolist()
        recipes = [self.masked(row, phase.masking, first + number, slot) for slot, row in enumerate(rows)]
        return update_of(recipes, phase, self.settings.alpha, most, process, processes)


def update_of(
    recipes: Sequence[Masked], phase: Phase, alpha: float, most: int, process: int = 0, processes: int = 1
) -> Update:
    """One process's share of an update. `recipes` run anchor, positive, negative, anchor, and so on."""
    triplets = [recipes[start : start + 3] for start in range(0, len(recipes), 3)]
    by_role = torch.tensor([sum(len(recipe.targets) for recipe in recipes[role::3]) for role in range(3)])
    weights = (1.0, alpha) if phase.contrastive else (0.0, 1.0)
    share = triplets[process::processes]
    groups = split_by_tokens(share, [sum(len(recipe.ids) for recipe in each) for each in share], most)
    passes = [
        Batch(pack([recipe for each in group for recipe in each]), len(triplets), by_role, *weights)
        for group in groups or [triplets[:1]]
    ]
    if not share:  # a process with nothing to do must still take part in averaging the gradients
        passes = [replace(passes[0], triplet_weight=0.0, masked_weight=0.0)]
    return Update(passes, sum(len(recipe.ids) for recipe in recipes))


def shortest(lengths: np.ndarray, share: float) -> np.ndarray:
    """The indices of the shortest `share` of the items, in their own order."""
    return np.sort(np.argsort(lengths, kind="stable")[: max(3, round(share * len(lengths)))])
