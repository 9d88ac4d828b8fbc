"""From triplets of corpus rows to the masked, packed passes of each update."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from clmsm_lib.config import PretrainingSettings
from clmsm_lib.corpus.store import Tokens
from clmsm_lib.pretraining.masking import Arranging, Masked, Vocabulary, arranged, fit, mask, no_mask
from clmsm_lib.pretraining.model import Batch
from clmsm_lib.pretraining.objectives import Loss, Objective, masked_loss_alone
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

    def recipes(self, objective: Objective, update: int) -> list[Masked]:
        """An update's recipes. The seed, the update and its place there decide each one's order and mask."""
        found = []
        for slot, row in enumerate(self.rows(update).flatten().tolist()):
            rng = np.random.default_rng([self.settings.seed, update, slot])
            steps = fit(self.tokens[row], self.settings.max_tokens)
            order = arranged(steps, objective.arrange, rng) if objective.arrange else range(len(steps))
            shown = fit([steps[index] for index in order], self.settings.max_tokens)
            masked = mask(shown, objective.masking, self.vocabulary, rng)
            found.append(replace(masked, order=tuple(order[: len(shown)])))
        return found

    def size(self, update: int, arrange: Arranging | None = None) -> int:
        """The tokens that an update reads."""
        unmasked = Objective(no_mask, masked_loss_alone, arrange)
        return sum(len(recipe.ids) for recipe in self.recipes(unmasked, update))

    def update(
        self, objective: Objective, first: int, most: int, number: int, process: int, processes: int
    ) -> Update:
        """Update `first + number`, in passes of at most `most` tokens."""
        recipes = self.recipes(objective, first + number)
        return update_of(recipes, objective.loss, most, process, processes, objective.reads_states)


def update_of(
    recipes: Sequence[Masked],
    loss: Loss,
    most: int,
    process: int = 0,
    processes: int = 1,
    with_states: bool = False,
) -> Update:
    """One process's share of an update. `recipes` run anchor, positive, negative, anchor, and so on."""
    triplets = [recipes[start : start + 3] for start in range(0, len(recipes), 3)]
    by_role = torch.tensor([sum(len(recipe.targets) for recipe in recipes[role::3]) for role in range(3)])
    own = triplets[process::processes]
    groups = split_by_tokens(own, [sum(len(recipe.ids) for recipe in each) for each in own], most)
    passes = []
    # A process with nothing to do must still take part in averaging the gradients.
    for group in groups or [triplets[:1]]:
        read = [recipe for each in group for recipe in each]
        packed, share = pack(read, every_token=with_states), len(group) / len(triplets)
        weights = 1 / (share * by_role[packed.owners % 3])  # so that each role's mean is the whole update's
        passes.append(Batch(packed, weights, share if own else 0.0, loss, read if with_states else ()))
    return Update(passes, sum(len(recipe.ids) for recipe in recipes))
