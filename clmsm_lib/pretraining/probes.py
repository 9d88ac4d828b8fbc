"""What an encoder knows of dishes that it never saw, with no fine-tuning; and what counting words knows.

Each probe gives a row for every held-out triplet: the points won, or the loss, and the points at stake.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from clmsm_lib.config import Speed
from clmsm_lib.corpus.store import Tokens
from clmsm_lib.pretraining.masking import Masked, Vocabulary, fit, mask, no_mask, step_mask
from clmsm_lib.pretraining.model import Pretrainer
from clmsm_lib.pretraining.packing import pack
from clmsm_lib.pretraining.vocabulary import sample_of
from clmsm_lib.training.devices import best_device, mixed_precision
from clmsm_lib.training.schedule import split_by_tokens

_TOKENS_A_PASS = 2048
_OTHER_STEPS = 9
_PLACES = 5  # in a step: its first three tokens, its last, and the rest
_SMOOTHING = 0.1  # the share of a place's distribution that comes from all places together

Probed = dict[str, list[list[float]]]
Steps = list[np.ndarray]


@dataclass(frozen=True)
class HeldOut:
    """`triplets` is [n, 3] rows of `tokens`, and `dishes` has each row's dish. A row decides its mask."""

    tokens: Tokens
    triplets: np.ndarray
    dishes: np.ndarray
    training_rows: np.ndarray
    max_tokens: int
    vocabulary: Vocabulary

    def steps(self, row: int) -> Steps:
        return fit(self.tokens[row], self.max_tokens)

    def masked(self, row: int) -> Masked:
        return mask(self.steps(row), step_mask, self.vocabulary, np.random.default_rng([0, row]))

    @cached_property
    def rows(self) -> list[int]:
        return np.unique(self.triplets).tolist()

    @cached_property
    def counts(self) -> np.ndarray:
        """Each token's log-probability at each place in a step, from training recipes: [places, tokens]."""
        steps = [step for row in sample_of(self.training_rows) for step in self.tokens[row]]
        table = np.zeros((_PLACES, self.vocabulary.size))
        np.add.at(table, (np.concatenate([_places(len(each)) for each in steps]), np.concatenate(steps)), 1)
        anywhere = (table.sum(0) + 0.5) / (table.sum() + 0.5 * self.vocabulary.size)
        by_place = table / table.sum(1, keepdims=True).clip(min=1)
        return np.log((1 - _SMOOTHING) * by_place + _SMOOTHING * anywhere)

    @cached_property
    def _by_length(self) -> dict[int, list[tuple[int, np.ndarray]]]:
        found = defaultdict(list)
        for row in self.rows:
            for step in self.steps(row)[1:]:  # the first may list the ingredients
                found[len(step)].append((self.dishes[row], step))
        return found

    def choices(self, row: int) -> Iterator[tuple[slice, np.ndarray]]:
        """Each hidden step's part of the masked tokens, and itself above other steps of its length."""
        hidden, start, done = set(self.masked(row).positions.tolist()), 1, 0
        for number, step in enumerate(self.steps(row)):
            if start in hidden and len(step):
                alike = self._by_length.get(len(step), [])
                others = [own for dish, own in alike if dish != self.dishes[row]]
                if number and len(others) >= _OTHER_STEPS:
                    drawn = np.random.default_rng([1, row, number]).choice(len(others), _OTHER_STEPS, False)
                    yield slice(done, done + len(step)), np.stack([step, *(others[at] for at in drawn)])
                done += len(step)
            start += len(step)

    def true_step(self, row: int, score: Callable[[slice, np.ndarray], np.ndarray]) -> list[float]:
        """How many hidden steps outscore all their rivals, with ties shared, of how many."""
        best = [(own := score(part, steps)) == own.max() for part, steps in self.choices(row)]
        return [float(sum(each[0] / each.sum() for each in best)), len(best)]

    def by_vectors(self, vectors: Tensor) -> Probed:
        """From a vector for each of `rows`. An anchor seeks its dish among all the other recipes."""
        anchor, positive, negative = np.searchsorted(self.rows, self.triplets).T
        distances, each = torch.cdist(vectors[anchor], vectors).cpu().numpy(), np.arange(len(anchor))
        in_order = distances[each, positive] < distances[each, negative]
        distances[each, anchor] = np.inf
        dishes = self.dishes[self.rows]
        found = {"triplet": in_order, "dish": dishes[distances.argmin(1)] == dishes[anchor]}
        return {name: [[int(right), 1] for right in own] for name, own in found.items()}


def _places(length: int) -> np.ndarray:
    places = np.minimum(np.arange(length), _PLACES - 2)
    places[-1:] = _PLACES - 1
    return places


@torch.inference_mode()
def probe_encoder(folder: Path, held: HeldOut, speed: Speed) -> Probed:
    """A step is chosen by how much likelier the encoder finds it than the counts do."""
    model, anchors = Pretrainer.load(folder)[0].to(best_device()), held.triplets[:, 0].tolist()
    whole = [mask(held.steps(row), no_mask, held.vocabulary, np.random.default_rng(0)) for row in held.rows]
    found = held.by_vectors(torch.stack([vector for vector, _ in _read(model, whole, speed)]))
    found |= {"masked": [], "step": []}
    recipes = [*map(held.masked, anchors)]
    for row, recipe, (_, logits) in zip(anchors, recipes, _read(model, recipes, speed), strict=True):
        chances = logits.log_softmax(-1).cpu().numpy()

        def gain(part: slice, steps: np.ndarray, chances: np.ndarray = chances) -> np.ndarray:
            usual = held.counts[_places(steps.shape[1]), steps]
            return (chances[np.arange(part.start, part.stop), steps] - usual).sum(1)

        found["masked"].append([-float(chances[range(len(chances)), recipe.targets].sum()), len(chances)])
        found["step"].append(held.true_step(row, gain))
    return found


def _read(model: Pretrainer, recipes: Sequence[Masked], speed: Speed) -> Iterator[tuple[Tensor, Tensor]]:
    """Each recipe's vector, and its hidden tokens' logits."""
    for group in split_by_tokens(recipes, [len(recipe.ids) for recipe in recipes], _TOKENS_A_PASS):
        with mixed_precision(speed, model):
            vectors, logits = model.read(pack(group).to(model.encoder.device))
        sizes = [len(recipe.targets) for recipe in group]
        yield from zip(vectors.float(), logits.float().split(sizes), strict=True)


def probe_counts(held: HeldOut) -> Probed:
    """The baselines: counts by place in the step, overlap with the rest of the recipe, and TF-IDF."""
    size, training = held.vocabulary.size, sample_of(held.training_rows)
    recipes_with = np.bincount(
        np.concatenate([np.unique(np.concatenate(held.tokens[r])) for r in training]), None, size
    )
    rarity = np.log((1 + len(training)) / (1 + recipes_with)) + 1
    recipes = [np.concatenate(held.steps(row)) for row in held.rows]
    used = np.unique(np.concatenate(recipes))
    vectors = np.stack([(np.bincount(each, None, size) * rarity)[used] for each in recipes])
    found = held.by_vectors(torch.nn.functional.normalize(torch.from_numpy(vectors).float()))
    found |= {"masked": [], "step": []}
    for row in held.triplets[:, 0].tolist():
        recipe = held.masked(row)
        places = np.concatenate([_places(len(step)) for step in held.steps(row)])[recipe.positions - 1]

        def overlap(_: slice, steps: np.ndarray, shown: np.ndarray = recipe.ids) -> np.ndarray:
            return (np.isin(steps, shown) * rarity[steps]).sum(1)

        found["masked"].append([-float(held.counts[places, recipe.targets].sum()), len(places)])
        found["step"].append(held.true_step(row, overlap))
    return found
