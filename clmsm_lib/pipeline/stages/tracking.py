"""Neural trackers on ProPara, from any pre-training variant."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from clmsm_lib.config import TrackerKind, TrackerSettings, TrackingTask
from clmsm_lib.data.propara import rows_of, write_actions
from clmsm_lib.metrics.propara import document_score, document_tally
from clmsm_lib.pipeline.cache import Input, Stage
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages import pretraining, squad
from clmsm_lib.pipeline.stages.encoders import short_name
from clmsm_lib.pipeline.stages.propara import Benchmark, System, benchmark
from clmsm_lib.procedure import BatchTracker

_STAGE_VERSION = {"one-pass": 2, "tslm": 1}
_TOKENS_AN_EPOCH = {"one-pass": 35_000, "tslm": 1_013_000}


@dataclass(frozen=True)
class Setup:
    """A kind of tracker on a variant of an encoder. A frozen encoder skips the SQuAD stage."""

    run: Run
    kind: TrackerKind
    settings: TrackerSettings
    variant: str = "clmsm"
    base: str | None = None

    @property
    def _frozen(self) -> bool:
        return self.settings.trained == "head"

    @property
    def _pretrained(self) -> Input:
        return pretraining.pretrained(self.run, self.variant, self.base)

    @property
    def encoder(self) -> Input:
        return self._pretrained if self._frozen else squad.trained(self.run, self._pretrained)

    @property
    def encoder_name(self) -> str:
        return short_name(self.base or self.run.settings.encoder) + ", frozen" * self._frozen

    @property
    def name(self) -> str:
        """`tslm` is TSLM on the profile's CLMSM encoder; a name says what else differs."""
        parts = [self.kind, self.variant * (self.variant != "clmsm"), short_name(self.base or "")]
        return "-".join(filter(None, parts))

    @property
    def budget(self) -> str:
        before = pretraining.budget(self.run, self.variant, self.base)
        epochs = self.settings.epochs
        between = [] if self._frozen else [squad.budget(self.run, self._pretrained)]
        return ", ".join([before, *between, f"tracker {epochs} epoch{'s' * (epochs > 1)}"])

    def seeds(self, task: TrackingTask) -> Sequence[int]:
        """A tracker that is not the task's first is trained once."""
        return self.run.settings.seeds[: None if self.kind == task.trackers[0] else 1]


def setup(
    run: Run, kind: TrackerKind | None = None, variant: str = "clmsm", base: str | None = None
) -> Setup:
    """On ProPara. `kind` defaults to the profile's first tracker."""
    kind = kind or run.settings.propara.trackers[0]
    return Setup(run, kind, run.settings.propara.of(kind), variant, base)


def tracker(chosen: Setup, seed: int, start: Input | None = None) -> Stage:
    """A trained tracker, with its predictions on dev and test. `start` replaces the setup's encoder."""
    data, encoder, settings = benchmark(chosen.run), start or chosen.encoder, chosen.settings

    def build(folder: Path) -> None:
        from clmsm_lib.tracking.finetune import finetune, new_tracker
        from clmsm_lib.tracking.stored import save_tracker

        model = new_tracker(chosen.kind, encoder.path, sparse=False, seed=seed)
        grids, speed = data.split("train").grids, chosen.run.settings.speed
        history = finetune(model, grids, settings, speed, seed, folder, validate=partial(dev_f1, data))
        save_tracker(model, folder, {"seed": seed, "history": history})
        for split in ("dev", "test"):
            write_actions(
                folder / f"{split}.tsv", model.track_all([gold.query for gold in data.grids(split)])
            )

    tokens = 0 if settings.trained == "head" else settings.epochs * _TOKENS_AN_EPOCH[chosen.kind]
    return Stage(
        f"propara-{chosen.kind}",
        build,
        {"tracker": settings, "seed": seed},
        (encoder, data.source),
        version=_STAGE_VERSION[chosen.kind],
        tokens=tokens,
    )


def dev_f1(data: Benchmark, track_all: BatchTracker) -> float:
    dev = data.split("dev")
    predicted = rows_of(track_all([gold.query for gold in dev.grids]))
    return document_score(document_tally(dev.answers, predicted))["f1"]


def trackers(chosen: Setup) -> dict[int, Stage]:
    return {seed: tracker(chosen, seed) for seed in chosen.seeds(chosen.run.settings.propara)}


def system(chosen: Setup, name: str | None = None) -> System:
    return System(
        name or chosen.name, benchmark(chosen.run), trackers(chosen), chosen.encoder_name, chosen.budget
    )


def headline(run: Run) -> list[Setup]:
    """Each of the profile's trackers on CLMSM, and the first on RECIPES and CLMSM of each further encoder."""
    settings = run.settings.propara
    further = [
        setup(run, None, variant, base)
        for base in settings.extra_encoders
        for variant in ("recipes", "clmsm")
    ]
    return [*(setup(run, kind) for kind in settings.trackers), *further]


def plan_propara(run: Run) -> list[Stage]:
    return [stage for chosen in headline(run) for stage in trackers(chosen).values()]
