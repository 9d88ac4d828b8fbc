"""The study: every pre-training variant, an objective of your own, or any encoders, on one bench.

The study is the sum of its units' files, wherever they were made. `docs/study.md` gives the design.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from clmsm_lib.config import assignments, parse_assignment
from clmsm_lib.errors import InputError
from clmsm_lib.pipeline.keys import source_digest
from clmsm_lib.pipeline.provenance import circumstances
from clmsm_lib.pipeline.run import Run, reference_folder
from clmsm_lib.pipeline.stages.corpus import corpus_of
from clmsm_lib.pipeline.stages.encoders import encoder_of
from clmsm_lib.pipeline.systems import PathLike, name_of
from clmsm_lib.pipeline.units import Unit, scaled
from clmsm_lib.progress import note
from clmsm_lib.report.study import (
    BASELINES,
    CONTINUED,
    LABELS,
    RANDOM,
    UNITS,
    Study,
    rate_label,
    read_unit,
    write_unit,
)
from clmsm_lib.storage import digest_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from clmsm_lib.pretraining.masking import Arranging, Masking
    from clmsm_lib.pretraining.objectives import Loss

_DESIGN = {
    "data",
    "encoder",
    "corpus",
    "triplets",
    "pretraining",
    "propara",
    "cooking",
    "alignment",
    "ablations",
}
_CODE = ("pipeline", "corpus", "pretraining", "tracking", "alignment", "metrics")


def units_of(run: Run, seeds: Sequence[int]) -> Iterator[Unit]:
    """In the order of their worth, so that a study which is stopped early has the most to show."""
    own = run.settings.ablations
    main_rate, *other_rates = dict.fromkeys(own.rates)
    main = [name for name in ("clmsm", CONTINUED) if name == "clmsm" or name in own.variants]
    trained: list[tuple[str, float | None]] = [("recipes", None)]
    trained += [(name, rate) for rate in (main_rate, *other_rates) for name in main]
    trained += [(name, main_rate) for name in own.variants if name not in main]

    yield Unit(BASELINES, 0)
    for name, seed in product(("untouched", RANDOM), seeds):
        yield from (Unit(name, seed), Unit(name, seed, part="cooking"))
    for (name, rate), seed in product(trained, seeds):
        yield Unit(name, seed, rate)
    for seed in seeds:
        yield from (Unit("recipes", seed, None, "distances"), Unit("clmsm", seed, main_rate, "distances"))
    for (name, rate), seed in product(trained, seeds):
        yield Unit(name, seed, rate, "cooking")


def design_of(run: Run) -> dict[str, Any]:
    """The settings that decide what a unit holds, by their dotted names."""
    sections = {*_DESIGN, "squad"} if run.settings.ablations.as_the_paper else _DESIGN
    elsewhere = {"ablations": {"seeds", "head_updates"}}  # in a unit's name, and in the scaled budgets
    values = scaled(run).settings.model_dump(mode="json", include=sections, exclude=elsewhere)
    return dict(map(parse_assignment, assignments(values)))


def committed_study() -> Study:
    """The one that comes with the package, from the `cpu` profile."""
    return Study.read(reference_folder())


def is_committed(run: Run) -> bool:
    """Whether the committed units were made with this run's design."""
    return design_of(run).items() <= committed_study().design.items()


def run_study(
    run: Run, variants: Sequence[str] = (), seeds: Sequence[int] = (), *, train: bool = True
) -> Study:
    """Finish the units of some variants and seeds, by default all, and give all that are finished.

    A unit among the run's outputs is finished if the same settings, data and code made it.
    """
    if unknown := [name for name in variants if name not in LABELS]:
        raise InputError(f"There is no variant {unknown[0]!r}. Choose from {', '.join(LABELS)}.")
    small, design, commit = scaled(run), design_of(run), circumstances()["commit"]
    inputs = [
        corpus_of(None, small),
        encoder_of(None, small).weights,
        *map(run.source, ("propara", "ara", "curd")),
    ]
    key = digest_of([design, source_digest(_CODE), [each.digest for each in inputs]])

    def finished(unit: Unit) -> Path | None:
        own = run.outputs / UNITS / f"{unit.name}.json"
        return own if own.exists() and read_unit(own).get("key") == key else None

    units = list(units_of(run, sorted({*small.settings.seeds, *seeds})))
    for unit in units:
        is_chosen = (not variants or unit.variant in variants) and (not seeds or unit.seed in seeds)
        if train and (is_chosen or unit.variant == BASELINES) and not finished(unit):
            note(f"Building unit-{unit.name}")
            made = {"key": key, "commit": commit, "precision": run.settings.speed.precision}
            if unit.variant == BASELINES:
                made["design"] = design
            write_unit(run.outputs / UNITS / f"{unit.name}.json", {**made, **unit.score(small)})
    study = Study.of([file for file in map(finished, units) if file])
    study.write(run.outputs)
    return study


def study_of(run: Run) -> Study:
    """What a notebook shows. The profile that made the committed study takes hours, so it only reads that."""
    return committed_study() if is_committed(Run(run.baseline, run.baseline)) else run_study(run)


def compare_encoders(encoders: Sequence[PathLike], *, run: Run | None = None) -> "DataFrame":
    """Put encoders through the study's measures as they are. Each row is one of them less the first."""
    run, names = scaled(run or Run.open()), list(dict.fromkeys(map(str, map(Path, encoders))))
    if len(names) < 2:
        raise InputError("Name at least two different encoders. The others are compared with the first.")
    units = []
    for name, seed in product(names, run.settings.seeds):
        units += [Unit("untouched", seed, base=name), Unit("untouched", seed, part="cooking", base=name)]
    return Study.of_units([unit.score(run) for unit in units]).differences(names)


@dataclass(frozen=True, repr=False)
class Comparison:
    """`table` has a row for each measure: both scores, their difference, its interval, and the `outcome`."""

    title: str
    table: "DataFrame"

    def __repr__(self) -> str:
        return f"{self.title}\n{self.table.round(2).to_string(index=False)}"

    @property
    def figure(self) -> "Figure":
        from clmsm_lib.report.study_figures import comparison_figure

        return comparison_figure(self.table, self.title)


def compare_objective(
    loss: "Loss",
    seeds: Sequence[int] = (0, 1, 2),
    *,
    masking: "Masking | None" = None,
    arrange: "Arranging | None" = None,
    rate: float = 1e-4,
    name: str | None = None,
    run: Run | None = None,
) -> Comparison:
    """Train an objective and continued MLM from one start, on the same recipes at one rate, and compare them.

    The objective is given as to `pretrain`. Each seed trains a copy of it, so a module's own parameters
    start alike, and are left as they were. An outcome is `ahead`, `behind` or `open`, and with one seed
    always `open`.
    """
    if not callable(loss):
        raise InputError("The objective must be a function or a torch module that gives a loss.")
    if isinstance(seeds, int) or not seeds or not all(isinstance(seed, int) and seed >= 0 for seed in seeds):
        raise InputError("Give a list of seeds, as whole numbers from 0, such as [0, 1, 2].")
    if not 0 < rate < 1:
        raise InputError(f"A learning rate of {rate} cannot train. Give one between 0 and 1, such as 1e-4.")
    run, scored = scaled(run or Run.open()), []
    objective = {"loss": loss, "masking": masking, "arrange": arrange}
    for seed in dict.fromkeys(seeds):
        for part in ("main", "cooking"):
            scored.append(Unit("clmsm", seed, rate, part, objective=objective).score(run))
            scored.append(Unit(CONTINUED, seed, rate, part).score(run))
    study = Study.of_units(scored)
    title = f"{name or name_of(loss)} less continued MLM, at {rate_label(rate)} ({study.scale})"
    return Comparison(title, study.outcomes("clmsm", CONTINUED, rate))
