"""Every pre-training variant, at one token budget, on the held-out objectives and on the three tasks."""

from dataclasses import replace

from clmsm_lib.config import OnePassSettings, TrackingTask
from clmsm_lib.metrics.intervals import Measurement
from clmsm_lib.pipeline.cache import Stage
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages import alignment, cooking, corpus, pretraining, tracking
from clmsm_lib.pipeline.stages.propara import System, benchmark
from clmsm_lib.pretraining.variants import VARIANTS
from clmsm_lib.report.results import Result


def scaled(run: Run) -> Run:
    """The run that compares variants, which a small profile makes cheaper than its main one."""
    settings, own = run.settings, run.settings.ablations
    smaller = {name: value for name in ("updates", "held_out_triplets") if (value := getattr(own, name))}
    folds = min(settings.cooking.folds, own.most_folds)

    def frozen(task: TrackingTask) -> TrackingTask:
        if not own.frozen_epochs:
            return task
        head = OnePassSettings(trained="head", epochs=own.frozen_epochs)
        return task.model_copy(update={"trackers": ("one-pass",), "one_pass": head})

    return run.changed(
        pretraining=settings.pretraining.model_copy(update=smaller),
        propara=frozen(settings.propara),
        cooking=frozen(settings.cooking).model_copy(update={"folds": folds}),
    )


def variants(run: Run) -> list[str]:
    chosen = ("untouched", "recipes", "clmsm", *run.settings.ablations.variants)
    return [name for name in VARIANTS if name in chosen]


def on_propara(run: Run, variant: str) -> System:
    return tracking.system(tracking.setup(scaled(run), variant=variant), f"ablation-{variant}")


def _cooking_data(run: Run) -> cooking.Cooking:
    return cooking.data_sets(scaled(run))[0]


def _on_cooking(run: Run, variant: str, data: cooking.Cooking) -> System:
    return cooking.system(cooking.setup(scaled(run), variant=variant), data, f"ablation-{variant}")


def _on_ara(run: Run, variant: str) -> alignment.System:
    return replace(alignment.aligner(scaled(run), variant), name=f"ablation-{variant}")


def measures(run: Run) -> dict[str, dict[str, Measurement]]:
    """Measure → variant → measurement, on the same units for every variant."""
    data, found = _cooking_data(run), dict[str, dict[str, Measurement]]()
    for variant in variants(run):
        propara = on_propara(run, variant).measure("test")
        row = {
            **pretraining.measure_held_out(scaled(run), variant),
            "f1": propara["f1"],
            "macro": propara["macro"],
            "cooking": _on_cooking(run, variant, data).measure("test")[data.metric],
            "ara": _on_ara(run, variant).measure(),
        }
        for name, measurement in row.items():
            found.setdefault(name, {})[variant] = measurement
    return found


def titles(run: Run) -> dict[str, str]:
    """Each measure's name, with its data."""
    recipes, paragraphs, data = corpus.corpus_label(run), benchmark(run).label, _cooking_data(run)
    return {
        "masked_step_loss": f"masked-step loss ({recipes})",
        "triplet_accuracy": f"triplet accuracy ({recipes})",
        "f1": f"document F1 ({paragraphs})",
        "macro": f"sentence mean ({paragraphs})",
        "cooking": f"{data.metric.replace('_', ' ')} ({data.label})",
        "ara": f"alignment accuracy ({alignment.aligner(run, 'clmsm').label})",
    }


def budgets(run: Run) -> list[dict[str, object]]:
    """What each variant added to the encoder that it started from."""
    summaries = {name: pretraining.training(scaled(run), name).read() for name in variants(run)[1:]}
    return [
        {
            "variant": VARIANTS[name].label,
            "starts from": "untouched" if name == "recipes" else "RECIPES",
            "updates": summary["updates"],
            "tokens": f"{summary['tokens']:,}",
        }
        for name, summary in summaries.items()
    ]


def results(run: Run) -> list[Result]:
    data = _cooking_data(run)
    return [
        result
        for variant in variants(run)
        for result in (
            pretraining.held_out_result(scaled(run), variant, f"ablation-{variant}"),
            on_propara(run, variant).result(run, "test"),
            _on_cooking(run, variant, data).result(run, "test"),
            _on_ara(run, variant).result(run),
        )
    ]


def plan_ablations(run: Run) -> list[Stage]:
    small, data = scaled(run), _cooking_data(run)
    return [
        stage
        for variant in variants(run)
        for stage in (
            pretraining.held_out(small, variant),
            *tracking.trackers(tracking.setup(small, variant=variant)).values(),
            *cooking.stages(cooking.setup(small, variant=variant), data).values(),
            *_on_ara(run, variant).stages.values(),
        )
    ]
