"""Pre-trained encoders, and their objectives on held-out dishes."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from clmsm_lib.metrics.intervals import Measurement, ratio
from clmsm_lib.pipeline.cache import Input, Stage
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages import corpus
from clmsm_lib.pipeline.stages.encoders import named_encoder, short_name
from clmsm_lib.pretraining.job import Job
from clmsm_lib.report.results import Result
from clmsm_lib.storage import write_json

SCORES, EXAMPLE = "scores.json", "example.json"
_SHARED = {"attention_dropout", "max_tokens", "shortest_share", "triplets_per_update", "optimiser", "seed"}
_OWN = {"untouched": {"head_updates"}, "recipes": {"mlm_updates"}}
_VARIANT = {"updates", "alpha", "margin", "mlm_head"}
_PAPER_RECIPES, _TOKENS_A_RECIPE = 2_537_065, 220  # for estimates before the corpus is read


def pretrained(run: Run, variant: str, base: str | None = None) -> Input:
    """A variant of the encoder named `base`, by default the profile's."""
    if variant == "untouched":
        return named_encoder(base or run.settings.encoder)
    return training(run, variant, base)


def training(run: Run, variant: str, base: str | None = None, recipes: Input | None = None) -> Stage:
    """The stage that trains a variant. That of `untouched` only adds an MLM head where none is shipped."""
    settings = run.settings.pretraining
    original = pretrained(run, "untouched", base)
    previous = {"untouched": None, "recipes": "untouched"}.get(variant, "recipes")
    start = training(run, previous, base, recipes) if previous else original
    recipes = recipes or corpus.corpus(run)
    tokens, triplets = corpus.tokens_of(recipes, original), corpus.triplets_of(recipes, run.settings.triplets)

    def build(folder: Path) -> None:
        paths = {"encoder": start.path, "tokens": tokens.path, "triplets": triplets.path, "out": folder}
        Job(variant=variant, settings=settings, speed=run.settings.speed, **paths).run()

    sizes = {"untouched": (settings.head_updates, 0), "recipes": (settings.mlm_updates, _PAPER_RECIPES)}
    updates, epoch = sizes.get(variant, (settings.updates, 3 * _PAPER_RECIPES))
    return Stage(
        "mlm-head" if variant == "untouched" else f"pretrain-{variant}",
        build,
        settings.model_dump(include=_SHARED | _OWN.get(variant, _VARIANT)),
        (start, tokens, triplets),
        tokens=(3 * settings.triplets_per_update * updates or epoch) * _TOKENS_A_RECIPE,
    )


def held_out(run: Run, variant: str) -> Stage:
    settings = run.settings.pretraining
    encoder = training(run, variant)
    _, tokens, triplets = encoder.inputs
    chosen = (settings.max_tokens, settings.shortest_share, settings.held_out_triplets)

    def build(folder: Path) -> None:
        from clmsm_lib.corpus.store import Tokens
        from clmsm_lib.corpus.triplets import read_triplets
        from clmsm_lib.pretraining.held_out import score_held_out

        scores = score_held_out(
            encoder.path, Tokens(tokens.path), read_triplets(triplets.path).held_out, *chosen
        )
        write_json(folder / EXAMPLE, scores.pop("example"))
        write_json(folder / SCORES, scores)

    used = settings.model_dump(include={"max_tokens", "shortest_share", "held_out_triplets"})
    return Stage(f"held-out-{variant}", build, used, (encoder, tokens, triplets), version=2)


def measure_held_out(run: Run, variant: str) -> dict[str, Measurement]:
    return measure(held_out(run, variant).read(SCORES))


def measure(scores: Mapping[str, list[list[float]]]) -> dict[str, Measurement]:
    return {
        "masked_step_loss": Measurement([np.array(scores["masked"])], ratio),
        "triplet_accuracy": Measurement([np.array(scores["triplet"])]),
    }


def budget(run: Run, variant: str, base: str | None = None) -> str:
    """How much pre-training an encoder has had, in words."""
    if variant == "untouched":
        return "no pre-training"
    summary, name = training(run, variant, base).read(), "MLM" if variant == "recipes" else variant
    own = f"{name} {summary['updates']:,} updates ({summary['tokens']:,} tokens)"
    if variant == "recipes":
        return own + " on the built-in sample" * corpus.sources(run)[0].is_sample
    return f"{budget(run, 'recipes', base)}, {own}"


def held_out_result(run: Run, variant: str, system: str | None = None) -> Result:
    settings, stage = run.settings, held_out(run, variant)
    scores = {name: measurement.estimate() for name, measurement in measure_held_out(run, variant).items()}
    data = f"{corpus.corpus_label(run)}, {len(stage.read(SCORES)['triplet'])} triplets"
    method = (short_name(settings.encoder), budget(run, variant), (settings.pretraining.seed,))
    result = Result("pretraining", system or variant, "held-out", data, *method, scores)
    return run.record(result, {f"seed{settings.pretraining.seed}.json": stage.path / SCORES})


def plan_pretrain(run: Run) -> list[Stage]:
    return [held_out(run, variant) for variant in ("recipes", "clmsm")]
