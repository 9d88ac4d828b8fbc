"""Pre-trained encoders, and their objectives on held-out dishes."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np

from clmsm_lib.config import PretrainingSettings, Speed
from clmsm_lib.corpus.store import Corpus, Tokens
from clmsm_lib.corpus.triplets import dishes_in, read_triplets
from clmsm_lib.data.files import read_json
from clmsm_lib.errors import InputError
from clmsm_lib.metrics.intervals import Measurement, percentage, ratio
from clmsm_lib.pipeline.cache import Input, Stage
from clmsm_lib.storage import MANIFEST, SNAPSHOTS, write_json

PROBES = {
    "masked": "masked_step_loss",
    "step": "true_step",
    "triplet": "triplet_accuracy",
    "dish": "same_dish",
}
_SCORES = "predictions.json"
_SEARCH_TRIPLETS = 120
_SHARED = {*"dropout attention_dropout max_tokens shortest_share triplets_per_update optimiser seed".split()}
_OWN = {"untouched": {"head_updates"}, "recipes": {"mlm_updates", "predicted_tokens", "snapshots"}}
_VARIANT = {"updates", "alpha", "margin", "mlm_head", "predicted_tokens", "snapshots"}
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
    factors: Mapping[Any, float] = settings.rate_factors
    rate = settings.optimiser.learning_rate * factors.get(variant, 1)
    optimiser = settings.optimiser.model_copy(update={"learning_rate": rate})
    settings = settings.model_copy(update={"optimiser": optimiser})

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


def held_out(
    encoder: Input,
    tokens: Any,
    triplets: Input,
    settings: PretrainingSettings,
    counts: bool = False,
) -> Stage:
    """The probes of an encoder, or with `counts` their baselines."""

    def build(folder: Path) -> None:
        from clmsm_lib.pretraining.masking import Vocabulary
        from clmsm_lib.pretraining.probes import HeldOut, probe_counts, probe_encoder
        from clmsm_lib.training.encoders import load_model, load_tokenizer, window

        mined, model = read_triplets(triplets.path), encoder.path
        if not len(rows := mined.held_out[: settings.held_out_triplets]):
            raise InputError("No held-out dish has a triplet. Raise triplets.held_out_share.")
        dishes = dishes_in(Corpus(tokens.inputs[0].path)).of_row.copy()
        dishes[rows[:, 1]] = dishes[rows[:, 0]]  # where near-equal titles count as one dish
        most, vocabulary = window(load_model(model)), Vocabulary.of(load_tokenizer(model))
        held = HeldOut(
            Tokens(tokens.path), rows, dishes, mined.training_rows, min(most, settings.max_tokens), vocabulary
        )
        probed = probe_counts(held) if counts else probe_encoder(model, held)
        write_json(folder / _SCORES, {**probed, "dishes": dishes[rows[:, 0]].tolist()})

    used = settings.model_dump(include={"max_tokens", "held_out_triplets"})
    return Stage("held-out-counts" if counts else "held-out", build, used, (encoder, tokens, triplets))


def own_loss(encoder: Stage, variant: str, settings: PretrainingSettings) -> Stage:
    """A variant's last objective on held-out dishes, by which its rate can be chosen."""
    _, tokens, triplets = encoder.inputs

    def build(folder: Path) -> None:
        from clmsm_lib.pretraining.probes import objective_on

        rows = read_triplets(triplets.path).held_out[:_SEARCH_TRIPLETS]
        loss = objective_on(encoder.path, variant, Tokens(tokens.path), rows, settings)
        write_json(folder / MANIFEST, {"loss": loss})

    return Stage(
        "own-loss", build, settings.model_dump(include={"max_tokens", "alpha", "margin"}), (encoder,)
    )


def snapshots(encoder: Path) -> list[Path]:
    """From the last to the first. Each is named after its update."""
    return sorted(encoder.glob(f"{SNAPSHOTS}/*"), key=lambda folder: -int(folder.name))


def snapshot(encoder: Input, back: int) -> Stage:
    def build(folder: Path) -> None:
        shutil.copytree(snapshots(encoder.path)[back], folder, dirs_exist_ok=True)

    return Stage("snapshot", build, {"back": back}, (encoder,))


@dataclass(frozen=True)
class HeldOutDishes:
    """The probes as a `Benchmark`. Its label counts the triplets, so it must wait for them."""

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
            name: Measurement([np.array(own[key]) for own in seeds], ratio if key == "masked" else percentage)
            for key, name in PROBES.items()
            if key in seeds[0]
        }
