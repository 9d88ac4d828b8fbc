"""A unit of the study: one encoder and one seed, with its scores for each group of test items."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from clmsm_lib.alignment.baselines import most_common_pair, same_word
from clmsm_lib.config import AlignmentSettings, OnePassSettings, Optimiser, Rates, TslmSettings
from clmsm_lib.metrics.accuracy import Points, by_distance, row_kinds
from clmsm_lib.metrics.intervals import Measurement, summed_by
from clmsm_lib.pipeline.cache import Stage
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages import tracking
from clmsm_lib.pipeline.stages.alignment import aligner, recipe_pairs
from clmsm_lib.pipeline.stages.encoders import encoder_of
from clmsm_lib.pipeline.stages.pretraining import PROBES, pretrain, snapshots
from clmsm_lib.pipeline.systems import Encoder, Method, System
from clmsm_lib.procedure import Grid
from clmsm_lib.report.study import BASELINES, RANDOM, rate_label
from clmsm_lib.tracking.baselines import last_named_vessel, no_change

Tables = dict[str, np.ndarray]
"""For each measure, a table whose rows are the groups that its intervals resample."""
_GROUPS_OF_DISHES = 40
_ALIGNER_RATE = 1e-3  # at the paper's 1e-4, the aligner over BERT-tiny does not beat its baseline
_ONE_PASS = OnePassSettings(
    epochs=1,
    procedures_per_update=2,
    optimiser=Rates(learning_rate=5e-4, head_learning_rate=3e-3, warmup=0.1),
)
_TSLM = TslmSettings(epochs=1, optimiser=Optimiser(learning_rate=5e-4, head_learning_rate=2e-3, warmup=0.05))


def scaled(run: Run) -> Run:
    """The run with the study's encoder, seeds, budgets, trackers and aligner in place of the profile's."""
    settings, own = run.settings, run.settings.ablations
    budgets = own.model_dump(include={"head_updates", "mlm_updates", "updates", "held_out_triplets"})
    pretraining = settings.pretraining.changed(
        **{name: value for name, value in budgets.items() if value},
        optimiser=settings.pretraining.optimiser.changed(learning_rate=own.recipes_rate),
        rate_factors={},
    )
    run = run.changed(
        encoder=own.encoder or settings.encoder, seeds=own.seeds or settings.seeds, pretraining=pretraining
    )
    if own.as_the_paper and not own.frozen_epochs:
        return run
    one_pass = _ONE_PASS.changed(max_labels=own.max_labels)
    if own.frozen_epochs:
        one_pass = one_pass.changed(trained="head", epochs=own.frozen_epochs)
    light = {
        "trackers": ("one-pass",),
        "one_pass": one_pass,
        "tslm": _TSLM.changed(max_labels=own.max_labels),
    }
    alignment = AlignmentSettings(
        aligner=settings.alignment.aligner,
        paper_rate=_ALIGNER_RATE,
        paper_epochs=own.aligner_epochs,
        pairwise_epochs=own.aligner_epochs,
    )
    return run.changed(
        propara=settings.propara.changed(**light),
        cooking=settings.cooking.changed(**light, folds=min(settings.cooking.folds, own.most_folds)),
        alignment=alignment,
    )


@dataclass(frozen=True)
class Unit:
    """`rate` is that of a variant which goes on from RECIPES. `part` says what is scored.

    The main part is ProPara, ARA and the probes; `cooking` is CURD or NPN-Cooking; `distances` is the case
    study. `base` is another encoder than the study's, and `objective` holds arguments for `pretrain`.
    """

    variant: str
    seed: int
    rate: float | None = None
    part: Literal["main", "cooking", "distances"] = "main"
    base: str | None = None
    objective: Mapping[str, Any] | None = None

    @property
    def name(self) -> str:
        rate = f"-{rate_label(self.rate)}" if self.rate else ""
        part = "" if self.part == "main" else f"-{self.part}"
        return f"{self.variant}{rate}-{self.seed}{part}"

    def score(self, run: Run) -> dict[str, Any]:
        """Train what the cache lacks, and give the content of the unit's file. `run` is a `scaled` one."""
        run = self._own(run)
        if self.variant == BASELINES:
            return self._content(run, "", {0: _baseline_tables(run)})
        encoder = self.case_study(run)[0] if self.part == "distances" else self._encoder(run)
        history = encoder.summary["history"] if self.variant not in (RANDOM, "untouched") else []
        tables = {}
        if self.part == "cooking":
            tables[len(history)] = _cooking_table(run, encoder)
        elif self.part == "distances":
            tables[len(history)] = _distance_tables(self.case_study(run)[1])
        else:
            for_ara = self._encoder(run, run.settings.alignment.encoder)
            tables[len(history)] = _propara_table(run, encoder) | _ara_tables(run, for_ara)
            if encoder.held_out:
                tables[len(history)] |= _probe_tables(run, encoder, encoder.held_out)
                is_drawn = self.rate in (None, run.settings.ablations.rates[0]) and not self.objective
                if history and is_drawn:
                    for updates, earlier in snapshots(encoder).items():
                        assert earlier.held_out
                        tables[updates] = _probe_tables(run, earlier, earlier.held_out)
        by_tokens = {sum(row["tokens"] for row in history[:updates]): own for updates, own in tables.items()}
        return self._content(run, self.base or encoder.name, by_tokens)

    def case_study(self, run: Run) -> tuple[Encoder, System]:
        """TSLM on ProPara, over the last of the profile's further encoders, as the paper has it.

        The one-pass tracker cannot stand in here: its pointer has embeddings for distance of its own.
        """
        run = self._own(run)
        encoder = self._encoder(run, next(reversed(run.settings.propara.extra_encoders), ""))
        return encoder, _tracker(run, tracking.named_data(run, "propara"), encoder, "tslm")

    def _own(self, run: Run) -> Run:
        """The rate is given as a factor of RECIPES's, so that all rates share that stage."""
        factor = self.rate / run.settings.ablations.recipes_rate if self.rate else 1
        factors = {} if factor == 1 else {self.variant: factor}
        pretraining = run.settings.pretraining.changed(seed=self.seed, rate_factors=factors)
        return run.changed(seeds=(self.seed,), pretraining=pretraining)

    def _encoder(self, run: Run, base: str = "") -> Encoder:
        if self.variant == RANDOM:
            return _with_random_weights(encoder_of(base or None, run), self.seed)
        objective = deepcopy(self.objective or {})  # since a module is trained in place
        return pretrain(variant=self.variant, encoder=self.base or base or None, run=run, **objective)

    def _content(self, run: Run, encoder: str, by_tokens: Mapping[int, Tables]) -> dict[str, Any]:
        return {
            "encoder": encoder,
            "variant": self.variant,
            "rate": run.settings.ablations.recipes_rate if self.variant == "recipes" else self.rate,
            "seed": self.seed,
            "data": [run.source("propara").label, _cooking_data(run).label, run.source("ara").label],
            "points": [{"tokens": tokens, "tables": tables} for tokens, tables in by_tokens.items()],
        }


def _with_random_weights(encoder: Encoder, seed: int) -> Encoder:
    def build(folder: Path) -> None:
        import torch
        from transformers import AutoModel

        from clmsm_lib.training.encoders import load_model, load_tokenizer, save_encoder

        config = load_model(encoder.path).config
        torch.manual_seed(seed)
        save_encoder(AutoModel.from_config(config), load_tokenizer(encoder.path), folder)

    weights = Stage("random-weights", build, {"seed": seed}, (encoder.weights,), ("training.encoders",))
    return Encoder(weights, encoder.base, RANDOM)


def _tracker(run: Run, data: tracking.TrackingData, encoder: Encoder, method: Method | None) -> System:
    return tracking.tracker(run, data, encoder, method, after_squad=run.settings.ablations.as_the_paper)


def _baseline_tables(run: Run) -> Tables:
    encoder = pretrain(variant="untouched", run=run)
    assert encoder.counts
    return (
        _propara_table(run, encoder, no_change)
        | _cooking_table(run, encoder, last_named_vessel)
        | _ara_tables(run, encoder, most_common_pair)
        | _probe_tables(run, encoder, encoder.counts, same_word)
    )


def _propara_table(run: Run, encoder: Encoder, method: Method | None = None) -> Tables:
    if run.settings.ablations.as_the_paper:
        data = tracking.propara(run.source("propara"))
    else:
        data = tracking.propara_by_topic(run.source("propara"), run.settings.cooking.folds)
    by_paragraph = _tracker(run, data, encoder, method).measure()["macro"].tables[0]
    procedures = sorted(
        (grid.procedure for grid in data.grids("test")), key=lambda own: (len(own.id), own.id)
    )
    return {"propara": summed_by([procedure.topic for procedure in procedures], by_paragraph)}


def _cooking_data(run: Run) -> tracking.TrackingData:
    folds = run.settings.cooking.folds
    npn = run.optional_source("npn") if run.settings.ablations.as_the_paper else None
    return tracking.cooking(npn, folds) if npn else tracking.where(run.source("curd"), folds)


def _cooking_table(run: Run, encoder: Encoder, method: Method | None = None) -> Tables:
    data = _cooking_data(run)
    return {data.source.name: _tracker(run, data, encoder, method).measure()[data.metric].tables[0]}


def _ara_tables(run: Run, encoder: Encoder, method: Method | None = None) -> Tables:
    scores = aligner(run, encoder, method).measure()
    return {"ara" if name == "accuracy" else f"ara {name}": own.tables[0] for name, own in scores.items()}


def _probe_tables(run: Run, encoder: Encoder, held_out: System, nearest: Method = "cosine") -> Tables:
    found = held_out.predictions()[0]
    groups = np.unique(found["dishes"], return_inverse=True)[1] % _GROUPS_OF_DISHES
    tables = {
        name.replace("_", " "): summed_by(groups.tolist(), np.array(found[key]))
        for key, name in PROBES.items()
    }
    pairs, predicted = recipe_pairs(run.source("ara")), aligner(run, encoder, nearest).predictions()[0]
    for verb in ("same verb", "another verb"):
        counts = []
        for pair, aligned in zip(pairs, predicted, strict=True):
            actions = [action for action, kind in row_kinds(pair).items() if kind.startswith(verb)]
            counts.append((sum(aligned.links[each] == pair.links[each] for each in actions), len(actions)))
        tables[f"nearest action, {verb}"] = summed_by([pair.dish for pair in pairs], np.array(counts))
    return tables


def _distance_tables(system: System) -> Tables:
    assert isinstance(system.data, tracking.TrackingData)
    topics = [grid.procedure.topic for split in ("dev", "test") for grid in system.data.grids(split)]
    dev, test = (by_cell(system, by_distance, split) for split in ("dev", "test"))
    return {
        f"distance {name}": summed_by(topics, np.concatenate([dev[name].tables[0], test[name].tables[0]]))
        for name in dev
    }


def by_cell(
    system: System, points: Callable[[Grid, Grid], Points], split: str = "test"
) -> dict[str, Measurement]:
    """A tracker's scores under each name that `points` gives."""
    assert isinstance(system.data, tracking.TrackingData)
    seeds = [list(map(points, system.data.grids(split), own)) for own in system.predictions(split)]
    return {
        name: Measurement([np.array([row[name] for row in own]) for own in seeds]) for name in seeds[0][0]
    }
