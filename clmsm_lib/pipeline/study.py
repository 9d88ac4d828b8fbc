"""The study: every pre-training variant, or any list of encoders, through the same tasks and probes.

Its unit of work is one encoder and one seed. A unit's file holds its scores for each group of test items, so
the study is the sum of such files, wherever they were made. `docs/study.md` gives the design.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from clmsm_lib.alignment import baselines as aligners
from clmsm_lib.config import VARIANTS
from clmsm_lib.data.ara import RecipePair
from clmsm_lib.errors import InputError
from clmsm_lib.metrics.accuracy import Points, by_distance, row_kinds
from clmsm_lib.metrics.intervals import Measurement
from clmsm_lib.pipeline.cache import PROVENANCE, Stage
from clmsm_lib.pipeline.run import Run, reference_folder
from clmsm_lib.pipeline.stages import pretraining, tracking
from clmsm_lib.pipeline.stages.alignment import aligner
from clmsm_lib.pipeline.stages.encoders import encoder_of
from clmsm_lib.pipeline.stages.pretraining import pretrain
from clmsm_lib.pipeline.systems import Encoder, PathLike, System
from clmsm_lib.procedure import Grid
from clmsm_lib.report.study import BASELINES, UNITS, Study, read_unit, write_unit
from clmsm_lib.tracking import baselines as trackers

if TYPE_CHECKING:
    from pandas import DataFrame

Tables = dict[str, np.ndarray]
"""For each measure, a table whose rows are the groups that its intervals resample."""
_UNIT = "unit.json"
_GROUPS_OF_DISHES = 40
_CASE_STUDY = ("clmsm", "recipes")


def scaled(run: Run) -> Run:
    """The run that compares variants, which a small profile makes cheaper than its main one."""
    settings, own = run.settings, run.settings.ablations
    smaller = {name: value for name in ("updates", "held_out_triplets") if (value := getattr(own, name))}
    epochs = dict.fromkeys(("paper_epochs", "pairwise_epochs") * bool(own.aligner_epochs), own.aligner_epochs)
    tracker = own.tracker
    if own.frozen_epochs:
        tracker = tracker.model_copy(update={"trained": "head", "epochs": own.frozen_epochs})
    light = {"trackers": ("one-pass",), "one_pass": tracker, "tslm": own.tslm}
    if own.as_the_paper and not own.frozen_epochs:
        light = {}
    folds = min(settings.cooking.folds, own.most_folds)
    return run.changed(
        pretraining=settings.pretraining.model_copy(update=smaller),
        propara=settings.propara.model_copy(update=light),
        cooking=settings.cooking.model_copy(update={**light, "folds": folds}),
        alignment=settings.alignment.model_copy(update=epochs),
    )


@dataclass(frozen=True)
class Unit:
    """`stage` makes the file that is kept under `name`, among a run's outputs."""

    name: str
    stage: Stage

    def finish(self, run: Run) -> Path:
        """A file that another machine made counts, if the same settings, data and code made it."""
        file = run.outputs / UNITS / f"{self.name}.json"
        if file.exists() and read_unit(file)["key"] == self.stage.key:
            return file
        made = {"key": self.stage.key, "commit": self.stage.read(PROVENANCE)["commit"]}
        write_unit(file, {**read_unit(self.stage.path / _UNIT), **made})
        return file


def run_study(run: Run, variants: Sequence[str] = (), seeds: Sequence[int] = ()) -> Study:
    """Finish the units of some variants and seeds, by default all of the profile's."""
    if unknown := [name for name in variants if name not in VARIANTS]:
        raise InputError(f"There is no variant {unknown[0]!r}. Choose from {', '.join(VARIANTS)}.")
    small, partial, seeds = scaled(run), bool(seeds), seeds or run.settings.seeds
    units = [_baselines(small)]
    units += [_unit(small, name, seed) for seed in seeds for name in variants or _variants(run)]
    units += [
        _distances(small, name, seed)
        for seed in seeds
        for name in variants or _variants(run)
        if name in _CASE_STUDY
    ]
    found = _finished(units, run)
    if not (variants or partial):
        found.write(run.outputs)
    return found


def committed_study() -> Study:
    """The one that comes with the package, from the `cpu` profile."""
    return Study.read(reference_folder())


def compare_encoders(encoders: Sequence[PathLike], *, run: Run | None = None) -> "DataFrame":
    """Put encoders through the study's measures as they are. Each row is one of them less the first."""
    run, names = run or Run.open(), list(dict.fromkeys(map(str, map(Path, encoders))))
    if len(names) < 2:
        raise InputError("Name at least two different encoders. The others are compared with the first.")
    small, seeds = scaled(run), run.settings.seeds
    units = [_unit(small, "untouched", seed, name) for name in names for seed in seeds]
    return _finished(units, run.changed(name=f"{run.settings.name} compared")).differences(names)


def _variants(run: Run) -> list[str]:
    return [
        name for name in VARIANTS if name in ("untouched", *_CASE_STUDY, *run.settings.ablations.variants)
    ]


def _finished(units: Sequence[Unit], run: Run) -> Study:
    files = [unit.finish(run) for unit in units]
    return Study.of(files)


def _seeded(run: Run, seed: int) -> Run:
    return run.changed(seeds=(seed,), pretraining=run.settings.pretraining.model_copy(update={"seed": seed}))


def _unit(run: Run, variant: str, seed: int, base: str | None = None) -> Unit:
    run = _seeded(run, seed)
    encoder = pretrain(variant=variant, encoder=base, run=run)
    for_ara = pretrain(variant=variant, encoder=base or run.settings.alignment.encoder, run=run)
    after_squad = run.settings.ablations.as_the_paper
    tasks = [tracking.tracker(run, data, encoder, after_squad=after_squad) for data in _tracking_data(run)]
    tasks.append(aligner(run, for_ara))
    earlier = list(pretraining.snapshots(encoder).values())[::-1]
    probes = [(each.held_out, aligner(run, each, "cosine")) for each in (encoder, *earlier)]

    def points() -> Iterator[tuple[int, Tables]]:
        history, last = encoder.summary.get("history", []) * (variant != "untouched"), _task_tables(tasks)
        updates = [len(history), *reversed(pretraining.snapshots(encoder))]
        for number, (done, own) in enumerate(zip(updates, probes, strict=False)):
            yield (
                sum(row["tokens"] for row in history[:done]),
                _probe_tables(*own) | (last if not number else {}),
            )

    name = f"{encoder.name}-{encoder.weights.digest[-8:]}".replace("/", "-") if base else variant
    systems = [*tasks, *(system for own in probes for system in own)]
    return _unit_of(f"{name}-{seed}", base or encoder.name, variant, seed, points, systems)


def _unit_of(
    name: str,
    encoder: str,
    variant: str,
    seed: int,
    points: Callable[[], Iterator[tuple[int, Tables]]],
    systems: Sequence[System | None],
) -> Unit:
    inputs = tuple(system.first for system in systems if system)
    data = list(
        dict.fromkeys(system.data.label for system in systems if system and system.data.task != "pretraining")
    )
    about = {"encoder": encoder, "variant": variant, "seed": seed, "data": data}

    def build(folder: Path) -> None:
        found = [{"tokens": tokens, "tables": tables} for tokens, tables in points()]
        write_unit(folder / _UNIT, {**about, "points": found})

    return Unit(name, Stage("study-unit", build, about, inputs, ("metrics",)))


def _tracking_data(run: Run) -> list[tracking.TrackingData]:
    propara, folds = run.source("propara"), run.settings.cooking.folds
    recipes = tracking.where(run.source("curd"), folds)
    if not run.settings.ablations.as_the_paper:
        return [tracking.propara_by_topic(propara, folds), recipes]
    npn = run.optional_source("npn")
    return [tracking.propara(propara), tracking.cooking(npn, folds) if npn else recipes]


def _baselines(run: Run) -> Unit:
    run = _seeded(run, 0)
    propara, recipes = _tracking_data(run)
    tasks = [
        tracking.fitted(run, propara, trackers.no_change),
        tracking.fitted(run, recipes, trackers.last_named_vessel),
        aligner(run, encoder_of(None, run), aligners.most_common_pair),
    ]
    probes = (
        pretrain(variant="untouched", run=run).counts,
        aligner(run, encoder_of(None, run), aligners.same_word),
    )

    def points() -> Iterator[tuple[int, Tables]]:
        yield 0, _probe_tables(*probes) | _task_tables(tasks)

    return _unit_of(BASELINES, "", BASELINES, 0, points, [*tasks, *probes])


def case_study(run: Run, variant: str, seed: int | None = None) -> tuple[Encoder, System]:
    """TSLM on ProPara, over the last of the profile's further encoders, as the paper has it.

    The one-pass tracker cannot stand in here: its pointer has embeddings for distance of its own.
    """
    run = _seeded(run, run.settings.seeds[0] if seed is None else seed)
    encoder = pretrain(
        variant=variant, encoder=next(reversed(run.settings.propara.extra_encoders), None), run=run
    )
    after_squad = run.settings.ablations.as_the_paper
    return encoder, tracking.tracker(
        run, tracking.named_data(run, "propara"), encoder, "tslm", after_squad=after_squad
    )


def _distances(run: Run, variant: str, seed: int) -> Unit:
    encoder, system = case_study(run, variant, seed)

    def points() -> Iterator[tuple[int, Tables]]:
        assert isinstance(system.data, tracking.TrackingData)
        topics = [grid.procedure.topic for split in ("dev", "test") for grid in system.data.grids(split)]
        dev, test = (by_cell(system, by_distance, split) for split in ("dev", "test"))
        tables = {name: np.concatenate([dev[name].tables[0], test[name].tables[0]]) for name in dev}
        yield (
            encoder.summary["tokens"],
            {f"distance {name}": _summed(own, topics) for name, own in tables.items()},
        )

    return _unit_of(f"{variant}-{seed}-distances", encoder.name, variant, seed, points, [system])


def by_cell(
    system: System, points: Callable[[Grid, Grid], Points], split: str = "test"
) -> dict[str, Measurement]:
    """A tracker's scores under each name that `points` gives."""
    assert isinstance(system.data, tracking.TrackingData)
    seeds = [list(map(points, system.data.grids(split), own)) for own in system.predictions(split)]
    return {
        name: Measurement([np.array([row[name] for row in own]) for own in seeds]) for name in seeds[0][0]
    }


def _summed(table: np.ndarray, groups: Sequence[Hashable]) -> np.ndarray:
    """Each group's rows, added up."""
    names, where = np.unique(np.array(groups), return_inverse=True)
    totals = np.zeros((len(names), *table.shape[1:]))
    np.add.at(totals, where, table)
    return totals


def _task_tables(systems: Sequence[System]) -> Tables:
    propara, recipes, ara = (
        {name: own.tables[0] for name, own in each.measure().items()} for each in systems
    )
    data: Any = systems[0].data
    by_id = sorted(data.grids("test"), key=lambda grid: (len(grid.procedure.id), grid.procedure.id))
    tables = {"propara": _summed(propara["macro"], [grid.procedure.topic for grid in by_id])}
    tables |= (
        {"npn": recipes["location_accuracy"]}
        if "location_accuracy" in recipes
        else {"curd": recipes["mean_of_kinds"]}
    )
    return tables | {"ara" if name == "accuracy" else f"ara {name}": own for name, own in ara.items()}


def _probe_tables(held_out: System | None, nearest: System) -> Tables:
    assert held_out
    found = held_out.predictions()[0]
    groups = np.unique(found["dishes"], return_inverse=True)[1] % _GROUPS_OF_DISHES
    tables = {
        name.replace("_", " "): _summed(np.array(found[key]), groups.tolist())
        for key, name in pretraining.PROBES.items()
    }
    gold: Any = nearest.data
    counted = [_by_verb(*pair) for pair in zip(gold.gold, nearest.predictions()[0], strict=True)]
    return tables | {
        f"nearest action, {kind}": np.array([own[kind] for own in counted]) for kind in counted[0]
    }


def _by_verb(gold: RecipePair, predicted: RecipePair) -> Mapping[str, tuple[int, int]]:
    kinds = row_kinds(gold).items()
    right = {
        name: [
            predicted.links[action] == gold.links[action] for action, kind in kinds if kind.startswith(name)
        ]
        for name in ("same verb", "another verb")
    }
    return {name: (sum(own), len(own)) for name, own in right.items()}
