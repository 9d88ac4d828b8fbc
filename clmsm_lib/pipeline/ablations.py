"""The sweep over every pre-training variant, at one token budget, and what it says of the paper's claims."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from clmsm_lib.config import TINY, VARIANTS, OnePassSettings, TrackingTask
from clmsm_lib.metrics.accuracy import FAR, Points, by_distance
from clmsm_lib.metrics.intervals import Difference, Measurement
from clmsm_lib.pipeline.experiments import finetune, pretrain
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages.tracking import TrackingData, cooking_data
from clmsm_lib.pipeline.systems import System
from clmsm_lib.procedure import Grid
from clmsm_lib.report.results import verdict

Sweep = Mapping[str, Mapping[str, System]]
"""Variant → task → system."""
_MEASURES = {
    "masked_step_loss": ("pretraining", "masked-step loss"),
    "triplet_accuracy": ("pretraining", "triplet accuracy"),
    "f1": ("propara", "document F1"),
    "macro": ("propara", "sentence mean"),
    "cooking": ("cooking", "locations in recipes"),
    "ara": ("ara", "alignment accuracy"),
}
_TASKS = ("macro", "cooking", "ara")


@dataclass(frozen=True)
class Claim:
    """CLMSM scores higher than each of the `rivals` on the `measures`."""

    text: str
    rivals: tuple[str, ...]
    measures: tuple[str, ...]


CLAIMS = (
    Claim("Joint training beats one objective, and both in turn", ("cl", "msm", "cascade"), _TASKS),
    Claim("Masking steps beats masking random spans", ("random-span",), _TASKS),
    Claim("Hard triplets beat easy ones", ("easy",), _TASKS),
    Claim(
        "What is learnt on recipes helps on open text",
        ("untouched", "recipes", "recipes-continued"),
        ("macro",),
    ),
    Claim("Locations named long ago are found more often", ("recipes",), ("far",)),
)


def scaled(run: Run) -> Run:
    """The run that compares variants, which a small profile makes cheaper than its main one."""
    settings, own = run.settings, run.settings.ablations
    smaller = {name: value for name in ("updates", "held_out_triplets") if (value := getattr(own, name))}
    folds = min(settings.cooking.folds, own.most_folds)

    def frozen(task: TrackingTask) -> TrackingTask:
        head = OnePassSettings(trained="head", epochs=own.frozen_epochs or 1)
        return task.model_copy(
            update={"trackers": ("one-pass",), "one_pass": head} if own.frozen_epochs else {}
        )

    return run.changed(
        pretraining=settings.pretraining.model_copy(update=smaller),
        propara=frozen(settings.propara),
        cooking=frozen(settings.cooking).model_copy(update={"folds": folds}),
    )


def sweep(run: Run) -> Sweep:
    """Pre-train each of the profile's variants, and train the three tasks over it."""
    chosen, small = ("untouched", "recipes", "clmsm", *run.settings.ablations.variants), scaled(run)
    recipes, found = cooking_data(small)[0], {}
    for variant in (name for name in VARIANTS if name in chosen):
        encoder = pretrain(variant=variant, run=small)
        for_ara = pretrain(variant=variant, encoder=run.settings.alignment.encoder, run=small)
        assert encoder.held_out
        systems = {
            "pretraining": encoder.held_out,
            "propara": finetune("propara", encoder, after_squad=True, run=small),
            "cooking": finetune(recipes, encoder, after_squad=True, run=small),
            "ara": finetune("ara", for_ara, run=small),
        }
        found[variant] = {
            task: replace(each, name=f"ablation-{variant}", changes=(*each.changes, *run.changes))
            for task, each in systems.items()
        }
    return found


def measures(systems: Sweep) -> dict[str, dict[str, Measurement]]:
    """Measure → variant → measurement, on the same units for every variant."""
    found: dict[str, dict[str, Measurement]] = {name: {} for name in _MEASURES}
    for variant, own in systems.items():
        for name, (task, _) in _MEASURES.items():
            scores = own[task].measure()
            found[name][variant] = scores.get(name) or next(iter(scores.values()))
    return found


def titles(systems: Sweep) -> dict[str, str]:
    """Each measure's name, with its data."""
    return {name: f"{text} ({systems['clmsm'][task].data.label})" for name, (task, text) in _MEASURES.items()}


def case_study(run: Run) -> dict[str, System]:
    """CLMSM and RECIPES on ProPara, over the last of the profile's further encoders, as the paper has it."""
    small, base = scaled(run), next(reversed(run.settings.propara.extra_encoders), None)
    encoders = (pretrain(variant=variant, encoder=base, run=small) for variant in ("clmsm", "recipes"))
    return {each.variant: finetune("propara", each, after_squad=True, run=small) for each in encoders}


def by_cell(system: System, points: Callable[[Grid, Grid], Points]) -> dict[str, Measurement]:
    """A tracker's test scores under each name that `points` gives."""
    assert isinstance(system.data, TrackingData)
    seeds = [list(map(points, system.data.grids("test"), own)) for own in system.predictions()]
    return {
        name: Measurement([np.array([row[name] for row in own]) for own in seeds]) for name in seeds[0][0]
    }


@dataclass(frozen=True)
class Finding:
    claim: Claim
    evidence: dict[tuple[str, str], Difference]
    verdict: str


def findings(run: Run, systems: Sweep) -> list[Finding]:
    measured, found = measures(systems), []
    measured["far"] = {name: by_cell(each, by_distance)[FAR] for name, each in case_study(run).items()}
    on_sample = any(each.first.uses_sample for each in systems["clmsm"].values())
    for claim in CLAIMS:
        asked = [(rival, name) for rival in claim.rivals for name in claim.measures]
        evidence = {
            (rival, name): measured[name]["clmsm"].minus(measured[name][rival])
            for rival, name in asked
            if rival in measured[name]
        }
        outcome = verdict(evidence) if len(evidence) == len(asked) else "no verdict: a variant was not run"
        if on_sample or run.settings.encoder == TINY:
            outcome = "no verdict on the built-in sample or a random encoder"
        found.append(Finding(claim, evidence, outcome))
    return found
