"""The shipped tracker: adapters over a public encoder, trained on ProPara and on model-labelled commands."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from clmsm_lib.config import Course, Member
from clmsm_lib.data.labelled import labelled_file, labelled_grids
from clmsm_lib.data.propara import Row, split_of, worker_grid, write_actions
from clmsm_lib.metrics.calibration import calibration, fit_calibration
from clmsm_lib.metrics.intervals import Measurement
from clmsm_lib.metrics.propara import measure
from clmsm_lib.pipeline.cache import Source, Stage
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages.cooking import Cooking
from clmsm_lib.pipeline.stages.encoders import named_encoder, short_name
from clmsm_lib.pipeline.stages.propara import Benchmark, System, benchmark
from clmsm_lib.pipeline.stages.tracking import dev_f1
from clmsm_lib.procedure import Grid
from clmsm_lib.storage import write_json

if TYPE_CHECKING:
    from clmsm_lib.tracking.one_pass import OnePass

CALIBRATION = "calibration.json"


@dataclass(frozen=True)
class Procedures:
    """One of the two sets of model-labelled procedures, scored as ProPara is."""

    name: str
    label: str

    @property
    def source(self) -> Source:
        return self.part("test")

    def part(self, split: str) -> Source:
        return Source(self.name, labelled_file(split, self.name))

    def grids(self, split: str) -> list[Grid]:
        return labelled_grids(split, self.name)

    def measure(self, split: str, seeds: Sequence[Sequence[Row]]) -> dict[str, Measurement]:
        return measure(split_of(self.grids(split)), seeds)

    def filed_under(self, split: str) -> tuple[str, str]:
        return self.name, split


PLAIN = Procedures("procedures", "model-labelled procedures")
IDIOMATIC = Procedures("idiomatic", "idiomatic model-labelled procedures")


def _teach(run: Run, model: "OnePass", course: Course, commands: Procedures, seed: int, folder: Path) -> None:
    from clmsm_lib.tracking.finetune import Lesson, teach
    from clmsm_lib.tracking.stored import save_tracker

    data = benchmark(run)
    labels = data.split("train").labels
    described = [
        Lesson(gold, [worker_grid(gold, each) for each in labels[gold.procedure.id]])
        for gold in data.grids("train")
    ]
    lessons = (
        described * course.propara_passes + [*map(Lesson, commands.grids("train"))] * course.labelled_passes
    )
    scores = teach(model, lessons, course, run.settings.speed, seed, folder, partial(dev_f1, data))
    save_tracker(model, folder, {"seed": seed, "dev_f1_by_epoch": scores})


def trained(run: Run, member: Member, seed: int) -> Stage:
    def build(folder: Path) -> None:
        from clmsm_lib.tracking.stored import adapted_tracker

        _teach(run, adapted_tracker(member.adapters, seed), member, PLAIN, seed, folder)

    inputs = named_encoder(member.adapters.base), benchmark(run).source, PLAIN.part("train")
    return Stage("adapted-tracker", build, {"member": member, "seed": seed}, inputs)


def idiomatic(run: Run, seed: int) -> Stage:
    """The default's network, taught the idiom of published text. ProPara is mixed in against forgetting."""
    start, course = trained(run, run.settings.best.default, seed), run.settings.best.idiomatic

    def build(folder: Path) -> None:
        from clmsm_lib.tracking.stored import load_one_pass

        _teach(run, load_one_pass(start.path), course, IDIOMATIC, seed, folder)

    return Stage("idiomatic-tracker", build, {"course": course}, (start, IDIOMATIC.part("train")))


def tracker(run: Run, seed: int) -> Stage:
    """The trained tracker, with its decoding settings, and its confidences fitted on all dev splits."""
    start, decoding = idiomatic(run, seed), run.settings.best.decoding

    def build(folder: Path) -> None:
        from clmsm_lib.tracking.stored import load_one_pass, save_tracker

        golds = [gold for data in (benchmark(run), PLAIN, IDIOMATIC) for gold in data.grids("dev")]
        model = load_one_pass(start.path)
        model.decoding = decoding
        slope, intercept = fit_calibration(golds, model.track_all([gold.query for gold in golds]))
        model.decoding = decoding.model_copy(update={"slope": slope, "intercept": intercept})
        save_tracker(model, folder, {"seed": seed})

    inputs = start, PLAIN.part("dev"), IDIOMATIC.part("dev")
    return Stage("default-tracker", build, {"decoding": decoding}, inputs)


def _predictions(model: Stage, data: Benchmark | Procedures | Cooking) -> Stage:
    def build(folder: Path) -> None:
        from clmsm_lib.tracking.stored import load_one_pass

        track_all, calibrations = load_one_pass(model.path).track_all, {}
        for split in splits(data):
            grids = track_all([gold.query for gold in data.grids(split)])
            write_actions(folder / f"{split}.tsv", grids)
            if not isinstance(data, Cooking):  # whose labels are no events
                calibrations[split] = calibration(data.grids(split), grids)
        write_json(folder / CALIBRATION, calibrations)

    return Stage(f"default-on-{data.source.name}", build, inputs=(model, data.source))


def splits(data: object) -> tuple[str, ...]:
    return ("test",) if isinstance(data, Cooking) else ("dev", "test")


def budget(course: Course) -> str:
    described, commands = course.epochs * course.propara_passes, course.epochs * course.labelled_passes
    passes = f"{described} pass{'es' * (described != 1)} over ProPara with its workers' answers"
    return passes + f", {commands} over model-labelled procedures" * bool(commands)


def systems(run: Run) -> list[System]:
    """On ProPara, on the model-labelled procedures, and on R2VQ, which it never trains on."""
    models = {seed: tracker(run, seed) for seed in run.settings.seeds}
    data_sets = benchmark(run), PLAIN, IDIOMATIC, Cooking(run.source("r2vq"), run.settings.cooking.folds)
    settings = run.settings.best
    encoder = f"{short_name(settings.default.adapters.base)}, adapters"
    spent = f"{budget(settings.default)}; then {budget(settings.idiomatic)} (the idiomatic set)"
    return [
        System(
            "default", data, {seed: _predictions(each, data) for seed, each in models.items()}, encoder, spent
        )
        for data in data_sets
    ]
