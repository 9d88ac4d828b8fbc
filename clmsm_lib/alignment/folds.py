"""What an aligner is, and how one is tested on dishes that it never saw."""

from collections.abc import Callable, Sequence

from clmsm_lib.data.ara import NONE, ActionGraph, RecipePair

Aligner = Callable[[ActionGraph, ActionGraph], dict[int, int]]
"""Maps each source action's id to a target action's id, or to `NONE`."""
Trainer = Callable[[Sequence[RecipePair]], Aligner]


def dishes_of(pairs: Sequence[RecipePair]) -> list[str]:
    return sorted({pair.dish for pair in pairs})


def hold_out(pairs: Sequence[RecipePair], dish: str) -> tuple[list[RecipePair], list[RecipePair]]:
    """The other dishes' pairs, and this dish's."""
    return [pair for pair in pairs if pair.dish != dish], [pair for pair in pairs if pair.dish == dish]


def predict_fold(trainer: Trainer, pairs: Sequence[RecipePair], dish: str) -> list[RecipePair]:
    """Train a new aligner without `dish`, and return that dish's pairs as it aligns them."""
    training, test = hold_out(pairs, dish)
    align = trainer(training)
    return [RecipePair(dish, pair.source, pair.target, align(pair.source, pair.target)) for pair in test]


def links_of(source: ActionGraph, target: ActionGraph, choices: Sequence[int]) -> dict[int, int]:
    """Turn each source action's choice (0 for none, or the target's position from 1) into ids."""
    ids = [NONE, *(action.id for action in target.actions)]
    return {action.id: ids[choice] for action, choice in zip(source.actions, choices, strict=True)}
