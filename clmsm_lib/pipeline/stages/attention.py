"""A ProPara tracker's attention on science text and on recipes."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from clmsm_lib.config import TrackerKind
from clmsm_lib.metrics.intervals import Measurement
from clmsm_lib.pipeline.cache import Stage
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages import cooking, tracking
from clmsm_lib.pipeline.stages.propara import benchmark
from clmsm_lib.procedure import Grid, Procedure
from clmsm_lib.storage import write_json
from clmsm_lib.tracking.attention import View

EXAMPLES = {
    "photosynthesis": Procedure(("Roots take up water from the soil.", "The water rises to the leaves.")),
    "orange juice": Procedure(("Put peeled oranges in a blender.", "Pour water into the blender.")),
}
ENTITY = "water"
_PROCEDURES, _STEPS = 40, 6


def kind(run: Run) -> TrackerKind:
    return "tslm" if "tslm" in run.settings.propara.trackers else "one-pass"


def attention(run: Run) -> Stage:
    """The paper shows its largest encoder, so this uses the profile's last further encoder if it can."""
    settings = run.settings.propara
    base = next(reversed(settings.extra_encoders), None) if kind(run) == settings.trackers[0] else None
    tracker = tracking.tracker(tracking.setup(run, kind(run), base=base), run.settings.seeds[0])
    science, recipes = benchmark(run), cooking.data_sets(run)[0]

    def build(folder: Path) -> None:
        from clmsm_lib.tracking.attention import attention_of
        from clmsm_lib.tracking.stored import load_tracker

        model, words = load_tracker(tracker.path, attn_implementation="eager"), {}
        for name, procedure in EXAMPLES.items():
            seen = attention_of(model, procedure, ENTITY)
            words[name] = {"tokens": seen.tokens, "question": seen.question, "text": seen.text}
            np.save(folder / f"{name}.npy", seen.weights)
        write_json(folder / "examples.json", words)
        count = min(_PROCEDURES, len(science.split("test").grids), len(recipes.gold))
        groups = [science.split("test").grids[:count], recipes.gold[:count]]
        asked = [list(map(_opening, grids)) for grids in groups]
        asked.append([(_scrambled(procedure), entity) for procedure, entity in asked[1]])
        np.save(
            folder / "profiles.npy", [[attention_of(model, *each).profile() for each in own] for own in asked]
        )

    return Stage("attention", build, {"split": recipes.split}, (tracker, science.source, recipes.source))


def _opening(grid: Grid) -> tuple[Procedure, str]:
    return replace(grid.procedure, steps=grid.procedure.steps[:_STEPS]), grid.entities[0]


def _scrambled(procedure: Procedure) -> Procedure:
    """The same words, in steps of the same lengths, in a random order."""
    steps = [step.split() for step in procedure.steps]
    words = iter(np.random.default_rng(0).permutation([word for step in steps for word in step]).tolist())
    return replace(procedure, steps=tuple(" ".join(next(words) for _ in step) for step in steps))


def views(run: Run) -> dict[str, View]:
    stage = attention(run)
    examples = stage.read("examples.json").items()
    return {name: View(**words, weights=np.load(stage.path / f"{name}.npy")) for name, words in examples}


def pages(run: Run, layer: int | None = None, head: int | None = None) -> Stage:
    """bertviz's pages, which open at the given head, or by default at the paper's."""

    def build(folder: Path) -> None:
        from clmsm_lib.report.attention import write_bertviz

        seen = views(run)
        write_bertviz(seen, *seen["photosynthesis"].choose(layer, head), folder / "pages")

    return Stage("bertviz", build, {"layer": layer, "head": head}, (attention(run),))


def write_pages(run: Run, layer: int | None, head: int | None) -> list[str]:
    """Put the pages among the run's outputs, and return their names."""
    folder = pages(run, layer, head).path / "pages"
    shutil.copytree(folder, run.outputs / "attention", dirs_exist_ok=True)
    return sorted(page.name for page in folder.iterdir())


@dataclass(frozen=True)
class Likeness:
    """The correlation of the two domains' mean profiles, and of two controls, over `procedures` of each."""

    procedures: int
    measures: dict[str, Measurement]


def likeness(run: Run) -> Likeness:
    science, recipes, scrambled = np.load(attention(run).path / "profiles.npy")
    draws = np.random.default_rng(0)
    shuffled = [recipes[:, draws.permutation(recipes.shape[1])] for _ in range(5)]
    others: dict[str, Sequence[np.ndarray]] = {
        "recipes": [recipes],
        "recipes, words shuffled": [scrambled],
        "recipes, heads shuffled": shuffled,
    }
    paired = {name: [np.stack([science, other], axis=1) for other in own] for name, own in others.items()}
    return Likeness(len(science), {name: Measurement(own, _correlation) for name, own in paired.items()})


def _correlation(table: np.ndarray) -> float:
    return float(np.corrcoef(table.mean(axis=0).reshape(2, -1))[0, 1])


def plan_attention(run: Run) -> list[Stage]:
    return [pages(run)]
