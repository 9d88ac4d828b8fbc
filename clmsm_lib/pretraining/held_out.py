"""The two objectives on dishes that pre-training never saw."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from clmsm_lib.config import PretrainingSettings
from clmsm_lib.corpus.store import Tokens
from clmsm_lib.errors import InputError
from clmsm_lib.pretraining.batches import Feed, shortest
from clmsm_lib.pretraining.masking import Masked, Vocabulary
from clmsm_lib.pretraining.model import Pretrainer
from clmsm_lib.pretraining.objectives import triplet_distances
from clmsm_lib.pretraining.packing import Packed, pack
from clmsm_lib.training.encoders import best_device, load_tokenizer, window
from clmsm_lib.training.schedule import split_by_tokens

_TOKENS_A_PASS = 2048


def score_held_out(
    encoder: Path, tokens: Tokens, triplets: np.ndarray, max_tokens: int, share: float, count: int
) -> dict[str, Any]:
    """A row for each of `count` triplets, from the shortest `share` if it has enough, and an example.

    `masked` holds the anchor's summed masked-step loss and its masked tokens; the masks are the same for
    every encoder. `triplet` holds whether the unmasked anchor is nearer its positive, and 1.
    """
    if not len(triplets):
        raise InputError("No held-out dish has a triplet. Raise triplets.held_out_share.")
    model, tokenizer = Pretrainer.load(encoder)[0].to(best_device()), load_tokenizer(encoder)
    share = max(share, count / len(triplets))
    triplets = triplets[shortest(tokens.lengths[triplets].sum(axis=1), share)][:count]
    settings = PretrainingSettings(max_tokens=min(max_tokens, window(model.encoder.config)), seed=0)
    feed = Feed(tokens, triplets, Vocabulary.of(tokenizer), settings)

    rows, where = np.unique(triplets.flatten(), return_inverse=True)
    vectors = torch.cat(
        [own for _, own, _ in _read(model, [feed.masked(row, "none") for row in rows.tolist()])]
    )
    to_positive, to_negative = triplet_distances(vectors[where])

    anchors = [feed.masked(row, "steps", row) for row in triplets[:, 0].tolist()]
    losses, guesses = [], []
    for packed, _, logits in _read(model, anchors):
        token_losses = torch.nn.functional.cross_entropy(logits, packed.targets, reduction="none")
        losses += logits.new_zeros(len(packed.lengths)).index_add(0, packed.owners, token_losses).tolist()
        guesses += logits.argmax(-1).tolist()
    first = anchors[0]
    return {
        "masked": [[loss, len(anchor.targets)] for loss, anchor in zip(losses, anchors, strict=True)],
        "triplet": [[int(nearer), 1] for nearer in (to_positive < to_negative).tolist()],
        "example": {
            "input": tokenizer.decode(first.ids[1:-1]).replace(tokenizer.mask_token, "_"),
            "hidden": tokenizer.decode(first.targets),
            "guess": tokenizer.decode(guesses[: len(first.targets)]),
        },
    }


@torch.inference_mode()
def _read(model: Pretrainer, recipes: Sequence[Masked]) -> Iterator[tuple[Packed, Tensor, Tensor]]:
    for group in split_by_tokens(recipes, [len(recipe.ids) for recipe in recipes], _TOKENS_A_PASS):
        packed = pack(group).to(model.encoder.device)
        yield packed, *model.read(packed)
