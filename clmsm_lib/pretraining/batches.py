"""From triplets of corpus rows to the masked, packed passes of each update."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from clmsm_lib.config import PretrainingSettings
from clmsm_lib.corpus.store import Tokens
from clmsm_lib.pretraining.masking import Masked, Masking, Vocabulary, fit, mask
from clmsm_lib.pretraining.model import Batch
from clmsm_lib.pretraining.objectives import Loss, Objective
from clmsm_lib.pretraining.packing import pack
from clmsm_lib.training.loop import Update
from clmsm_lib.training.schedule import examples_of, split_by_tokens, updates_per_epoch


@dataclass(frozen=True)
class TripletLoader:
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

    def masked(self, row: int, masking: Masking | None, *position: int) -> Masked:
        """A recipe under the mask that `position` and the seed draw."""
        steps = fit(self.tokens[row], self.settings.max_tokens)
        return mask(steps, masking, self.vocabulary, np.random.default_rng([self.settings.seed, *position]))

    def update(
        self, objective: Objective, first: int, most: int, number: int, process: int, processes: int
    ) -> Update:
        """Update `first + number`, in passes of at most `most` tokens."""
        rows = self.rows(first + number).flatten().tolist()
        recipes = [self.masked(row, objective.masking, first + number, slot) for slot, row in enumerate(rows)]
        return update_of(recipes, objective.loss, most, process, processes)


def update_of(
    recipes: Sequence[Masked], loss: Loss, most: int, process: int = 0, processes: int = 1
) -> Update:
    """One process's share of an update. `recipes` run anchor, positive, negative, anchor, and so on."""
    triplets = [recipes[start : start + 3] for start in range(0, len(recipes), 3)]
    by_role = torch.tensor([sum(len(recipe.targets) for recipe in recipes[role::3]) for role in range(3)])
    own = triplets[process::processes]
    groups = split_by_tokens(own, [sum(len(recipe.ids) for recipe in each) for each in own], most)
    passes = []
    # A process with nothing to do must still take part in averaging the gradients.
    for group in groups or [triplets[:1]]:
        packed, share = pack([recipe for each in group for recipe in each]), len(group) / len(triplets)
        weights = 1 / (share * by_role[packed.owners % 3])  # so that each role's mean is the whole update's
        passes.append(Batch(packed, weights, share if own else 0.0, loss))
    return Update(passes, sum(len(recipe.ids) for recipe in recipes))


def shortest(lengths: np.ndarray, share: float) -> np.ndarray:
    """The indices of the shortest `share` of the items, in their own order."""
    return np.sort(np.argsort(lengths, kind="stable")[: max(3, round(share * len(lengths)))])
