"""Action alignment on ARA: each dish is tested in turn, by an aligner that was trained on the others."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from clmsm_lib.alignment.words import MARKED_FILE, marked_examples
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
from clmsm_lib.metrics.accuracy import RowKind, alignment_tally, row_kinds
from clmsm_lib.metrics.intervals import Measurement
from clmsm_lib.pipeline.cache import Input, Source, Stage
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages import pretraining
from clmsm_lib.pipeline.stages.encoders import NamedModel, named_encoder, short_name
from clmsm_lib.progress import bar
from clmsm_lib.report.results import Result
from clmsm_lib.storage import (
    RESUMABLE,
    read_versioned,
    write_json,
    write_text,
    write_versioned,
)

if TYPE_CHECKING:
    from clmsm_lib.alignment.features import FrozenEncoder

PREDICTIONS, CURVES = "predictions.tsv", "curves.json"
CURVES_FORMAT = ("learning curves file", 1)
WAFFLES = "waffles"
"""The dish whose 109 rows fit most figures in the CLMSM paper's Table 6."""
DESIGN_DISHES = 6
"""Designs were chosen by their scores on this many dishes, the first in alphabetical order."""
BEST_SEEDS = (0, 1, 2)
SCORES = "scores.json"
_MARKED = Source("marked actions", MARKED_FILE)

Curve = list[tuple[float, float]]
"""After each epoch, the accuracy on the training dishes and on the selection dish."""


@dataclass(frozen=True)
class System:
    """An aligner over an encoder: for each seed, a stage whose folder holds every dish's predictions."""

    name: str
    source: Source
    stages: Mapping[int, Stage]
    encoder: str
    budget: Callable[[], str]

    @property
    def label(self) -> str:
        return self.source.label("ARA 1.0")

    @property
    def gold(self) -> list[RecipePair]:
        return _pairs(self.source.found)

    def predictions(self) -> list[list[RecipePair]]:
        """Each seed's, in the order of `gold`."""
        return [read_predictions(stage.path / PREDICTIONS, self.gold) for stage in self.stages.values()]

    def curves(self) -> list[Curve]:
        """One for each seed and fold. Only the paper's aligners select an epoch, so the others' are empty."""
        files = (read_versioned(stage.path / CURVES, *CURVES_FORMAT) for stage in self.stages.values())
        return [curve for file in files for curve in file["dishes"].values()]

    def measure(self, *dishes: str) -> Measurement:
        """Accuracy on some dishes, or on all. The units are recipe pairs, in one order for every system."""
        kept = [not dishes or pair.dish in dishes for pair in self.gold]
        return Measurement([alignment_tally(self.gold, predicted)[kept] for predicted in self.predictions()])

    def by_dish(self) -> dict[str, Measurement]:
        return {dish: self.measure(dish) for dish in dishes_of(self.gold)}

    def by_part(self) -> dict[str, Measurement]:
        dishes = dishes_of(self.gold)
        return {
            "all dishes": self.measure(),
            "design dishes": self.measure(*dishes[:DESIGN_DISHES]),
            "other dishes": self.measure(*dishes[DESIGN_DISHES:]),
        }

    def by_kind(self) -> dict[str, Measurement]:
        """Accuracy on each kind of row."""
        kinds, predictions, measured = [row_kinds(pair) for pair in self.gold], self.predictions(), {}
        for kind in get_args(RowKind):
            part = [
                replace(pair, links={action: to for action, to in pair.links.items() if own[action] == kind})
                for pair, own in zip(self.gold, kinds, strict=True)
            ]
            measured[kind] = Measurement([alignment_tally(part, predicted) for predicted in predictions])
        return measured

    def result(self, run: Run) -> Result:
        """Score the system, with intervals, and record that among the run's outputs."""
        scores = {"accuracy": self.measure().estimate()}
        if WAFFLES in dishes_of(self.gold):
            scores[WAFFLES] = self.measure(WAFFLES).estimate()
        method = (self.label, self.encoder, self.budget(), tuple(self.stages))
        files = {f"seed{seed}.tsv": stage.path / PREDICTIONS for seed, stage in self.stages.items()}
        return run.record(Result("ara", self.name, "folds by dish", *method, scores), files)


def aligner(run: Run, variant: str, kind: str | None = None) -> System:
    """A trained aligner, by default the profile's, over a frozen pre-training variant."""
    settings, source = run.settings.alignment, run.source("ara")
    kind = kind or settings.aligner
    epochs = settings.pairwise_epochs if kind == "pairwise" else settings.paper_epochs
    encoder, name, budget = _encoder(run, variant)
    seeds = run.settings.seeds[: None if kind == settings.aligner else settings.paper_seeds or None]
    stages = {seed: _stage(source, kind, encoder, epochs, seed) for seed in seeds}
    return System(f"{kind}-{variant}", source, stages, name, lambda: f"{budget()}; frozen, {epochs} epochs")


def baselines(run: Run) -> list[System]:
    """The simple baselines. Nothing in them is random, so each runs once."""
    source = run.source("ara")
    encoder, name, budget = _encoder(run, "recipes")
    return [
        *(
            System(kind, source, {0: _stage(source, kind)}, "none", lambda: "no gradient updates")
            for kind in ("always-none", "in-order", "most-common-pair")
        ),
        System("cosine-recipes", source, {0: _stage(source, "cosine", encoder)}, name, budget),
    ]


def compared(run: Run) -> dict[str, tuple[System, System]]:
    """Each aligner that the profile runs over both RECIPES and CLMSM."""
    settings = run.settings.alignment
    kinds = (settings.aligner, *(settings.paper_aligners if len(set(settings.paper_variants)) == 2 else ()))
    return {kind: (aligner(run, "recipes", kind), aligner(run, "clmsm", kind)) for kind in kinds}


def best(run: Run) -> System:
    """Our aligner over a published encoder that reads each sentence alone."""
    settings, source = run.settings.alignment, run.source("ara")
    name, epochs = settings.best_encoder, settings.pairwise_epochs
    stages = {seed: _stage(source, "best", named_encoder(name), epochs, seed) for seed in BEST_SEEDS}
    return System(
        "best", source, stages, short_name(name), lambda: f"no pre-training; frozen, {epochs} epochs"
    )


def systems(run: Run) -> list[System]:
    """All that notebook 07 scores."""
    settings = run.settings.alignment
    asked = [
        *((variant, settings.aligner) for variant in ("recipes", "clmsm")),
        *((variant, kind) for kind in settings.paper_aligners for variant in settings.paper_variants),
    ]
    trained = [aligner(run, *each) for each in dict.fromkeys(asked)]
    return [*baselines(run), *trained, *([best(run)] if settings.best_encoder else [])]


def trained_aligner(run: Run, encoder: Input) -> Stage:
    """An aligner and its action finder, trained on all of ARA and stored for `align`."""
    source, epochs, seed = run.source("ara"), run.settings.alignment.pairwise_epochs, run.settings.seeds[0]

    def build(folder: Path) -> None:
        from clmsm_lib.alignment.matching import save_matcher, train_matcher

        marked = [graph for graphs in marked_examples().values() for graph in graphs]
        matcher = train_matcher(_frozen(encoder.path, True), _pairs(source.found), marked, epochs, seed)
        is_published = isinstance(encoder, NamedModel) and not Path(encoder.name).expanduser().is_dir()
        save_matcher(matcher, folder, encoder.name if is_published else None, source.label("ARA 1.0"))

    return Stage("aligner", build, {"epochs": epochs, "seed": seed}, (source, encoder, _MARKED))


def matcher_scores(run: Run, encoder: Input) -> Stage:
    """How the action finder and the aligner fare together, on dishes and texts that they never saw."""
    source, epochs = run.source("ara"), run.settings.alignment.pairwise_epochs

    def build(folder: Path) -> None:
        from clmsm_lib.alignment.matching import cross_validate

        write_json(folder / SCORES, cross_validate(_frozen(encoder.path, True), _pairs(source.found), epochs))

    return Stage("aligner-scores", build, {"epochs": epochs}, (source, encoder, _MARKED))


def write_shipped(run: Run, folder: Path) -> dict[str, float]:
    """Fill a folder as `clmsm_lib/shipped/aligner/` is filled, and return its held-out accuracies."""
    from clmsm_lib.alignment.matching import ACTIONS
    from clmsm_lib.report.alignment_cards import aligner_card, finder_card

    encoder = named_encoder(run.settings.encoder)
    trained, scores = trained_aligner(run, encoder), matcher_scores(run, encoder).read(SCORES)
    trained.copy_product(folder)
    for place, card in ((folder, aligner_card), (folder / ACTIONS, finder_card)):
        write_text(place / "MODEL_CARD.md", card(run.settings.encoder, trained.read()["data"], scores))
    return {f"accuracy_with_{name}_actions": each["value"] for name, each in scores["accuracy"].items()}


def _encoder(run: Run, variant: str) -> tuple[Input, str, Callable[[], str]]:
    base = run.settings.alignment.encoder or None
    name = short_name(base or run.settings.encoder)
    return pretraining.pretrained(run, variant, base), name, partial(pretraining.budget, run, variant, base)


@cache
def _pairs(folder: Path | None) -> list[RecipePair]:
    return read_ara(folder) if folder else sample_pairs()


@lru_cache(maxsize=2)
def _frozen(folder: Path, by_sentence: bool) -> "FrozenEncoder":
    from clmsm_lib.alignment.features import FrozenEncoder

    return FrozenEncoder(folder, by_sentence)


def _stage(source: Source, kind: str, encoder: Input | None = None, epochs: int = 0, seed: int = 0) -> Stage:
    def trainer(curve: Curve) -> Trainer:
        from clmsm_lib.alignment import baselines, pairwise, paper

        if kind == "most-common-pair":
            return baselines.most_common_pair
        if encoder is None:
            return lambda _: baselines.in_order if kind == "in-order" else baselines.always_none
        frozen = _frozen(encoder.path, kind == "best")
        if kind == "cosine":
            return lambda _: partial(baselines.cosine, frozen)
        if kind in ("pairwise", "best"):
            return partial(pairwise.train_pairwise, frozen, epochs=epochs, seed=seed)
        extended = {"base": False, "extended": True}[kind]
        return partial(paper.train_paper, frozen, extended=extended, epochs=epochs, seed=seed, curve=curve)

    def build(folder: Path) -> None:
        pairs, predicted, curves = _pairs(source.found), [], {}
        for number, dish in enumerate(bar(dishes_of(pairs), f"{kind} aligner")):
            fold, curve_file = (folder / RESUMABLE / f"{number}.{suffix}" for suffix in ("tsv", "json"))
            if not fold.exists():
                curve: Curve = []
                aligned = predict_fold(trainer(curve), pairs, dish)
                write_json(curve_file, curve)
                write_predictions(fold, aligned)
            predicted += read_predictions(fold, hold_out(pairs, dish)[1])
            curves[dish] = read_json(curve_file)
        write_predictions(folder / PREDICTIONS, predicted)
        write_versioned(folder / CURVES, *CURVES_FORMAT, {"dishes": curves})

    inputs = (source, encoder) if encoder else (source,)
    return Stage(f"ara-{kind}", build, {"epochs": epochs, "seed": seed}, inputs, version=1 + bool(epochs))


def plan_ara(run: Run) -> list[Stage]:
    return [stage for system in systems(run) for stage in system.stages.values()]
