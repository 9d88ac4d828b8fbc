"""Random encoders and generated recipes, so that benchmarks and checks run with no network and no data."""

import argparse
import json
import resource
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, triplet_margin_loss
from transformers import AutoConfig, AutoModelForMaskedLM

from clmsm_lib.pretraining.masking import Masked, Vocabulary, fit, mask, step_mask
from clmsm_lib.training.hub import locate_model

ALPHA, WINDOW = 0.05, 512
_ROBERTA = {
    "model_type": "roberta",
    "vocab_size": 50265,
    "max_position_embeddings": 514,
    "type_vocab_size": 1,
}
_LARGE = {"hidden_size": 1024, "intermediate_size": 4096, "num_hidden_layers": 24, "num_attention_heads": 16}
_SHAPES: dict[str, dict[str, Any]] = {
    "roberta-base": _ROBERTA,
    "roberta-large": _ROBERTA | _LARGE,
    "bert-base-uncased": {"model_type": "bert"},
    "all-MiniLM-L6-v2": {
        "model_type": "bert",
        "hidden_size": 384,
        "intermediate_size": 1536,
        "num_hidden_layers": 6,
    },
}


def arguments(description: str | None, encoder: str = "") -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    if encoder:
        parser.add_argument("--encoder", default=encoder)
    parser.add_argument("--format", choices=("text", "json"), default="text")
    return parser


def show(result: dict[str, Any], shape: str) -> None:
    lines = [json.dumps(result)] if shape == "json" else [f"{key}: {value}" for key, value in result.items()]
    print(*lines, sep="\n")


def in_own_process(work: Callable[..., Any], *arguments: object) -> Any:
    """So that its peak memory is its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(work, *arguments).result()


def peak_resident_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def random_language_model(name: str) -> Any:
    """A model of that name's shape. Only a name that is not listed above needs its files."""
    shape = _SHAPES.get(name.rpartition("/")[2])
    config = (
        AutoConfig.for_model(**shape)
        if shape
        else AutoConfig.from_pretrained(locate_model(name), trust_remote_code=False)
    )
    torch.manual_seed(0)
    return AutoModelForMaskedLM.from_config(config)


def masked_recipes(count: int, vocabulary_size: int, seed: int) -> list[Masked]:
    """Random tokens shaped like real recipes: about 320 in 5 to 8 steps, a quarter of them masked."""
    rng, vocabulary = np.random.default_rng(seed), Vocabulary(2, 3, 4, vocabulary_size)
    recipes = []
    for _ in range(count):
        lengths = 1 + rng.lognormal(np.log(315), 0.33) * rng.dirichlet(np.full(rng.integers(5, 9), 4))
        steps = [rng.integers(5, vocabulary_size, int(length)) for length in lengths]
        recipes.append(mask(fit(steps, WINDOW), step_mask, vocabulary, rng))
    return recipes


def plain_loss(encoder: Any, head: Any, recipes: Sequence[Masked], length: int | None = None) -> Tensor:
    """Equation 3 the plain way: a padded pass for each role, with logits at every position.

    Each pass is padded to `length`, or else to its longest recipe.
    """
    vectors, masked_losses, pad = [], [], encoder.config.pad_token_id
    for role in range(3):
        own = recipes[role::3]
        ids = torch.full((len(own), length or max(len(each.ids) for each in own)), pad)
        labels = torch.full_like(ids, -100)
        for row, each in enumerate(own):
            ids[row, : len(each.ids)] = torch.from_numpy(each.ids)
            labels[row, each.positions] = torch.from_numpy(each.targets)
        ids, labels = ids.to(encoder.device), labels.to(encoder.device)
        hidden = encoder(input_ids=ids, attention_mask=ids != pad).last_hidden_state
        vectors.append(hidden[:, 0].float())
        masked_losses.append(cross_entropy(head(hidden).flatten(0, 1), labels.flatten()))
    return triplet_margin_loss(*vectors, margin=1, eps=0) + ALPHA * torch.stack(masked_losses).sum()
