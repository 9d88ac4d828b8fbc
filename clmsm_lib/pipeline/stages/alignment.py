"""Action alignment on ARA: each dish is tested in turn, by an aligner that was trained on the others."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING

from clmsm_lib.data.ara import (
    RecipePair,
    Trainer,
    dishes_of,
    hold_out,
    predict_fold,
    read_ara,
    read_predictions,
    write_predictions,
)
from clmsm_lib.data.files import read_json
from clmsm_lib.data.sample import sample_pairs
from clmsm_lib.metrics.accuracy import alignment_tally
from clmsm_lib.metrics.intervals import Measurement, summed_by
from clmsm_lib.pipeline.cache import Input, Source, Stage
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.systems import Encoder, Method, System, fitted_system, name_of
from clmsm_lib.progress import bar
from clmsm_lib.storage import RESUMABLE, write_json, write_versioned

if TYPE_CHECKING:
    from clmsm_lib.alignment.features import FrozenEncoder

ALIGNERS = ("pairwise", "best", "base", "extended", "cosine")
"""`best` is the pairwise aligner over an encoder that reads each sentence alone."""
PREDICTIONS, CURVES = "predictions.tsv", "curves.json"
CURVES_FORMAT = ("learning curves file", 1)
_WAFFLES = "waffles"  # the dish whose 109 rows fit most figures in the CLMSM paper's Table 6


@dataclass(frozen=True)
class AlignmentData:
    """ARA as a `Benchmark`. The pairs of a dish share recipes, so its intervals resample dishes."""

    source: Source
    task = "ara"
    splits = MappingProxyType({"test": "folds by dish"})

    @property
    def label(self) -> str:
        return self.source.label

    @property
    def gold(self) -> list[RecipePair]:
        return recipe_pairs(self.source)

    def file(self, split: str) -> str:
        return PREDICTIONS

    def read(self, split: str, file: Path) -> list[RecipePair]:
        return read_predictions(file, self.gold)

    def measure(self, split: str, files: Sequence[Path]) -> dict[str, Measurement]:
        tables = [alignment_tally(self.gold, self.read(split, file)) for file in files]
        dishes = [pair.dish for pair in self.gold]
        scores = {"accuracy": Measurement([summed_by(dishes, own) for own in tables])}
        if _WAFFLES in dishes:  # within one dish, there are only pairs to resample
            scores[_WAFFLES] = Measurement([own[[dish == _WAFFLES for dish in dishes]] for own in tables])
        return scores


@cache
def recipe_pairs(source: Source) -> list[RecipePair]:
    return read_ara(source.found) if source.found else sample_pairs()


@lru_cache(maxsize=2)
def frozen_encoder(folder: Path, by_sentence: bool) -> "FrozenEncoder":
    from clmsm_lib.alignment.features import FrozenEncoder

    return FrozenEncoder(folder, by_sentence)


def aligner(run: Run, encoder: Encoder, method: Method | None = None, seeds: Sequence[int] = ()) -> System:
    """One of `ALIGNERS` over the frozen encoder, by default the profile's; or a caller's function."""
    source, settings = run.source("ara"), run.settings.alignment
    data = AlignmentData(source)
    if callable(method):
        return fitted_system(run, data, method, cross_validated(source, method))
    kind = name_of(method or settings.aligner, ALIGNERS)
    epochs = settings.paper_epochs if kind in ("base", "extended") else settings.pairwise_epochs
    budget = f"{encoder.budget}; frozen, {epochs} epochs"
    if kind == "cosine":  # which learns nothing
        epochs, seeds, budget = 0, [0], encoder.budget
    stages = {
        seed: cross_validated(source, kind, encoder.weights, epochs, seed, settings.paper_rate)
        for seed in seeds or run.settings.seeds
    }
    return System(run, f"{kind}-{encoder.variant}", data, stages, encoder.name, budget, encoder.changes)


def cross_validated(
    source: Source,
    method: str | Trainer,
    encoder: Input | None = None,
    epochs: int = 0,
    seed: int = 0,
    rate: float = 0,
) -> Stage:
    """Every dish's predictions. The paper's aligners also keep each fold's accuracies after each epoch.

    `rate` is theirs too. The pairwise aligner has its own.
    """

    def trainer(curve: list[tuple[float, float]]) -> Trainer:
        from clmsm_lib.alignment import baselines, pairwise, paper

        if not isinstance(method, str):
            return method
        assert encoder
        frozen = frozen_encoder(encoder.path, method == "best")
        if method == "cosine":
            return lambda _: partial(baselines.cosine, frozen)
        if method in ("pairwise", "best"):
            return partial(pairwise.train_pairwise, frozen, epochs=epochs, seed=seed)
        extended = method == "extended"
        return partial(
            paper.train_paper, frozen, extended=extended, epochs=epochs, seed=seed, curve=curve, rate=rate
        )

    def build(folder: Path) -> None:
        pairs, predicted, curves = recipe_pairs(source), [], {}
        for number, dish in enumerate(bar(dishes_of(pairs), "Aligning")):
            fold, curve_file = (folder / RESUMABLE / f"{number}.{suffix}" for suffix in ("tsv", "json"))
            if not fold.exists():
                curve: list[tuple[float, float]] = []
                aligned = predict_fold(trainer(curve), pairs, dish)
                write_json(curve_file, curve)
                write_predictions(fold, aligned)
            predicted += read_predictions(fold, hold_out(pairs, dish)[1])
            curves[dish] = read_json(curve_file)
        write_predictions(folder / PREDICTIONS, predicted)
        write_versioned(folder / CURVES, *CURVES_FORMAT, {"dishes": curves})

    name = method if isinstance(method, str) else "fitted"
    inputs = (source, encoder) if encoder else (source,)
    return Stage(
        f"ara-{name}", build, {"epochs": epochs, "seed": seed, "rate": rate}, inputs, ("alignment",), method
    )
