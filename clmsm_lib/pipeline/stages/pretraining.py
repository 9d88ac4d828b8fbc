"""Pre-trained encoders, and their objectives on held-out dishes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np

from clmsm_lib.config import PretrainingSettings, Speed
from clmsm_lib.corpus.store import Tokens
from clmsm_lib.corpus.triplets import read_triplets
from clmsm_lib.data.files import read_json
from clmsm_lib.metrics.intervals import Measurement, ratio
from clmsm_lib.pipeline.cache import Input, Stage
from clmsm_lib.storage import write_json

_SCORES = "predictions.json"
_SHARED = {"attention_dropout", "max_tokens", "shortest_share", "triplets_per_update", "optimiser", "seed"}
_OWN = {"untouched": {"head_updates"}, "recipes": {"mlm_updates"}}
_VARIANT = {"updates", "alpha", "margin", "mlm_head"}
_PAPER_RECIPES, _TOKENS_A_RECIPE = 2_537_065, 220  # for estimates before the corpus is read


def trained(
    variant: str,
    start: Input,
    tokens: Input,
    triplets: Input | None,
    settings: PretrainingSettings,
    speed: Speed,
    **functions: Any,
) -> Stage:
    """`functions` are a user's `loss` and `masking`. `untouched` only adds a missing MLM head."""

    def build(folder: Path) -> None:
        from clmsm_lib.pretraining.train import Job

        paths: dict[str, Any] = {
            "encoder": start.path,
            "tokens": tokens.path,
            "triplets": triplets and triplets.path,
        }
        Job(variant=variant, settings=settings, speed=speed, out=folder, **paths, **functions).run()

    used = settings.model_dump(include=_SHARED | _OWN.get(variant, _VARIANT))
    if "loss" in functions:  # which may compare the triplets of one pass with each other
        used |= speed.model_dump(include={"micro_batch_tokens", "processes"})
    sizes = {"untouched": (settings.head_updates, 0), "recipes": (settings.mlm_updates, _PAPER_RECIPES)}
    updates, epoch = sizes.get(variant, (settings.updates, 3 * _PAPER_RECIPES))
    return Stage(
        "mlm-head" if variant == "untouched" else f"pretrain-{variant}",
        build,
        used,
        (start, tokens, *filter(None, [triplets])),
        code=functions,
        tokens=(3 * settings.triplets_per_update * updates or epoch) * _TOKENS_A_RECIPE,
    )


def held_out(encoder: Stage, tokens: Input, triplets: Input, settings: PretrainingSettings) -> Stage:
    def build(folder: Path) -> None:
        from clmsm_lib.pretraining.train import score_held_out

        rows = read_triplets(triplets.path).held_out
        write_json(folder / _SCORES, score_held_out(encoder.path, Tokens(tokens.path), rows, settings))

    used = settings.model_dump(include={"max_tokens", "shortest_share", "held_out_triplets"})
    return Stage("held-out", build, used, (encoder, tokens, triplets))


@dataclass(frozen=True)
class HeldOutDishes:
    """The two objectives as a `Benchmark`. Its label counts the triplets, so it must wait for them."""

    describe: Callable[[], str]
    task = "pretraining"
    splits = MappingProxyType({"test": "held-out"})

    @property
    def label(self) -> str:
        return self.describe()

    def file(self, split: str) -> str:
        return _SCORES

    def read(self, split: str, file: Path) -> Mapping[str, list[list[float]]]:
        return read_json(file)

    def measure(self, split: str, files: Sequence[Path]) -> dict[str, Measurement]:
        seeds = [self.read(split, file) for file in files]
        return {
            "masked_step_loss": Measurement([np.array(own["masked"]) for own in seeds], ratio),
            "triplet_accuracy": Measurement([np.array(own["triplet"]) for own in seeds]),
        }
