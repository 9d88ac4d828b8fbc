"""CLMSM against RECIPES on ProPara's test set, cell by cell."""

from collections.abc import Callable

import numpy as np

from clmsm_lib.errors import InputError
from clmsm_lib.metrics.accuracy import Points
from clmsm_lib.metrics.intervals import Measurement
from clmsm_lib.pipeline.cache import Stage
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages import ablations, tracking
from clmsm_lib.pipeline.stages.propara import System, benchmark
from clmsm_lib.pretraining.variants import VARIANTS
from clmsm_lib.procedure import Grid, Track
from clmsm_lib.report.published.propara import TREE_PARAGRAPH, TREE_PREDICTIONS


def _setups(run: Run) -> dict[str, tracking.Setup]:
    """Trained alike, on the last of the profile's further encoders if it has any, as the paper's were."""
    base = next(reversed(run.settings.propara.extra_encoders), None)
    small = ablations.scaled(run)
    return {VARIANTS[name].label: tracking.setup(small, None, name, base) for name in ("clmsm", "recipes")}


def pair(run: Run) -> dict[str, System]:
    return {label: tracking.system(chosen) for label, chosen in _setups(run).items()}


def paragraph_grids(run: Run, systems: dict[str, System], paragraph: str | int | None) -> dict[str, Grid]:
    """Gold and each system's first seed, for a dev or test paragraph's id, or by default for the tree's."""
    for split in ("test", "dev"):
        for index, gold in enumerate(benchmark(run).split(split).grids):
            about = gold.procedure
            if about.id == str(paragraph) or (paragraph is None and _is_about_a_tree(gold, run)):
                return {
                    "gold": gold,
                    **{name: system.grids(split)[0][index] for name, system in systems.items()},
                }
    ids = ", ".join(gold.procedure.id for gold in benchmark(run).split("test").grids)
    raise InputError(f"Neither dev nor test has a paragraph {paragraph!r}. The test paragraphs are {ids}.")


def _is_about_a_tree(gold: Grid, run: Run) -> bool:
    if benchmark(run).source.is_sample:
        return "seedling" in gold.entities
    return gold.procedure.steps[0].startswith(TREE_PARAGRAPH)


def published_grids(gold: Grid) -> dict[str, Grid]:
    """Table 5's predictions, if `gold` is its paragraph."""
    if not gold.procedure.steps[0].startswith(TREE_PARAGRAPH):
        return {}
    return {
        f"{system} (published)": Grid(
            gold.procedure, tuple(Track(name, states[name]) for name in gold.entities)
        )
        for system, states in TREE_PREDICTIONS.items()
    }


def breakdown(system: System, points: Callable[[Grid, Grid], Points]) -> dict[str, Measurement]:
    gold = system.data.grids("test")
    seeds = [list(map(points, gold, predicted)) for predicted in system.grids("test")]
    return {
        name: Measurement([np.array([row[name] for row in seed]) for seed in seeds]) for name in seeds[0][0]
    }


def plan_case_study(run: Run) -> list[Stage]:
    chosen = [*_setups(run).values(), tracking.setup(run)]
    return [stage for each in chosen for stage in tracking.trackers(each).values()]
